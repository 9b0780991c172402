"""The options that say how a model is trained."""

import math
from dataclasses import dataclass

from slatecast.specs import number, one_of, optional_cap

#: Whether each method climbs an estimate.
_METHODS = {"regression": False, "unweighted": False, "ncis": True, "pi": True, "dr": True}


@dataclass(frozen=True)
class Recipe:
    method: str
    cap: float | None
    #: Standard errors to take off an estimate that is climbed.
    penalty: float

    @classmethod
    def of(cls, method: str, cap: object, penalty: object) -> "Recipe":
        return cls(
            one_of(method, "--method", {name: name for name in _METHODS}),
            optional_cap(cap),
            number(penalty, "--penalty", "0 or more", lambda p: 0 <= p < math.inf),
        )

    @property
    def climbs(self) -> bool:
        return _METHODS[self.method]
