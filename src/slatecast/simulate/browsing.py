"""How simulated searchers click: each behaviour draws clicks, and knows their exact mean.

Arrays are by [list, slot]. `appeal` is the chance of a click on an item that is looked at, and
`attention` the chance of looking at a slot.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from slatecast.arrays import Floats, Mask

#: The chance of a click in one slot, from the slot and the last clicked one (-1 for none).
_Step = Callable[[int, int], Floats]


@dataclass(frozen=True)
class Results:
    appeal: Floats
    attention: Floats
    #: Items of one topic stand in for each other.
    topic: Floats


@dataclass(frozen=True)
class Reader:
    """One kind of user."""

    share: float
    on: Callable[[Results], _Step]


@dataclass(frozen=True)
class Behaviour:
    readers: tuple[Reader, ...]

    def means(self, page: Results) -> Floats:
        """The chance of a click in each slot, summed over where the last click was."""
        size, length = page.appeal.shape
        means = np.zeros((size, length))
        for reader in self.readers:
            step, last = reader.on(page), {-1: np.ones(size)}
            for slot in range(length):
                clicks = {at: chance * step(slot, at) for at, chance in last.items()}
                last = {at: chance - clicks[at] for at, chance in last.items()}
                last[slot] = np.sum([*clicks.values()], axis=0)
                means[:, slot] += reader.share * last[slot]
        return means

    def clicks(self, page: Results, rng: Generator) -> Mask:
        size, length = page.appeal.shape
        kinds = rng.choice(len(self.readers), size, p=[each.share for each in self.readers])
        clicks, luck = np.zeros((size, length), bool), rng.random((size, length))
        for kind, reader in enumerate(self.readers):
            step, last = reader.on(page), np.where(kinds == kind, -1, length)
            for slot in range(length):
                for at in range(-1, slot):
                    clicks[:, slot] |= (last == at) & (luck[:, slot] < step(slot, at))
                last[clicks[:, slot] & (kinds == kind)] = slot
        return clicks


def behaviour(name: str, rng: Generator) -> Behaviour:
    """One of `BEHAVIOURS`, with strengths drawn at random."""
    return Behaviour(tuple(BEHAVIOURS[name](rng)))


def _position(scale: float = 1.0) -> Callable[[Results], _Step]:
    return lambda page: lambda k, _: np.minimum(scale * page.appeal[:, k], 1) * page.attention[:, k]


def _trust(rng: Generator) -> Callable[[Results], _Step]:
    """High slots are clicked whatever they hold (Vardasbi et al., 2020)."""
    first = rng.uniform(0.1, 0.35)

    def on(page: Results) -> _Step:
        blind = first / np.arange(1, page.appeal.shape[1] + 1)
        chances = page.attention * (blind + (0.98 - blind) * page.appeal)
        return lambda k, _: chances[:, k]

    return on


def _cascade(rng: Generator, by_appeal: bool = False) -> Callable[[Results], _Step]:
    """Users read down, tire, and may stop after a click: `by_appeal`, sooner after a good item."""
    stop = rng.uniform(0.5, 0.9)

    def on(page: Results) -> _Step:
        appeal, patience = page.appeal, np.minimum.accumulate(page.attention, axis=1) ** 0.5
        onward = patience[:, 1:] / patience[:, :-1]

        def step(slot: int, last: int) -> Floats:
            # The chance of still reading, given that nothing since the last click was clicked.
            reading = np.ones(len(appeal))
            if last >= 0:
                satisfied = stop * np.sqrt(appeal[:, last]) * 1.2 if by_appeal else stop
                reading = (1 - np.minimum(satisfied, 1)) * onward[:, last]
            for k in range(last + 1, slot):
                reading = reading * (1 - appeal[:, k]) / (1 - reading * appeal[:, k]) * onward[:, k]
            return reading * appeal[:, slot]

        return step

    return on


def _browsing(rng: Generator) -> Callable[[Results], _Step]:
    """Attention falls with the distance from the last click (Dupret and Piwowarski, 2008)."""
    near = rng.uniform(0.4, 0.8)

    def on(page: Results) -> _Step:
        def step(slot: int, last: int) -> Floats:
            looks = (
                page.attention[:, slot] ** (1 - near) * page.attention[:, slot - last - 1] ** near
            )
            return np.asarray(looks * page.appeal[:, slot])

        return step

    return on


def _choice(rng: Generator) -> Callable[[Results], _Step]:
    """A multinomial logit: at most one click, so items compete."""
    scale = rng.uniform(1.0, 2.5)

    def on(page: Results) -> _Step:
        pull = scale * page.attention * page.appeal
        chances = pull / (1 + pull[:, ::-1].cumsum(axis=1)[:, ::-1])
        return lambda k, last: chances[:, k] * (last < 0)

    return on


def _contrast(rng: Generator) -> Callable[[Results], _Step]:
    """An item looks worse beside a better one, and after one of its own topic."""
    envy, boredom = rng.uniform(0.5, 1.2), rng.uniform(0.1, 0.3)

    def on(page: Results) -> _Step:
        padded = np.pad(page.appeal, ((0, 0), (1, 1)))
        better = np.maximum(np.maximum(padded[:, :-2], padded[:, 2:]) - page.appeal, 0)
        repeats = np.diff(page.topic, axis=1, prepend=-1) == 0
        chances = page.attention * page.appeal * np.exp(-envy * better) * (1 - boredom * repeats)
        return lambda k, _: chances[:, k]

    return on


def _mixed(rng: Generator) -> list[Reader]:
    kinds = _position(), _trust(rng), _cascade(rng), _choice(rng)
    return [*map(Reader, rng.dirichlet([4] * len(kinds)), kinds)]


def _keen(rng: Generator) -> list[Reader]:
    """A few users click on much, and most on little."""
    share = rng.uniform(0.15, 0.35)
    return [Reader(share, _position(2.0)), Reader(1 - share, _position(rng.uniform(0.3, 0.6)))]


BEHAVIOURS: dict[str, Callable[[Generator], list[Reader]]] = {
    "position": lambda rng: [Reader(1, _position())],
    "trust": lambda rng: [Reader(1, _trust(rng))],
    "cascade": lambda rng: [Reader(1, _cascade(rng))],
    "browsing": lambda rng: [Reader(1, _browsing(rng))],
    "choice": lambda rng: [Reader(1, _choice(rng))],
    "mixed": _mixed,
    "satisfaction": lambda rng: [Reader(1, _cascade(rng, by_appeal=True))],
    "contrast": lambda rng: [Reader(1, _contrast(rng))],
    "keen": _keen,
}
