"""Pages of shelves × cards. A slot is numbered shelf × `CARDS` + card, the same in every log."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slatecast.arrays import Ints
from slatecast.data.fields import CARDS


@dataclass(frozen=True)
class Grid:
    """The smallest that holds all of a log's pages."""

    #: Each is 0 or 1.
    first_shelf: int
    first_card: int
    #: The most cards on a shelf.
    width: int

    @classmethod
    def of(cls, slots: Sequence[int]) -> "Grid":
        shelves, cards = np.divmod(slots, CARDS)
        first_shelf, first_card = (min(int(each.min()), 1) for each in (shelves, cards))
        return cls(first_shelf, first_card, int(cards.max()) - first_card + 1)

    def places(self, slots: Ints) -> Ints:
        """From 0, as if every shelf were full. Negative for a slot outside the grid."""
        shelves, cards = slots // CARDS - self.first_shelf, slots % CARDS - self.first_card
        return np.where((cards >= 0) & (cards < self.width), shelves * self.width + cards, -1)

    def cell(self, place: int) -> tuple[int, int]:
        """Its shelf and its card, as the log numbers them."""
        return self.first_shelf + place // self.width, self.first_card + place % self.width

    def turns(self, slots: Ints) -> Ints:
        """The order in which each page is filled, from 0. A card that a shelf skips has a turn."""
        shelves, cards = np.divmod(slots, CARDS)
        is_first = np.diff(shelves, axis=1, prepend=-1) > 0
        steps = np.where(is_first, cards - self.first_card + 1, np.diff(cards, axis=1, prepend=0))
        return np.asarray(steps.cumsum(axis=1) - 1)
