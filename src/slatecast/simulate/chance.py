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
