"""Sorted and perturbed rankings, by listing every way that ties and coins can fall."""

import itertools
import math
import re
from collections import Counter

SPECS = [
    "top(score)",
    "shuffle(score, top=2)",
    "shuffle(score, top=4, rate=0.4)",
    "shuffle(score, top=9, rate=0.5)",
    "swap(score, rate=0.3)",
    "swap(score, rate=1)",
    "explore(score, slots=2, rate=0.3)",
    "explore(score, slots=(1, 3), rate=1)",
    "explore(score, slots=(1, 2, 3), rate=0.6)",
]
TIES = [
    [0.0, 3, 1, 4, 2],
    [1.0, 2, 1, 1, 0],
    [1.0, 1, 1, 1],
    [5.0, 5, 0, 2, 0],
    [1.0, 2, 3],
    [-math.inf, 1, 2, -math.inf, 1, 0],
    [2.0, -math.inf, 1, 0],
    [3.0, 1, 2, 1, 0, 1],
]


def enumerate_slates(spec, scores, slots):
    """The chance of each slate that can be shown."""
    name = spec.split("(")[0]
    options = dict(re.findall(r"(\w+)=(\([^)]*\)|[\d.]+)", spec))
    rate = float(options.get("rate", 1))
    allowed = [item for item, score in enumerate(scores) if score > -math.inf]
    orders = [
        order
        for order in itertools.permutations(allowed)
        if all(scores[a] >= scores[b] for a, b in itertools.pairwise(order))
    ]
    chances = Counter()
    for order in orders:
        if name == "shuffle":
            outcomes = _shuffled(order, int(options["top"]), rate)
        elif name == "swap":
            outcomes = _swapped(order, rate)
        elif name == "explore":
            named = [int(each) - 1 for each in re.findall(r"\d+", options["slots"])]
            outcomes = _explored(
                order[:slots], order[slots:], [n for n in named if n < slots], rate
            )
        else:
            outcomes = [(order, 1)]
        for slate, chance in outcomes:
            chances[tuple(slate[:slots])] += chance / len(orders)
    return {slate: chance for slate, chance in chances.items() if chance}


def _shuffled(order, top, rate):
    yield order, 1 - rate
    for head in itertools.permutations(order[:top]):
        yield head + order[top:], rate / math.factorial(len(head))


def _swapped(order, rate):
    for start in (0, 1):
        pairs = range(start, len(order) - 1, 2)
        for coins in itertools.product([False, True], repeat=len(pairs)):
            slate = list(order)
            for first in itertools.compress(pairs, coins):
                slate[first], slate[first + 1] = slate[first + 1], slate[first]
            yield slate, math.prod(rate if coin else 1 - rate for coin in coins) / 2


def _explored(slate, spare, places, rate):
    if not places or not spare:
        yield slate, 1
        return
    place, *later = places
    for each, chance in _explored(slate, spare, later, rate):
        yield each, (1 - rate) * chance
    for item in spare:
        changed, left = (*slate[:place], item, *slate[place + 1 :]), [s for s in spare if s != item]
        for each, chance in _explored(changed, left, later, rate):
            yield each, rate / len(spare) * chance
