"""Random streams and choices. Items lie along the last axis.

These repeat a little of `slatecast.policies` on purpose: a shared mistake would go unnoticed.
"""

import numpy as np
from numpy.random import Generator

from slatecast.arrays import Floats, Ints


def stream(purpose: str, *seeds: int) -> Generator:
    """A generator for one purpose, so that equal seeds don't tie a log to its world."""
    return np.random.default_rng([*purpose.encode(), *seeds])


def sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def softmax(scores: Floats) -> Floats:
    chances: Floats = np.exp(scores - scores.max(axis=-1, keepdims=True))
    chances /= chances.sum(axis=-1, keepdims=True)
    return chances


def explore(chances: Floats, epsilon: float) -> Floats:
    """The chances when a share `epsilon` of the draws is uniform."""
    items: int = chances.shape[-1]
    return (1 - epsilon) * chances + epsilon / items


def choose(rng: Generator, chances: Floats) -> Ints:
    """One item from each distribution."""
    below = chances[..., :-1].cumsum(axis=-1) <= rng.random((*chances.shape[:-1], 1))
    return np.asarray(below.sum(axis=-1), dtype=np.int64)


def chosen(values: Floats, items: Ints) -> Floats:
    """The value of each item that `choose` returned."""
    return np.take_along_axis(values, items[..., None], axis=-1)[..., 0]


def returning_users(rng: Generator, requests: int, visits: tuple[int, ...]) -> tuple[Ints, Ints]:
    """The user of each request, and the activity tier of each user.

    A user in tier t makes about `visits[t]` requests. A request is equally likely to come from
    each tier, whatever the size of the log, so one true value holds for logs of every size.
    """
    sizes = np.ceil(requests / len(visits) / np.array(visits)).astype(np.int64)
    tier = rng.integers(len(visits), size=requests)
    user = (sizes.cumsum() - sizes)[tier] + rng.integers(sizes[tier])
    return user, np.repeat(np.arange(len(visits)), sizes)


def draw_rankings(rng: Generator, chances: Floats, slots: int) -> Ints:
    """Plackett–Luce: the first items to arrive, when each waits with its chance as the rate."""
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
