"""The slate study's three rewards, as exact means under independent slots.

`chances` and `quality` are document × slot × choice, for the slots that count. `pairs[l]` is the
effect of each choice in slot l with each choice in the next. A slate that was shown is the case
where every chance is 0 or 1.
"""

from collections.abc import Callable

import numpy as np

from slatecast.arrays import Floats


def additive(chances: Floats, quality: Floats, pairs: Floats) -> Floats:
    own = (chances * quality).sum(axis=2)
    mean: Floats = own.mean(axis=1) + _after_previous(chances, pairs).sum(axis=2).mean(axis=1)
    return mean


def chained(chances: Floats, quality: Floats, pairs: Floats) -> Floats:
    factors = np.concatenate([chances[:, :1], _after_previous(chances, pairs)], axis=1)
    mean: Floats = (factors * quality).sum(axis=2).mean(axis=1)
    return mean


def midrange(chances: Floats, quality: Floats, pairs: Floats) -> Floats:
    return (_mean_maximum(chances, quality) - _mean_maximum(chances, -quality)) / 2


REWARDS: dict[int, Callable[[Floats, Floats, Floats], Floats]] = {
    1: additive,
    2: chained,
    3: midrange,
}


def _after_previous(chances: Floats, pairs: Floats) -> Floats:
    """From the second slot on: each choice's chance × its mean pair effect with the slot above."""
    effects: Floats = np.einsum("dla,lab->dlb", chances[:, :-1], pairs)
    return chances[:, 1:] * effects


def _mean_maximum(chances: Floats, values: Floats) -> Floats:
    """The distribution function of a maximum is the product of those of the independent slots."""
    documents, slots, choices = values.shape
    order = values.reshape(documents, -1).argsort(axis=1)
    value, mass = (
        np.take_along_axis(table.reshape(documents, -1), order, axis=1)
        for table in (values, chances)
    )
    owner, at_most = order // choices, np.ones_like(mass)
    for slot in range(slots):
        at_most *= (mass * (owner == slot)).cumsum(axis=1)
    mean: Floats = (value * np.diff(at_most, axis=1, prepend=0)).sum(axis=1)
    return mean
