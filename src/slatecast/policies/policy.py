"""What every policy is to the layers after this one."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.policies.distribution import Distribution


class Gives(Enum):
    """What is known about a policy, for slates of several slots."""

    SLATE = auto()
    PREFIX = auto()
    MARGINAL = auto()
    #: Its slots are drawn separately.
    INDEPENDENT = auto()
    #: It is uniform over its candidates.
    UNIFORM = auto()
    #: The chance of every candidate, shown or not.
    FULL = auto()
    #: It is a ranking that has `odds`.
    PLACKETT_LUCE = auto()
    #: It is known from a sampler's draws, and many requests share the same ones.
    DRAWN = auto()
    REUSED = auto()


class Chances:
    """A policy's probabilities for the slates of one batch. Arrays are by [request, slot].

    With one slot, all three are the same number, and any of them may be asked for.
    """

    #: For a policy that is known in full.
    distribution: Distribution | None = None

    def marginal(self) -> Floats:
        """The chance of each shown item in its slot."""
        raise NotImplementedError

    def log_prefix(self) -> Floats:
        """The log chance of the slate down to each slot."""
        raise NotImplementedError

    def log_slate(self) -> Floats:
        return self.log_prefix()[:, -1]

    def prefix(self) -> Floats:
        """As `log_prefix`, without the log. This and `slate` may underflow."""
        return np.exp(self.log_prefix())

    def slate(self) -> Floats:
        return np.exp(self.log_slate())


@dataclass(frozen=True)
class Policy:
    #: How the user gave it.
    spec: str
    gives: frozenset[Gives]
    on: Callable[[Batch], Chances]
    #: How its probabilities are stated, for messages.
    source: str
    #: It rests on per-row probabilities whose meaning was not given, so it suits one slot only.
    unexplained: bool = False
    #: The column or the function by which it orders the candidates, if there is one.
    score: object = None
    #: For a `top` policy, its chance of a uniform draw.
    top_epsilon: float | None = None

    def once(self, batch: Batch, keep: bool = True) -> Chances:
        """As `on`. The batch keeps a ranking, so that its users share its work."""
        return batch.once(self.on, lambda: self.on(batch), keep and self.is_ranking)

    @property
    def is_ranking(self) -> bool:
        """Whether it is a ranking that is known in full."""
        return self.gives & {Gives.FULL, Gives.INDEPENDENT} == {Gives.FULL}


UNKNOWN_LOGGER = "unknown"


def unknown_logger() -> Policy:
    """It has no propensities, and may be deterministic."""
    return Policy(UNKNOWN_LOGGER, frozenset(), lambda batch: Chances(), "unknown propensities")
