"""Drawing a slate in production, with the propensities that its log needs.

This sits on a request's path, so it loads only NumPy, and uses that only on whole lists.
"""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from slatecast.arrays import Floats, Ints
from slatecast.errors import InputError, listed
from slatecast.policies.perturbations import UNPERTURBED, Shuffle, Tie
from slatecast.policies.rules import RULES, TIER, ScoreRule
from slatecast.specs import Spec, count, parse

_SHAPES = "Give one list of scores and `slots`, or a list of scores for each slot."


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
    rule: str | Spec = "softmax",
    rng: np.random.Generator | int | None = None,
    **options: float,
) -> Served:
    """Draw one slate, as the logger `rule` would.

    `rule` is the spec of `softmax`, `top`, `shuffle`, `swap` or `explore`, such as
    `"swap(score, rate=0.3)"`, whose column is not read. Its arguments may also be keywords:
    `rule="top", epsilon=0.1`.

    With `slots`, `scores` has one number for each item, and the slate is a ranking. Without,
    `scores` has one list for each slot, and the slots are drawn separately. An item with a score
    of -inf is never shown.
    """
    if isinstance(rule, Spec):
        rule = str(Spec(rule.name, ("scores", *rule.args[1:]), rule.options))
    chosen = _rule(str(rule), *((name, str(value)) for name, value in options.items()))
    rng = _generator(os.getpid()) if rng is None else np.random.default_rng(rng)
    if slots is not None:
        return Served(*_ranking(scores, count(slots, "slots"), chosen, rng), "conditional")
    if chosen.perturbation is not UNPERTURBED:
        raise InputError(f"{rule} is for a ranking. Give one list of scores and `slots`.")
    if not np.iterable(scores):
        raise InputError(_SHAPES)
    picks = [_ranking(each, 1, chosen, rng) for each in scores]
    if not picks:
        raise InputError(_SHAPES)
    items, chances = map(np.concatenate, zip(*picks, strict=True))
    return Served(items, chances, "independent")


@lru_cache(maxsize=1)
def _generator(process: int) -> np.random.Generator:
    """Making one takes as long as a slate. A forked worker must not repeat its parent's draws."""
    return np.random.default_rng()


@lru_cache(maxsize=256)
def _rule(text: str, *keywords: tuple[str, str]) -> ScoreRule:
    spec = parse(text)
    if spec is None or spec.name not in RULES:
        raise InputError(f"rule must be one of {listed(RULES)}, not {text!r}.")
    if twice := dict(keywords).keys() & spec.options.keys():
        raise InputError(f"{listed(sorted(twice))} is both in the rule and a keyword. Keep one.")
    options = {**spec.options, **dict(keywords)}
    if spec.name == "top":
        options.pop("temperature", None)  # no temperature changes an order
    return Spec(spec.name, spec.args[1:], options).build(RULES[spec.name])


def _ranking(
    given: object, slots: int, rule: ScoreRule, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    try:
        scores = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(_SHAPES) from None
    if scores.ndim != 1 or not scores.size:
        raise InputError(_SHAPES)
    keys = -scores
    order = keys.argsort()
    rising = keys[order]
    if not (rising[0] > -math.inf and rising[-1] <= math.inf):
        raise InputError("A score is NaN or +inf. Give a number, or -inf for never.")
    size = int(rising.searchsorted(math.inf))
    if slots > size:
        raise InputError(f"{size} items cannot fill {slots} slots without repeats.")
    draw = _by_softmax if rule.temperature else _by_rank
    ranks, chances = draw(rising[:size], slots, rule, rng)
    return order[ranks], np.minimum(chances, 1.0)


def _by_softmax(
    rising: Floats, slots: int, rule: ScoreRule, rng: np.random.Generator
) -> tuple[Ints, ArrayLike]:
    """Sorting the log-odds plus Gumbel noise draws a Plackett–Luce ranking."""
    assert rule.temperature is not None
    size, logits = len(rising), np.zeros(len(rising))
    # With the gaps capped, the noise is not lost beside a huge score.
    np.maximum((rising[:-1] - rising[1:]) / rule.temperature, -TIER).cumsum(out=logits[1:])
    noise = np.log(rng.standard_exponential(size))
    ranks = (noise if rng.random() < rule.epsilon else noise - logits).argsort()
    drawn = logits[ranks]
    chances = np.exp(drawn[:slots] - np.logaddexp.accumulate(drawn[::-1])[::-1][:slots])
    if not rule.epsilon:
        return ranks[:slots], chances
    mixed, ranked, shuffled = [], 1 - rule.epsilon, rule.epsilon
    for place, chance in enumerate(chances.tolist()):
        ranked, shuffled = ranked * chance, shuffled / (size - place)
        mixed.append(total := ranked + shuffled)
        ranked, shuffled = ranked / total, shuffled / total
    return ranks[:slots], mixed


def _by_rank(
    rising: Floats, slots: int, rule: ScoreRule, rng: np.random.Generator
) -> tuple[list[int], ArrayLike]:
    size, numbers = len(rising), rng.random(3 * slots + 1).tolist()
    perturbation = Shuffle(size, rule.epsilon) if rule.epsilon else rule.perturbation
    ranges = perturbation.choose(numbers[: slots + 1], size)
    scores = rising.take([rank for rank, _ in _without_repeats(ranges, numbers)])
    starts, stops = (rising.searchsorted(scores, side).tolist() for side in ("left", "right"))
    ranks, ties = [], []
    tied = ((start, stop - start) for start, stop in zip(starts, stops, strict=True))
    for start, stop, (rank, earlier) in zip(
        starts, stops, _without_repeats(tied, numbers), strict=True
    ):
        ranks.append(rank)
        ties.append(Tie(start, stop, earlier))
    return ranks, [*perturbation.conditionals(ties, size)]


def _without_repeats(
    ranges: Iterable[tuple[int, int]], uniforms: list[float]
) -> Iterator[tuple[int, int]]:
    """An unused number from each range, and how many it had given. It uses up the last uniforms.

    This is the Fisher–Yates shuffle, which keeps only the entries that it moved.
    """
    moved: dict[int, int] = {}
    given: dict[int, int] = {}
    for start, size in ranges:
        if size == 1:
            yield start, 0
            continue
        earlier = given.get(start, 0)
        first = start + earlier
        chosen = first + int(uniforms.pop() * (size - earlier))
        yield moved.get(chosen, chosen), earlier
        given[start], moved[chosen] = earlier + 1, moved.get(first, first)
