"""Ways of exploring around a sorted list: which ranks go in which places. Both count from 0.

The formulas use only operators, and branch only on the place. So they serve one request in plain
Python, which is several times faster than NumPy there, and a batch as arrays by request.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import comb
from typing import Any, NamedTuple, TypeAlias

#: A number, or an array of one for each request.
Each: TypeAlias = Any


class Tie(NamedTuple):
    """The ranks of the items that have a shown item's score, which come in a random order."""

    start: Each
    stop: Each
    #: How many of them the slate has shown above it.
    earlier: Each

    def holds(self, rank: int) -> Each:
        return (self.start <= rank) & (rank < self.stop)


class Perturbation(ABC):
    """`size` is the number of items that may be shown, and `length` that of the slate."""

    @abstractmethod
    def sources(self, place: int, length: int, size: Each) -> list[tuple[Each, Each, Each]]:
        """Ranges that may fill a place: the chance of each, its first rank, and how many it has."""

    @abstractmethod
    def choose(self, coins: Sequence[Each], size: Each) -> Iterator[tuple[Each, Each]]:
        """For each place, the range that fills it with one of its unused ranks.

        `coins` are uniform numbers: one for the slate, and then one for each place.
        """

    @abstractmethod
    def _steps(self, ties: Sequence[Tie], size: Each) -> Iterator[list[Each]]:
        """After each place, the weight of each way in which the ties so far may have come about.

        It goes on from the list that it yielded, which the caller scales to a sum of 1.
        """

    def conditionals(self, ties: Sequence[Tie], size: Each) -> Iterator[Each]:
        """The chance of each shown item, given those above it."""
        for tie, weights in zip(ties, self._steps(ties, size), strict=True):
            total = sum(weights)
            yield total / (tie.stop - tie.start - tie.earlier)
            scale = 1 / (total + (total == 0))
            weights[:] = [weight * scale for weight in weights]


class Unperturbed(Perturbation):
    def sources(self, place: int, length: int, size: Each) -> list[tuple[Each, Each, Each]]:
        return [(1.0, place, 1)]

    def choose(self, coins: Sequence[Each], size: Each) -> Iterator[tuple[Each, Each]]:
        return ((place, 1) for place in range(len(coins) - 1))

    def _steps(self, ties: Sequence[Tie], size: Each) -> Iterator[list[Each]]:
        return ([tie.holds(place)] for place, tie in enumerate(ties))


UNPERTURBED = Unperturbed()


@dataclass(frozen=True)
class Shuffle(Perturbation):
    top: int
    rate: float

    def sources(self, place: int, length: int, size: Each) -> list[tuple[Each, Each, Each]]:
        if place >= self.top:
            return [(1.0, place, 1)]
        return [(1 - self.rate, place, 1), (self.rate, 0, _least(self.top, size))]

    def choose(self, coins: Sequence[Each], size: Each) -> Iterator[tuple[Each, Each]]:
        top = _least(self.top, size) * (coins[0] < self.rate)
        for place in range(len(coins) - 1):
            yield place * (place >= top), 1 + (top - 1) * (place < top)

    def _steps(self, ties: Sequence[Tie], size: Each) -> Iterator[list[Each]]:
        top, weights = _least(self.top, size), [1 - self.rate, self.rate]
        for place, tie in enumerate(ties):
            kept = shuffled = tie.holds(place)
            if place < self.top:
                left = _least(tie.stop, top) - tie.start - tie.earlier
                shuffled = left * (left > 0) / (top - place)
            yield (weights := [weights[0] * kept, weights[1] * shuffled])


@dataclass(frozen=True)
class Swap(Perturbation):
    rate: float

    def sources(self, place: int, length: int, size: Each) -> list[tuple[Each, Each, Each]]:
        above, below = (self.rate / 2 * exists for exists in (place > 0, place + 1 < size))
        return [(above, place - 1, 1), (1 - above - below, place, 1), (below, place + 1, 1)]

    def choose(self, coins: Sequence[Each], size: Each) -> Iterator[tuple[Each, Each]]:
        from_second, raised = coins[0] < 0.5, 0
        for place, coin in enumerate(coins[1:]):
            lowered = raised
            raised = (from_second == place % 2) & (coin < self.rate) & (place + 1 < size)
            yield place + raised - lowered, 1

    def _steps(self, ties: Sequence[Tie], size: Each) -> Iterator[list[Each]]:
        # Kept and swapped: under the pairing that next ends a pair, and under the other.
        weights: list[Each] = [0.5, 0.0, 0.5, 0.0]
        for place, tie in enumerate(ties):
            here, rate = tie.holds(place), self.rate * (place + 1 < size)
            ending, starting = weights[:2], weights[2] + weights[3]
            weights = [starting * (1 - rate) * here, starting * rate * tie.holds(place + 1)]
            weights += [ending[0] * here, ending[1] * tie.holds(place - 1)]
            yield weights


@dataclass(frozen=True)
class Explore(Perturbation):
    """The places draw from the spare items in turn. Once none is left, they keep their own."""

    places: tuple[int, ...]
    rate: float

    def sources(self, place: int, length: int, size: Each) -> list[tuple[Each, Each, Each]]:
        if place not in self.places:
            return [(1.0, place, 1)]
        rate, above, spare = self.rate, self.places.index(place), size - length
        chance = rate * sum(
            comb(above, taken) * rate**taken * (1 - rate) ** (above - taken) * (taken < spare)
            for taken in range(above + 1)
        )
        return [(1 - chance, place, 1), (chance, length, spare)]

    def choose(self, coins: Sequence[Each], size: Each) -> Iterator[tuple[Each, Each]]:
        length, taken = len(coins) - 1, 0
        for place, coin in enumerate(coins[1:]):
            draws = (place in self.places) & (coin < self.rate) & (taken < size - length)
            taken = taken + draws
            yield place + (length - place) * draws, 1 + (size - length - 1) * draws

    def _steps(self, ties: Sequence[Tie], size: Each) -> Iterator[list[Each]]:
        # By the number of spare items taken. A tie across the slate's end leaves that in doubt.
        length, weights, surely = len(ties), [1.0], 0
        for place, tie in enumerate(ties):
            here, is_spare = tie.holds(place), tie.start >= length
            if place not in self.places:
                yield (weights := [weight * here for weight in weights])
                continue
            spare = _least(tie.stop, size) - length
            following: list[Each] = [0.0]
            for taken, weight in enumerate(weights):
                left = size - length - taken
                rate = self.rate * (left > 0)
                tied = spare - (taken - surely) * (tie.start < length)
                tied = tied - (tie.start - length + tie.earlier) * is_spare
                following[-1] = following[-1] + weight * (1 - rate) * here
                following.append(weight * rate * tied * (tied > 0) / (left + (left == 0)))
            surely = surely + is_spare
            yield (weights := following)


def _least(first: Each, second: Each) -> Each:
    return first + (second - first) * (second < first)
