"""The rows that a regressor sees: one for each shown item, or one for each slate."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast.arrays import Ints
from slatecast.models.features import SLOT, UNSEEN, Encoded, Features, Vocabulary

#: Slots past these count only through the sums of their items' numeric features.
_MOST_SLOTS = 50


@dataclass(frozen=True)
class Design:
    context: Vocabulary
    item: Vocabulary
    #: The slots in the sample, in order.
    slots: Ints
    #: Whether a row is a whole slate.
    whole: bool

    @classmethod
    def of(cls, features: Features, shown: pl.DataFrame, whole: bool) -> "Design":
        slots = np.unique(shown[SLOT].to_numpy())
        return cls(
            Vocabulary.of(shown, features.context_columns),
            Vocabulary.of(shown, features.item_columns),
            slots[:_MOST_SLOTS] if whole else slots,
            whole,
        )

    @property
    def pools(self) -> list[range]:
        """Sets of categorical columns that hold one feature in different slots."""
        first, width = len(self.context.levels), len(self.item.levels)
        last = first + width * len(self.slots)
        return [range(first + column, last, width) for column in range(width) if self.whole]

    def rows(self, context: Encoded, items: Encoded, slots: Ints) -> Encoded:
        """`slots` is by [row, item in it]. `items` follows it, row after row."""
        size, length = slots.shape
        places = np.searchsorted(self.slots, slots)
        if not self.whole:
            return Encoded.beside(context, items, Encoded(places, places / len(self.slots)))
        rows, columns = np.nonzero(np.isin(slots, self.slots))
        kept, cells = items[rows * length + columns], (rows, places[rows, columns])
        codes = np.full((size, len(self.slots), items.codes.shape[1]), UNSEEN)
        numbers = np.zeros((size, len(self.slots), items.numbers.shape[1]))
        codes[cells], numbers[cells] = kept.codes, kept.numbers
        sums = items.numbers.reshape(size, length, -1).sum(axis=1) / np.sqrt(len(self.slots))
        filled = np.full((size, 1), length / len(self.slots))
        slate = Encoded(
            codes.reshape(size, -1), np.hstack([numbers.reshape(size, -1), sums, filled])
        )
        return Encoded.beside(context, slate)
