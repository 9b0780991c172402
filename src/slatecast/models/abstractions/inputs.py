"""Requests and slates as the arrays that the networks read."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatecast.arrays import Ints
from slatecast.errors import InputError
from slatecast.models.encoding import BLANK, Vocabulary
from slatecast.models.features import PLACE, Features, first_rows, request_numbers

Singles = NDArray[np.float32]

#: The networks read a slate down to this slot.
DEEPEST = 64
#: Ids that get weights of their own, over all slots. Other items are known by their features.
MOST_IDS = 512
MOST_PRODUCTS, MOST_INPUTS = 512, 8_192
_LEVELS = 32
#: Numbers are shrunk so that the networks do not take to them sooner than to the one-hot ids.
_NUMBER_SCALE = 0.3


class Widths(NamedTuple):
    """The inputs are the context, each slot's id, each slot's features, their sums, and the
    products of the context with those sums. Id 0 is any item without one of its own there."""

    context: int
    slots: int
    ids: int
    features: int

    @property
    def has_products(self) -> bool:
        return 0 < self.context * self.features <= MOST_PRODUCTS

    def split(self, inputs: Any) -> tuple[Any, Any, Any]:
        """The context, and the ids and the features by [slate, slot, input]."""
        middle, size = self.context + self.slots * self.ids, len(inputs)
        ids = inputs[:, self.context : middle].reshape(size, self.slots, self.ids)
        features = inputs[:, middle : middle + self.slots * self.features]
        return inputs[:, : self.context], ids, features.reshape(size, self.slots, self.features)


@dataclass(frozen=True)
class InputLayout:
    context: Vocabulary
    features: Vocabulary
    #: For each slot, the items that it shows most.
    ids: list[list[str]]

    @classmethod
    def of(cls, frame: pl.DataFrame, features: Features) -> "InputLayout":
        slots = frame.select(PLACE, "item").filter(pl.col(PLACE) < DEEPEST).partition_by(PLACE)
        most = MOST_IDS // len(slots)
        layout = cls(
            Vocabulary.of(first_rows(frame), features.context_columns, _LEVELS),
            Vocabulary.of(frame, features.item_columns[1:], _LEVELS),
            [Vocabulary.of(slot, ["item"], most).levels["item"] for slot in slots],
        )
        if len(layout.groups) > MOST_INPUTS:
            raise InputError(
                f"lips would have {len(layout.groups):,} inputs, and its limit is {MOST_INPUTS:,}."
                "\nName fewer columns with --features and --context."
            )
        return layout

    @property
    def widths(self) -> Widths:
        context, features = (sum(_widths(each)) for each in (self.context, self.features))
        return Widths(context, len(self.ids), 1 + max(map(len, self.ids)), features)

    @property
    def groups(self) -> Ints:
        """A group for each of the inputs. Training keeps or drops a group as a whole."""
        widths, features = self.widths, _widths(self.features)
        context = [*self.context.sizes, widths.context - sum(self.context.sizes)]
        groups = _numbered(context + [widths.ids] * widths.slots + features * (widths.slots + 1))
        if not widths.has_products:
            return groups
        products = _numbered(context)[:, None] * len(features) + _numbered(features)
        return np.append(groups, groups[-1] + 1 + products)

    def requests(self, frame: pl.DataFrame) -> Singles:
        return _dense(self.context, frame)

    def items(self, frame: pl.DataFrame) -> "Items":
        known = sorted({item for slot in self.ids for item in slot})
        codes = Vocabulary({"item": known}, {}).codes(frame)[:, 0]
        table = np.zeros((len(self.ids), len(known) + BLANK + 1), dtype=np.int32)
        code_of = {item: code for code, item in enumerate(known, start=BLANK + 1)}
        for row, slot in zip(table, self.ids, strict=True):
            row[[code_of[item] for item in slot]] = np.arange(1, len(slot) + 1)
        features = _dense(self.features, frame)
        nothing = np.zeros((1, features.shape[1]), np.float32)
        return Items(self.widths, table, codes, np.vstack([features, nothing]))


@dataclass(frozen=True)
class Items:
    """Some items, encoded once for all the slates that they make."""

    widths: Widths
    #: The id of each code in each slot.
    table: NDArray[np.int32]
    codes: Ints
    #: With a last row of zeros, for no item.
    features: Singles

    def slates(self, context: Singles, items: Ints) -> Singles:
        """Their inputs. `items` are by [slate, slot], with -1 for none."""
        size, (_, depth, choices, _) = len(items), self.widths
        spare = max(depth - items.shape[1], 0)
        items = np.pad(items[:, :depth], ((0, 0), (0, spare)), constant_values=-1)
        ids = np.zeros((size, depth, choices), np.float32)
        own = self.table[np.arange(depth), self.codes[items]]
        np.put_along_axis(ids, own[..., None], items[..., None] >= 0, axis=2)
        features = self.features.take(items, axis=0)
        sums = np.einsum("ijk->ik", features) * depth**-0.5
        products = [np.einsum("ij,ik->ijk", context, sums)] if self.widths.has_products else []
        return np.hstack([a.reshape(size, -1) for a in (context, ids, features, sums, *products)])


def cells(frame: pl.DataFrame) -> Ints:
    """A training frame's rows by [request, slot], with -1 past the end of a slate."""
    places = frame[PLACE].to_numpy()
    owners, read = request_numbers(frame), np.flatnonzero(places < DEEPEST)
    rows = np.full((owners[-1] + 1, places[read].max() + 1), -1)
    rows[owners[read], places[read]] = read
    return rows


def _numbered(sizes: list[int]) -> Ints:
    return np.repeat(np.arange(len(sizes)), sizes)


def _widths(vocabulary: Vocabulary) -> list[int]:
    return vocabulary.sizes + [1 + scale["blanks"] for scale in vocabulary.scales.values()]


def _dense(vocabulary: Vocabulary, frame: pl.DataFrame) -> Singles:
    encoded = vocabulary.encode(frame)
    return replace(encoded, numbers=_NUMBER_SCALE * encoded.numbers).dense().astype(np.float32)
