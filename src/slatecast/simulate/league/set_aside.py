"""The families on which no method may be tuned."""

from functools import partial

import numpy as np
from numpy.random import Generator

from slatecast.arrays import Floats
from slatecast.simulate.browsing import Results, behaviour
from slatecast.simulate.league.world import Formula, WorldFamily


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


_mixed, _satisfaction = (partial(behaviour, name) for name in ("mixed", "satisfaction"))

SET_ASIDE = {
    "variety": WorldFamily(_variety, 3_000, (4, 6), (25, 50), ranking=True, boldness=(2.0, 3.0)),
    "substitutes": WorldFamily(
        _substitutes, 30_000, (3, 5), (6, 12), candidates=False, returning=True
    ),
    "weakest-link": WorldFamily(_weakest_link, 1_000, (3, 5), (5, 10), boldness=(0.7, 1.2)),
    "marketplace": WorldFamily(
        _mixed, 4_000, (3, 4), (300, 500), ranking=True, queries=150, returning=True, spend=True
    ),
    "satisfaction": WorldFamily(_satisfaction, 5_000, (3, 5), (6, 12)),
}
