"""How scores become log-odds: `softmax`, `top`, and plain probabilities."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.lists import Ragged
from slatecast.policies.distribution import NEVER
from slatecast.specs import number

_TIER = 1_000.0  # beyond NEVER


@dataclass(frozen=True)
class ScoreRule:
    #: From scores, their lists, and how many items a list must supply.
    logits: Callable[[Floats, Ragged, int], Floats]
    epsilon: float = 0.0
    #: Whether a score of -inf means never. Otherwise it means last.
    masks: bool = True


def softmax(temperature: object = 1, epsilon: object = 0) -> ScoreRule:
    scale = number(temperature, "temperature", "above 0", lambda t: 1e-100 < t < math.inf)
    return ScoreRule(
        lambda scores, lists, depth: scores if scale == 1 else scores / scale, _chance(epsilon)
    )


def top(epsilon: object = 0) -> ScoreRule:
    return ScoreRule(_tiers, _chance(epsilon))


def _chance(epsilon: object) -> float:
    return number(epsilon, "epsilon", "from 0 to 1", lambda e: 0 <= e <= 1)


def _tiers(scores: Floats, lists: Ragged, depth: int) -> Floats:
    """Equal scores get equal odds, and higher ones come surely first, down to `depth`."""
    tiers = np.zeros(len(scores))
    left = scores
    for _ in range(depth):
        lower = (left < lists.spread(lists.maxima(left))) & (left > -np.inf)
        tiers += lower
        left = np.where(lower, left, -np.inf)
    return -_TIER * tiers


def _logs(chances: Floats, lists: Ragged, depth: int) -> Floats:
    """Items of probability 0 come last, in a random order, if a ranking needs them."""
    return np.log(chances, out=np.full(len(chances), -3 * NEVER), where=chances > 0)


PROBABILITIES = ScoreRule(_logs)
