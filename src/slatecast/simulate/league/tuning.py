"""The families on which a method may be tuned."""

from functools import partial

import numpy as np
from numpy.random import Generator

from slatecast.arrays import Floats
from slatecast.simulate.browsing import Results, behaviour
from slatecast.simulate.league.world import Formula, WorldFamily


def _fixed_demand(rng: Generator) -> Formula:
    """Items split a demand that none of them can raise, so every policy is worth the same."""
    demand = rng.uniform(0.4, 1.0)

    def mean(page: Results) -> Floats:
        pull = page.appeal * page.attention
        return np.asarray(demand * pull / pull.sum(axis=1, keepdims=True))

    return Formula(mean)


def _bundle(rng: Generator) -> Formula:
    """The slate is bought if every item pleases."""
    tolerance = rng.uniform(0.15, 0.35)
    return Formula(lambda page: (page.appeal**tolerance).prod(axis=1))


def _scattered(rng: Generator) -> Formula:
    """Three slots anywhere in the slate matter, and the genres of two of them interact."""
    order, pairs = rng.random(100), rng.normal(0, rng.uniform(0.02, 0.15), (10, 10))

    def mean(page: Results) -> Floats:
        slots = order[: page.appeal.shape[1]].argsort()[:3]
        first, second, _ = page.topic[:, slots].astype(np.int64).T
        return np.asarray(0.3 + page.appeal[:, slots].mean(axis=1) + pairs[first, second])

    return Formula(mean, noise=0.1)


def _any_click(rng: Generator) -> Formula:
    scale = rng.uniform(0.4, 1.0)
    return Formula(lambda page: 1 - (1 - scale * page.appeal * page.attention).prod(axis=1))


_position, _cascade, _choice, _contrast = (
    partial(behaviour, name) for name in ("position", "cascade", "choice", "contrast")
)

TUNING = {
    "clicks": WorldFamily(_position, 4_000, (3, 6), (6, 12), boldness=(0.6, 1.0)),
    "cascade": WorldFamily(_cascade, 5_000, (4, 6), (20, 40), ranking=True),
    "choice": WorldFamily(_choice, 10_000, (3, 5), (10, 30), ranking=True, candidates=False),
    "fixed-demand": WorldFamily(_fixed_demand, 5_000, (3, 5), (5, 10)),
    "bundle": WorldFamily(_bundle, 5_000, (3, 5), (5, 10), candidates=False),
    "scattered": WorldFamily(_scattered, 4_000, (6, 10), (8, 12), boldness=(2.0, 3.0)),
    "spend": WorldFamily(
        _position, 4_000, (3, 5), (40, 80), ranking=True, returning=True, spend=True
    ),
    "catalogue": WorldFamily(_any_click, 3_000, (3, 5), (700, 1_000), ranking=True, queries=200),
    "one-slot": WorldFamily(_position, 1_000, (1, 1), (20, 60), ranking=True),
    "contrast": WorldFamily(_contrast, 100_000, (3, 5), (5, 10), candidates=False, returning=True),
}
