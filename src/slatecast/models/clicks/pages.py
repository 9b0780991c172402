"""Slates as the click model reads them, and what it remembers of the clicks above an item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slatecast.arrays import Floats, Ints, Mask
from slatecast.data.grouping.runs import offsets_of, spans

#: State 0 is before any click. States 1 to 3 are one, two, and three or more slots after the
#: first click, and 4 to 6 the same after a later one.
STATES = 7
#: The next state, by [click, state].
NEXT = np.array([[0, 2, 3, 3, 5, 6, 6], [1, 4, 4, 4, 4, 4, 4]])


@dataclass(frozen=True)
class Pages:
    """Slates end to end. Each array has a value for each item."""

    #: Where each slate starts, and where the last ends.
    offsets: Ints
    #: Its row in the design of appeal.
    unit: Ints
    place: Ints
    #: The log of the attention that the user gave, or 0.
    known: Floats
    #: As `Periods` numbers them. 0 stands for the whole log.
    period: Ints | int = 0

    @classmethod
    def of(cls, unit: Ints, place: Ints, known: Floats) -> "Pages":
        """From arrays by [page, slot]."""
        offsets = np.arange(len(unit) + 1) * unit.shape[1]
        return cls(offsets, unit.ravel(), place.ravel(), known.ravel())

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    def take(self, pages: Ints, periods: Ints | None = None) -> "Pages":
        items = spans(self.offsets[pages], sizes := self.sizes[pages])
        period = periods.repeat(sizes) if periods is not None and periods.any() else 0
        return Pages(
            offsets_of(sizes), self.unit[items], self.place[items], self.known[items], period
        )

    def around(self, values: Floats) -> tuple[Floats, Floats]:
        """The sums of the values above each item, and below it."""
        sums = np.cumulative_sum(values, include_initial=True)
        starts, ends = (sums[at].repeat(self.sizes) for at in (self.offsets[:-1], self.offsets[1:]))
        return sums[:-1] - starts, ends - sums[1:]


def states(clicks: Mask, offsets: Ints) -> Ints:
    """The state at each item of slates that lie end to end."""
    state, moves = np.zeros(len(clicks), np.int8), NEXT.ravel().astype(np.int8)
    at, ends = offsets[:-1], offsets[1:]
    while (goes_on := at + 1 < ends).any():
        at, ends = at[goes_on] + 1, ends[goes_on]
        state[at] = moves[clicks[at - 1] * np.int8(STATES) + state[at - 1]]
    return np.asarray(state)
