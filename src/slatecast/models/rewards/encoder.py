"""Logged slates, and slates of a batch's candidates, as the reward model reads them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.models.encoding import Vocabulary
from slatecast.models.features import BEST, PLACE, SLOT, Features
from slatecast.models.rewards.slates import EncodedItems, EncodedSlates

#: Later slots are taken to be alike.
_MOST_SLOTS = 32
#: All candidates are encoded, once for every policy, if there are no more than this for each item
#: that is asked for, or than that in lists that outlive the batch.
_SHARED, _STANDING = 4, 300_000


@dataclass(frozen=True, eq=False)
class SlateEncoder:
    context: Vocabulary
    item: Vocabulary
    slots: Ints
    #: Whether a row is a whole slate, and not an item.
    whole: bool

    @classmethod
    def of(cls, features: Features, shown: pl.DataFrame, whole: bool) -> "SlateEncoder":
        context = Vocabulary.of(shown, features.context_columns)
        slots = np.unique(shown[SLOT].to_numpy())[:_MOST_SLOTS]
        return cls(context, Vocabulary.of(shown, features.item_columns), slots, whole)

    def logged(self, shown: pl.DataFrame) -> EncodedSlates:
        """`shown` is a training frame with `Features.bests`."""
        firsts = np.flatnonzero(shown[PLACE].to_numpy() == 0)
        bests = shown.select(**{name: BEST + name for name in self.item.scales})
        values = self.item.values(shown), self.item.values(bests if self.item.scales else shown)
        return EncodedSlates(
            self.context.encode(shown[firsts]),
            self.items(self.item.codes(shown), *values, None),
            np.arange(len(firsts)),
            np.append(firsts, shown.height),
            None,
            self.places(shown[SLOT].to_numpy()),
            len(self.slots),
            self.whole,
        )

    def items(self, codes: Ints, values: Floats, highest: Floats, of: Ints | None) -> EncodedItems:
        """`values`, and their lists' `highest`, are by [column, item]. A blank never leads."""
        item, gaps = self.item, values - highest
        gaps /= np.array([scale["deviation"] for scale in item.scales.values()])[:, None]
        leads = np.empty((len(gaps), 2, len(codes)))
        leads[:, 0] = gaps == 0
        np.fmax(np.exp(gaps, out=gaps), 0, out=leads[:, 1])
        by_item = np.ascontiguousarray(leads.transpose(2, 0, 1))
        return EncodedItems(codes, item.sizes, item.standardised(values), by_item, of)

    def places(self, slots: Ints) -> Ints:
        return np.searchsorted(self.slots, slots).clip(max=len(self.slots) - 1)


class BatchEncoder:
    """A batch's requests and candidates, ready for each policy to make its own slates of."""

    def __init__(self, encoder: SlateEncoder, features: Features, batch: Batch) -> None:
        assert batch.candidates is not None
        self._encoder, self._lists = encoder, batch.candidates.lists
        self._fields = dict(zip(features.item_columns, features.item, strict=True))
        self.context = encoder.context.encode(features.requests(batch))
        self.places = encoder.places(batch.slots)
        source, requests = batch.candidates.source, np.arange(batch.size)[:, None]
        owners = np.zeros(0 if self._lists.shared else len(self._lists.sizes), np.int64)
        if len(owners):
            owners[source] = requests
        #: Each list's request, unless requests share them.
        self.owners = owners if len(owners) and (owners[source] == requests).all() else None

    def slates(self, requests: Ints, candidates: Ints, places: Ints) -> EncodedSlates:
        """`candidates` and `places` are by [slate, item in it]."""
        encoder, chosen, length = self._encoder, candidates.ravel(), candidates.shape[1]
        most = max(_SHARED * len(chosen), _STANDING * self._lists.shared)
        is_shared = len(self._lists.order) <= most
        return EncodedSlates(
            self.context,
            self._every if is_shared else self._items(chosen, requests.repeat(length)),
            requests,
            np.arange(0, len(chosen) + 1, length),
            chosen if is_shared else None,
            places.ravel(),
            len(encoder.slots),
            encoder.whole,
        )

    @cached_property
    def _every(self) -> EncodedItems:
        lists = self._lists
        requests = None if self.owners is None else self.owners[lists.owner]
        return lists.once(self._encoder, lambda: self._items(np.arange(len(lists.order)), requests))

    def _items(self, chosen: Ints, requests: Ints | None) -> EncodedItems:
        lists, names, (codes, highest) = self._lists, self._encoder.item.scales, self._known
        rows, values = lists.order[chosen], np.empty((len(names), len(chosen)))
        for row, name in zip(values, names, strict=True):
            row[:] = lists.rows[self._fields[name].key].to_numpy().take(rows)
        highest = highest.take(lists.owner[chosen], axis=1)
        return self._encoder.items(codes[chosen], values, highest, requests)

    @cached_property
    def _known(self) -> tuple[Ints, Floats]:
        """Every candidate's codes, and the highest value by [numeric column, list]."""
        lists, item, fields = self._lists, self._encoder.item, self._fields

        def compute() -> tuple[Ints, Floats]:
            labels = pl.DataFrame({name: lists.column(fields[name]) for name in item.levels})
            columns = (lists.numbers(fields[name]) for name in item.scales)
            highest = [np.fmax.reduceat(column, lists.offsets[:-1]) for column in columns]
            return item.codes(labels), np.reshape(highest, (len(highest), len(lists.sizes)))

        return lists.once((self._encoder, "known"), compute)
