"""How a policy uses its scores. Serving reads this too, so it loads only NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from slatecast.arrays import Floats
from slatecast.errors import InputError
from slatecast.policies.perturbations import UNPERTURBED, Explore, Perturbation, Shuffle, Swap
from slatecast.specs import count, number

if TYPE_CHECKING:
    from slatecast.data.lists import Ragged

#: A gap in log-odds that leaves the lower item no chance.
TIER = 1_000.0
_MOST_EXPLORED = 100


@dataclass(frozen=True)
class ScoreRule:
    #: Of a softmax. At 0 the items are sorted, and None reads the scores as probabilities.
    temperature: float | None
    epsilon: float = 0.0
    #: What is done to the sorted items.
    perturbation: Perturbation = UNPERTURBED
    #: Whether a score of -inf means never. Otherwise it means last.
    masks: bool = True

    def logits(self, scores: Floats, lists: "Ragged", depth: int) -> Floats:
        """Log-odds without the perturbation, for lists that must supply `depth` items."""
        if self.temperature is None:
            # Items of probability 0 come last, in a random order, if a ranking needs them.
            return np.log(scores, out=np.full(len(scores), -2 * TIER), where=scores > 0)
        if self.temperature:
            return scores if self.temperature == 1 else scores / self.temperature
        tiers, left = np.zeros(len(scores)), scores
        for _ in range(depth):
            lower = (left < lists.spread(lists.maxima(left))) & (left > -np.inf)
            tiers += lower
            left = np.where(lower, left, -np.inf)
        return -TIER * tiers


def softmax(temperature: object = 1, epsilon: object = 0) -> ScoreRule:
    scale = number(temperature, "temperature", "above 0", lambda t: 1e-100 < t < math.inf)
    return ScoreRule(scale, _chance(epsilon, "epsilon"))


def top(epsilon: object = 0) -> ScoreRule:
    return ScoreRule(0, _chance(epsilon, "epsilon"))


def shuffle(top: object, rate: object = 1) -> ScoreRule:
    best = count(top, "shuffle's top", most=10**9)
    return ScoreRule(0, perturbation=Shuffle(best, _chance(rate, "rate")))


def swap(rate: object) -> ScoreRule:
    return ScoreRule(0, perturbation=Swap(_chance(rate, "rate")))


def explore(slots: object, rate: object) -> ScoreRule:
    texts = slots if isinstance(slots, tuple) else str(slots).strip("()[]'\", ").split(",")
    places = sorted({count(text, "Each of explore's slots") - 1 for text in texts})
    if len(places) > _MOST_EXPLORED:
        raise InputError(f"explore takes up to {_MOST_EXPLORED} slots, not {len(places):,}.")
    return ScoreRule(0, perturbation=Explore(tuple(places), _chance(rate, "rate")))


def _chance(value: object, name: str) -> float:
    return number(value, name, "from 0 to 1", lambda chance: 0 <= chance <= 1)


RULES: dict[str, Callable[..., ScoreRule]] = {
    rule.__name__: rule for rule in (softmax, top, shuffle, swap, explore)
}
PROBABILITIES = ScoreRule(None)
