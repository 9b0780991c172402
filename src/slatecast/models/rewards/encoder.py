"""Logged slates, and slates of a batch's candidates, as the reward model reads them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.lists import Lists
from slatecast.models.encoding import Vocabulary
from slatecast.models.features import BEST, PLACE, SLOT, Features
from slatecast.models.rewards.slates import EncodedItems, EncodedSlates

#: Later slots are taken to be alike.
_MOST_SLOTS = 32
#: With no more candidates than this for each item asked for, all are encoded once and shared.
_SHARED = 4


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
        firsts, rows = np.flatnonzero(shown[PLACE].to_numpy() == 0), np.arange(shown.height)
        bests = shown.select(**{name: BEST + name for name in self.item.scales})
        highest = self.item.values(bests if self.item.scales else shown)
        pool = _Pool(self.item, self.item.codes(shown), self.item.values(shown), highest, rows)
        return EncodedSlates(
            self.context.encode(shown[firsts]),
            pool.every,
            np.arange(len(firsts)),
            np.append(firsts, shown.height),
            None,
            self.places(shown[SLOT].to_numpy()),
            len(self.slots),
            self.whole,
        )

    def places(self, slots: Ints) -> Ints:
        return np.searchsorted(self.slots, slots).clip(max=len(self.slots) - 1)


class BatchEncoder:
    """A batch's requests and candidates, ready for each policy to make its own slates of."""

    def __init__(self, encoder: SlateEncoder, features: Features, batch: Batch) -> None:
        assert batch.candidates is not None
        self._encoder, lists = encoder, batch.candidates.lists
        self.context = encoder.context.encode(features.requests(batch))
        self._pool = lists.once(encoder, lambda: _Pool.of(encoder.item, features, lists))

    def slates(self, requests: Ints, candidates: Ints, slots: Ints) -> EncodedSlates:
        """`candidates` and `slots` are by [slate, item in it]."""
        encoder, pool, chosen = self._encoder, self._pool, candidates.ravel()
        is_shared = len(pool.codes) <= _SHARED * len(chosen)
        return EncodedSlates(
            self.context,
            pool.every if is_shared else pool.take(chosen),
            requests,
            np.arange(len(requests) + 1) * candidates.shape[1],
            chosen if is_shared else None,
            encoder.places(slots.ravel()),
            len(encoder.slots),
            encoder.whole,
        )


@dataclass(frozen=True)
class _Pool:
    vocabulary: Vocabulary
    #: By [candidate, categorical column].
    codes: Ints
    #: By [numeric column, candidate], and the highest by [numeric column, list].
    values: Floats
    highest: Floats
    #: Each candidate's list.
    owner: Ints

    @classmethod
    def of(cls, item: Vocabulary, features: Features, lists: Lists) -> "_Pool":
        fields = dict(zip(features.item_columns, features.item, strict=True))
        labels = pl.DataFrame({name: lists.column(fields[name]) for name in item.levels})
        values = np.empty((len(item.scales), len(lists.order)))
        for row, name in zip(values, item.scales, strict=True):
            row[:] = lists.numbers(fields[name])
        highest = np.fmax.reduceat(values, lists.offsets[:-1], axis=1)
        return cls(item, item.codes(labels), values, highest, lists.owner)

    @cached_property
    def every(self) -> EncodedItems:
        return self.take(np.arange(len(self.codes)))

    def take(self, chosen: Ints) -> EncodedItems:
        vocabulary, values = self.vocabulary, self.values.take(chosen, axis=1)
        gaps = values - self.highest.take(self.owner[chosen], axis=1)
        gaps /= np.array([scale["deviation"] for scale in vocabulary.scales.values()])[:, None]
        numbers = vocabulary.standardised(values)
        return EncodedItems(self.codes[chosen], vocabulary.sizes, numbers, gaps)
