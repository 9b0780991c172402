"""The families on which no method may be tuned."""

from functools import partial

import numpy as np
from numpy.random import Generator

from slatecast.arrays import Floats
from slatecast.simulate.browsing import Results, behaviour
from slatecast.simulate.league.world import GENRES, Formula, WorldFamily


def _budget(rng: Generator) -> Formula:
    """Users have time for only so many clicks, which the items share."""
    most = rng.uniform(0.3, 1.0)

    def mean(page: Results) -> Floats:
        pull = page.appeal * page.attention
        return np.asarray(pull / np.hypot(1, pull.sum(axis=1, keepdims=True) / most))

    return Formula(mean)


def _neighbours(rng: Generator) -> Formula:
    """Each genre helps or harms each other genre in the next slot."""
    effects = rng.lognormal(0, rng.uniform(0.1, 0.4), (GENRES, GENRES))

    def mean(page: Results) -> Floats:
        genres, pull = page.topic.astype(np.int64), page.appeal * page.attention
        pull[:, 1:] *= effects[genres[:, :-1], genres[:, 1:]]
        return np.minimum(pull, 1)

    return Formula(mean)


def _best_of(rng: Generator) -> Formula:
    """A user buys the best item that they notice, or nothing."""
    power = rng.uniform(0.2, 0.6)
    return Formula(lambda page: (page.appeal * page.attention**power).max(axis=1))


def _outfit(rng: Generator) -> Formula:
    """A bundle sells once its items together pass a bar, and sooner if its ends match."""
    steep, match = rng.uniform(4, 10), rng.uniform(0.2, 0.8)

    def mean(page: Results) -> Floats:
        ends = page.topic[:, 0] == page.topic[:, -1]
        return np.asarray(
            1 / (1 + np.exp(steep * (0.45 - page.appeal.mean(axis=1)) - match * ends))
        )

    return Formula(mean)


def _watch_time(rng: Generator) -> Formula:
    """Only the best item of each genre is watched."""

    def mean(page: Results) -> Floats:
        of_genre = page.topic[:, :, None] == np.arange(GENRES)
        return np.asarray((of_genre * (page.appeal * page.attention)[:, :, None]).max(1).sum(1))

    return Formula(mean, noise=rng.uniform(0.1, 0.4))


_browsing, _keen, _trust = (partial(behaviour, name) for name in ("browsing", "keen", "trust"))
_BOLD, _MILD = (2.0, 3.0), (0.7, 1.2)

SET_ASIDE = {
    "budget": WorldFamily(_budget, 8_000, (4, 6), (15, 30), ranking=True),
    "neighbours": WorldFamily(_neighbours, 20_000, (3, 6), (6, 12), candidates=False),
    "best-of": WorldFamily(
        _best_of, 10_000, (3, 5), (10, 30), ranking=True, candidates=False, returning=True
    ),
    "outfit": WorldFamily(_outfit, 6_000, (3, 5), (5, 10)),
    "watch-time": WorldFamily(_watch_time, 4_000, (4, 8), (6, 12), boldness=_BOLD),
    "feed": WorldFamily(
        _browsing, 6_000, (3, 5), (600, 1_000), True, queries=150, returning=True, spend=True
    ),
    "keen": WorldFamily(_keen, 100_000, (6, 10), (5, 10), boldness=_MILD, candidates=False),
    "trust": WorldFamily(_trust, 1_000, (3, 6), (10, 20), ranking=True, boldness=_MILD),
}
