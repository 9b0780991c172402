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


def _variety(rng: Generator) -> Formula:
    """Returns diminish, and repeating a genre costs."""
    power, cost = rng.uniform(0.4, 0.8), rng.uniform(0.02, 0.1)

    def mean(page: Results) -> Floats:
        repeats = (np.diff(np.sort(page.topic, axis=1), axis=1) == 0).sum(axis=1)
        return np.asarray(
            (page.appeal * page.attention).sum(axis=1) ** power * (1 - cost) ** repeats
        )

    return Formula(mean, noise=0.15)


def _substitutes(rng: Generator) -> Formula:
    """Items take clicks from each other, and most from those of their own genre."""
    alike, unlike = rng.uniform(2, 6), rng.uniform(0.3, 1.5)

    def mean(page: Results) -> Floats:
        pull = page.appeal * page.attention
        same = page.topic[:, :, None] == page.topic[:, None, :]
        rivals = np.einsum("rab,rb->ra", np.where(same, alike, unlike), pull) - alike * pull
        return np.asarray(pull / (1 + rivals))

    return Formula(mean)


def _weakest_link(rng: Generator) -> Formula:
    """A bundle is judged mostly by its worst item."""
    share = rng.uniform(0.6, 0.9)
    return Formula(
        lambda page: np.sqrt(
            share * page.appeal.min(axis=1) + (1 - share) * page.appeal.max(axis=1)
        )
    )


_position, _cascade, _choice, _contrast, _mixed, _satisfaction = (
    partial(behaviour, name)
    for name in ("position", "cascade", "choice", "contrast", "mixed", "satisfaction")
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
    "variety": WorldFamily(_variety, 3_000, (4, 6), (25, 50), ranking=True, boldness=(2.0, 3.0)),
    "substitutes": WorldFamily(
        _substitutes, 30_000, (3, 5), (6, 12), candidates=False, returning=True
    ),
    "weakest-link": WorldFamily(_weakest_link, 1_000, (3, 5), (5, 10), boldness=(0.7, 1.2)),
    "marketplace": WorldFamily(
        _mixed, 4_000, (3, 4), (300, 500), ranking=True, queries=150, returning=True, spend=True
    ),
    "satisfaction": WorldFamily(_satisfaction, 5_000, (3, 5), (6, 12)),
    "rivals": WorldFamily(_fixed_demand, 5_000, (3, 6), (10, 30), ranking=True, candidates=False),
}
