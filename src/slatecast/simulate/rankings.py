"""Plackett–Luce rankings: request × slot, drawn from first-slot chances of request × item."""

import numpy as np
from numpy.random import Generator

from slatecast.arrays import Floats, Ints


def draw_rankings(rng: Generator, chances: Floats, slots: int) -> Ints:
    """The first items to arrive, when each waits an exponential time with its chance as rate."""
    arrival = rng.standard_exponential(chances.shape) / chances
    first = arrival.argpartition(slots - 1, axis=1)[:, :slots]
    return np.take_along_axis(first, shown(arrival, first).argsort(axis=1), axis=1)


def conditional_chances(chances: Floats, rankings: Ints) -> Floats:
    """The chance of each shown item, given the slots above it."""
    return shown(chances, rankings) / _still_available(chances, rankings)


def conditional_means(rng: Generator, chances: Floats, values: Floats, slots: int) -> Floats:
    """An unbiased draw of the mean value of the item in each slot.

    Only the slots above are sampled. The slot's own item is averaged over, which removes most
    of the variance.
    """
    rankings = draw_rankings(rng, chances, slots)
    return _still_available(chances * values, rankings) / _still_available(chances, rankings)


def shown(values: Floats, rankings: Ints) -> Floats:
    return np.take_along_axis(values, rankings, axis=1)


def _still_available(values: Floats, rankings: Ints) -> Floats:
    """For each slot, the sum over the items not shown above it.

    It adds from the bottom up, since subtracting from the total would cancel digits.
    """
    unshown = values.copy()
    np.put_along_axis(unshown, rankings, 0, axis=1)
    below = shown(values, rankings)[:, ::-1].cumsum(axis=1)[:, ::-1]
    total: Floats = unshown.sum(axis=1, keepdims=True) + below
    return total
