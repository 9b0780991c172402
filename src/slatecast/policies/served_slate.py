"""Drawing a slate in production, with the propensities that its log needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from slatecast.arrays import Floats, Ints
from slatecast.data.grouping import offsets_of
from slatecast.data.lists import Ragged
from slatecast.errors import InputError
from slatecast.policies import rules
from slatecast.policies.distribution import Independent
from slatecast.policies.plackett_luce import PlackettLuce
from slatecast.policies.scored import Drawn
from slatecast.policies.stated import Meaning, as_stated
from slatecast.specs import count, one_of


@dataclass(frozen=True)
class Served:
    #: For each slot, the index of its item among the scores.
    items: Ints
    #: For each slot, the number to log.
    propensities: Floats
    #: What to pass as `propensities` when the log is evaluated.
    meaning: str


def serve(
    scores: ArrayLike | Sequence[ArrayLike],
    slots: int | None = None,
    *,
    rule: Literal["softmax", "top"] = "softmax",
    temperature: float = 1.0,
    epsilon: float = 0.0,
    rng: np.random.Generator | int | None = None,
) -> Served:
    """Draw one slate, as the policy `softmax(…)` or `top(…)` would.

    With `slots`, `scores` has one number for each item, and the slate is a ranking. Without,
    `scores` has one list for each slot, and the slots are drawn separately.
    """
    chosen = one_of(
        rule, "rule", {"softmax": rules.softmax(temperature, epsilon), "top": rules.top(epsilon)}
    )
    slots = None if slots is None else count(slots, "slots")
    arrays = _lists(scores, slots)
    lists = Ragged(offsets_of(np.array([len(array) for array in arrays])), shared=False)
    places = np.arange(slots or len(arrays))[None, :]
    source = np.zeros_like(places) if slots else places
    logits = chosen.logits(np.concatenate(arrays), lists, slots or 1)
    kind, meaning = (
        (PlackettLuce, Meaning.CONDITIONAL) if slots else (Independent, Meaning.INDEPENDENT)
    )
    distribution = kind(lists, source, places, None, logits, chosen.epsilon)
    key = np.random.default_rng(rng).integers(2**64, size=1, dtype=np.uint64)
    with np.errstate(divide="ignore"):
        shown = distribution.draw(key, seed=0, draws=1)[:, 0]
        propensities = as_stated(Drawn(distribution, shown), meaning, places.size)
    return Served((shown - lists.offsets[source])[0], propensities[0].clip(max=1), str(meaning))


def _lists(scores: ArrayLike | Sequence[ArrayLike], slots: int | None) -> list[Floats]:
    shapes = "Give one list of scores and `slots`, or a list of scores for each slot."
    try:
        given = [scores] if slots is not None else list(scores)  # type: ignore[arg-type]
        arrays = [np.asarray(each, dtype=np.float64) for each in given]
    except (TypeError, ValueError):
        raise InputError(shapes) from None
    if not arrays or any(array.ndim != 1 or not array.size for array in arrays):
        raise InputError(shapes)
    if not all(np.isfinite(array).all() for array in arrays):
        raise InputError("A score is NaN or infinite. Leave out the items that cannot be shown.")
    if slots is not None and slots > len(arrays[0]):
        raise InputError(f"{len(arrays[0])} items cannot fill {slots} slots without repeats.")
    return arrays
