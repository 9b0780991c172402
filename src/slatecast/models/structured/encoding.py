"""Requests and candidates as codes and standardised numbers."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints
from slatecast.data.lists import Candidates, Lists
from slatecast.models.features import SLOT, Features, Vocabulary
from slatecast.models.structured.slates import Items

#: Rarer values of a categorical context column share one indicator.
_CONTEXT_LEVELS = 24
#: Later slots are taken to be alike.
_MOST_SLOTS = 32


def bests(features: Features, offered: Candidates) -> list[pl.Series]:
    """For each shown item, the highest of its list in each numeric column."""
    # A sample of a batch's requests leaves most of its lists unused.
    offered = offered if offered.lists.shared else offered.unshared()
    lists, named = offered.lists, zip(features.item_columns[1:], features.item[1:], strict=True)
    return [
        pl.Series(f"best:{name}", _highest(lists.numbers(field), lists)[offered.source.ravel()])
        for name, field in named
        if lists.rows[field.key].dtype.is_float()
    ]


def _highest(values: Floats, lists: Lists) -> Floats:
    return np.asarray(np.fmax.reduceat(values, lists.offsets[:-1], axis=-1))


@dataclass(frozen=True)
class Encoder:
    context: Vocabulary
    item: Vocabulary
    slots: Ints

    @classmethod
    def of(cls, features: Features, shown: pl.DataFrame) -> "Encoder":
        return cls(
            Vocabulary.of(shown, features.context_columns, _CONTEXT_LEVELS),
            Vocabulary.of(shown, features.item_columns),
            np.unique(shown[SLOT].to_numpy())[:_MOST_SLOTS],
        )

    def requests(self, frame: pl.DataFrame) -> Floats:
        encoded = self.context.encode(frame)
        hot = (np.eye(size)[c] for size, c in zip(self.context.sizes, encoded.codes.T, strict=True))
        return np.hstack([encoded.numbers, *hot])

    def shown(self, frame: pl.DataFrame) -> Items:
        """`frame` has the items' columns, and their `bests`."""
        values, highest = (
            np.array([frame[mark + name] for name in self.item.scales], np.float64).reshape(
                -1, frame.height
            )
            for mark in ("", "best:")
        )
        rows = np.arange(frame.height)
        return Pool(self.item, self._codes(frame), values, highest, rows).take(rows)

    def offered(self, features: Features, lists: Lists) -> "Pool":
        fields = dict(zip(features.item_columns, features.item, strict=True))
        labels = pl.DataFrame({name: lists.column(fields[name]) for name in self.item.levels})
        values = np.empty((len(self.item.scales), len(lists.order)))
        for row, name in zip(values, self.item.scales, strict=True):
            row[:] = lists.numbers(fields[name])
        return Pool(self.item, self._codes(labels), values, _highest(values, lists), lists.owner)

    def places(self, slots: Ints) -> Ints:
        return np.searchsorted(self.slots, slots).clip(max=len(self.slots) - 1)

    def _codes(self, frame: pl.DataFrame) -> Ints:
        return Vocabulary(self.item.levels, {}).encode(frame).codes


@dataclass(frozen=True)
class Pool:
    """Candidates, ready for each policy to take its own few from."""

    vocabulary: Vocabulary
    #: By [candidate, categorical column].
    codes: Ints
    #: By [numeric column, candidate], and the highest by [numeric column, list].
    values: Floats
    highest: Floats
    #: Each candidate's list.
    owner: Ints

    def take(self, chosen: Ints) -> Items:
        """Numbers are as in `Vocabulary.encode`, with the flags last. A blank never leads."""
        scales = self.vocabulary.scales.values()
        mean, deviation, low, high = (
            np.array([scale[key] for scale in scales])[:, None]
            for key in ("mean", "deviation", "low", "high")
        )
        values = self.values.take(chosen, axis=1)
        gaps, blank = values - self.highest.take(self.owner[chosen], axis=1), np.isnan(values)
        leads = np.empty((len(chosen), len(scales), 2))
        leads[..., 0] = (gaps == 0).T
        gaps /= deviation
        leads[..., 1] = np.fmax(np.exp(gaps, out=gaps), 0, out=gaps).T
        values.clip(low, high, out=values)
        values -= mean
        values /= deviation
        values[blank] = 0
        flags = blank[np.flatnonzero([scale["blanks"] for scale in scales])]
        numbers = np.empty((len(chosen), len(values) + len(flags)))
        np.concatenate([values, flags], out=numbers.T)
        return Items(self.codes[chosen], self.vocabulary.sizes, numbers, leads)
