"""How a simulated ranker explores. Scores are by [list, item], with no ties but at -inf."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from slatecast.arrays import Floats, Ints, Mask
from slatecast.errors import InputError, listed
from slatecast.simulate.draws import shown
from slatecast.specs import Spec, count, number, parse

#: From random numbers, scores and the number of slots, to keys that are lowest for the first slot.
_Keys = Callable[..., Floats]


def explorer(spec: str, score: str) -> Callable[[Generator, Floats, int], Ints]:
    """What draws the slates of a logger's spec, such as `swap(SCORE, rate=0.5)`."""
    parsed = parse(spec)
    if parsed is None or parsed.name not in _RULES or parsed.args[:1] != (score,):
        raise InputError(f"exploring must be one of {listed(_RULES)}, on {score}, not {spec!r}.")
    keys = partial(Spec(parsed.name, parsed.args[1:], parsed.options).build, _RULES[parsed.name])

    def draw(rng: Generator, scores: Floats, slots: int) -> Ints:
        order = np.argsort(-scores, axis=1, kind="stable")
        falling = shown(scores, order)
        mixed = np.where(falling > -np.inf, keys(rng, falling, slots), np.inf)
        return np.take_along_axis(order, mixed.argsort(axis=1, kind="stable")[:, :slots], axis=1)

    return draw


def _top(rng: Generator, scores: Floats, slots: int, epsilon: object = 0) -> Floats:
    return _shuffle(rng, scores, slots, scores.shape[1], epsilon)


def _softmax(rng: Generator, scores: Floats, slots: int, temperature: object = 1) -> Floats:
    scale = number(temperature, "temperature", "above 0", lambda t: t > 0)
    return -scores / scale - rng.gumbel(size=scores.shape)


def _shuffle(rng: Generator, scores: Floats, slots: int, top: object, rate: object = 1) -> Floats:
    ranks = np.arange(scores.shape[1])
    shuffled = _coins(rng, rate, len(scores), 1) & (ranks < count(top, "top"))
    return np.where(shuffled, -rng.random(scores.shape), ranks)


def _swap(rng: Generator, scores: Floats, slots: int, rate: object) -> Floats:
    ranks = np.arange(scores.shape[1])
    leads = ranks % 2 == rng.integers(2, size=(len(scores), 1))
    return np.asarray(ranks + 1.5 * (leads & _coins(rng, rate, *scores.shape)))


def _explore(rng: Generator, scores: Floats, length: int, slots: object, rate: object) -> Floats:
    keys, lists = (
        np.tile(np.arange(float(scores.shape[1])), (len(scores), 1)),
        np.arange(len(scores)),
    )
    luck = np.where((keys >= length) & (scores > -np.inf), rng.random(scores.shape), -1)
    for place in sorted(count(slot, "slots") - 1 for slot in str(slots).strip("()[]").split(",")):
        spare = luck.argmax(axis=1)
        draws = _coins(rng, rate, len(scores)) & (luck[lists, spare] >= 0) & (place < length)
        luck[draws, spare[draws]] = -1
        keys[draws, spare[draws]] = place
        keys[draws, place : place + 1] = scores.shape[1]
    return keys


def _coins(rng: Generator, rate: object, *shape: int) -> Mask:
    return rng.random(shape) < number(rate, "rate", "from 0 to 1", lambda r: 0 <= r <= 1)


_RULES: dict[str, _Keys] = {
    rule.__name__[1:]: rule for rule in (_top, _softmax, _shuffle, _swap, _explore)
}
