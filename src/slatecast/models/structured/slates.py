"""Slates as matrices: a feature of the items, read at some place in the slate."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import polars as pl
from scipy import sparse

from slatecast.arrays import Floats, Ints
from slatecast.data.lists import Lists
from slatecast.models.features import SLOT, Features, Vocabulary

Sparse: TypeAlias = "sparse.csr_array[np.float64]"
Matrix: TypeAlias = "Floats | Sparse"

#: Rarer values of a categorical context column share one indicator.
_CONTEXT_LEVELS = 24
#: Later slots are taken to be alike.
_MOST_SLOTS = 32
#: How many of the items above can affect an item's reward.
_REACH = 8


class Kind(Enum):
    ONE = auto()
    CONTEXT = auto()
    SLOT = auto()
    #: A categorical column of the items. The first is the id.
    CODE = auto()
    NUMBERS = auto()
    #: For each numeric column: whether an item leads its list, and how nearly.
    LEADS = auto()


class Part(NamedTuple):
    kind: Kind
    #: What an item in each slot counts for.
    gains: tuple[float, ...] = ()
    #: Which of the kind's columns, if not all.
    column: int | None = None
    #: Whether it is read from the items above a row's own.
    above: bool = False


class Gaps:
    """How far candidates' numbers are below the best of their lists."""

    def __init__(self, features: Features, lists: Lists) -> None:
        named = zip(features.item_columns[1:], features.item[1:], strict=True)
        self._lists = lists
        self._best = {
            name: np.fmax.reduceat(lists.numbers(source), lists.offsets[:-1])
            for name, source in named
            if lists.rows[source.key].dtype.is_float()
        }

    def beside(self, frame: pl.DataFrame, chosen: Ints) -> pl.DataFrame:
        """`frame` has the item columns of the `chosen` candidates."""
        owners = self._lists.owner[chosen]
        return frame.with_columns(
            pl.Series(f"gap:{name}", best[owners] - frame[name].to_numpy())
            for name, best in self._best.items()
        )


@dataclass(frozen=True)
class Items:
    codes: Ints
    sizes: list[int]
    numbers: Floats
    #: By [item, numeric column, 2].
    leads: Floats

    def matrix(self, kind: Kind, column: int | None) -> Matrix:
        if kind is Kind.CODE:
            assert column is not None
            size = len(self.codes)
            entries = np.ones(size), self.codes[:, column], np.arange(size + 1)
            return sparse.csr_array(entries, (size, self.sizes[column]))
        if kind is Kind.NUMBERS:
            return self.numbers
        return self.leads.reshape(len(self.leads), -1) if column is None else self.leads[:, column]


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

    def items(self, frame: pl.DataFrame) -> Items:
        """`frame` has the items' columns, and their `Gaps`."""
        encoded, leads = self.item.encode(frame), np.empty((len(self.item.scales), 2, frame.height))
        for lead, (name, scale) in zip(leads, self.item.scales.items(), strict=True):
            gap = frame[f"gap:{name}"].to_numpy()
            lead[0], lead[1] = gap == 0, np.fmax(np.exp(gap / -scale["deviation"]), 0)
        by_item = np.ascontiguousarray(leads.transpose(2, 0, 1))
        return Items(encoded.codes, self.item.sizes, np.ascontiguousarray(encoded.numbers), by_item)

    def places(self, slots: Ints) -> Ints:
        return np.searchsorted(self.slots, slots).clip(max=len(self.slots) - 1)


@dataclass(frozen=True)
class Slates:
    """Cells are the slates' items, one after another. A row is a whole slate, or else a cell."""

    #: By [request, column].
    context: Floats
    items: Items
    #: Each slate's request, and where its cells start. The last start is the end.
    requests: Ints
    starts: Ints
    #: Each cell's item, and its slot among `slots`.
    shown: Ints
    places: Ints
    slots: int
    whole: bool
    _matrices: dict[Part, Matrix] = field(default_factory=dict, init=False)

    @cached_property
    def owners(self) -> Ints:
        """Each row's request."""
        return self.requests if self.whole else self.requests.repeat(np.diff(self.starts))

    def matrix(self, part: Part) -> Matrix:
        """By [row, column]."""
        if part not in self._matrices:
            self._matrices[part] = self._matrix(part)
        return self._matrices[part]

    def _matrix(self, part: Part) -> Matrix:
        if part.kind is Kind.ONE:
            return np.ones((len(self.owners), 1))
        if part.kind is Kind.CONTEXT:
            return self.context[self.owners]
        if part.kind is Kind.SLOT:
            return self._reader(part, self.places, self.slots)
        reader = self._reader(part, self.shown, len(self.items.codes))
        return cast(Matrix, reader @ self.items.matrix(part.kind, part.column))

    def _reader(self, part: Part, columns: Ints, width: int) -> Sparse:
        """Adds up the cells that each row reads, in the column that each names."""
        cells = np.arange(len(columns))
        if part.above:
            counts = np.minimum(cells - self.starts[:-1].repeat(np.diff(self.starts)), _REACH)
            offsets = np.append(0, counts.cumsum())
            cells = np.arange(offsets[-1]) + (cells - offsets[1:]).repeat(counts)
            gains = np.ones(len(cells))
        else:
            gains = np.array(part.gains)[self.places]
            offsets = np.append(0, (gains != 0).cumsum())
            offsets, cells = offsets[self.starts] if self.whole else offsets, np.flatnonzero(gains)
            gains = gains[cells]
        return sparse.csr_array((gains, columns[cells], offsets), (len(self.owners), width))
