"""The two bases of a score, which is item · W · context."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl
from scipy import sparse

from slatecast.arrays import Floats, Ints, Mask
from slatecast.errors import InputError
from slatecast.models.encoding import Encoded, Vocabulary
from slatecast.models.features import SLOT, Features

#: An item in one slot, where several slots offer it.
PLACED = "placed item"
_CONTEXT_LEVELS, _ITEM_LEVELS, _MOST_PAIRED = 64, 20_000, 10
_PLAIN_LEVELS = 64
_MOST_CONTEXT, _MOST_PARAMETERS = 1_000, 20_000_000


@dataclass(frozen=True)
class Side:
    """Columns as a constant, numbers with their bends and products, and indicators of levels."""

    vocabulary: Vocabulary
    #: A number's bend is its magnitude, less the line (intercept, slope) that fits that best.
    lines: list[list[float]]
    #: The pairs of numbers whose products are terms too.
    pairs: list[list[int]]

    @classmethod
    def of(
        cls, frame: pl.DataFrame, columns: list[str], most_levels: int, most_paired: int = 0
    ) -> "Side":
        vocabulary = Vocabulary.of(frame, columns, most_levels)
        lines = [
            np.linalg.lstsq(np.column_stack([np.ones_like(z), z]), np.abs(z))[0].tolist()
            for z in vocabulary.encode(frame).numbers.T
        ]
        paired = range(len(lines) if len(lines) <= most_paired else 0)
        return cls(vocabulary, lines, [list(pair) for pair in combinations(paired, 2)])

    @cached_property
    def groups(self) -> Ints:
        """For each term of the basis, the group with which it shares a prior."""
        sizes = [1, len(self.lines), len(self.lines), len(self.pairs), *self.vocabulary.sizes]
        return np.repeat(np.arange(len(sizes)), sizes)

    def encode(self, frame: pl.DataFrame) -> Encoded:
        """The values of the leading terms, and which of the later ones are 1."""
        if PLACED in self.vocabulary.levels:
            frame = _placed(frame)
        x, (intercepts, slopes) = self.vocabulary.encode(frame), np.reshape(self.lines, (-1, 2)).T
        bends = np.abs(x.numbers) - intercepts - slopes * x.numbers
        products = (x.numbers[:, a] * x.numbers[:, b] for a, b in self.pairs)
        numbers = np.column_stack([np.ones(len(x)), x.numbers, bends, *products])
        starts = np.cumsum([numbers.shape[1], *self.vocabulary.sizes])[:-1]
        return Encoded(x.codes + starts, x.sizes, numbers)

    def plain(self, frame: pl.DataFrame) -> Floats:
        """The numbers, and indicators of the commonest levels. A slot's own effect is left out."""
        frame = _placed(frame) if PLACED in self.vocabulary.levels else frame
        x = self.vocabulary.encode(frame.with_columns(pl.lit(None).alias(SLOT)))
        return x.dense(_PLAIN_LEVELS).astype(np.float32)

    def matrix(self, frame: pl.DataFrame) -> "sparse.csr_array[np.float32]":
        x = self.encode(frame)
        terms = np.hstack([np.indices(x.numbers.shape)[1], x.codes])
        values = np.hstack([x.numbers, np.ones(x.codes.shape)], dtype=np.float32)
        offsets = np.arange(len(x) + 1) * terms.shape[1]
        return sparse.csr_array(
            (values.ravel(), terms.ravel(), offsets), (len(x), len(self.groups))
        )


@dataclass(frozen=True)
class Basis:
    item: Side
    context: Side
    #: The mean of each context term but the constant, so that an item's own effect is its mean.
    centre: list[float]

    @classmethod
    def of(
        cls,
        features: Features,
        shown: pl.DataFrame,
        requests: pl.DataFrame,
        ranking: bool,
    ) -> "Basis":
        """It never sees a reward, so all folds can share it."""
        columns = [SLOT, *features.item_columns]
        if not ranking and shown.n_unique([SLOT, "item"]) > shown.n_unique("item"):
            shown, columns = _placed(shown), [*columns, PLACED]
        # With a context, each product of an item's numbers would take a row of parameters.
        item = Side.of(shown, columns, _ITEM_LEVELS, 0 if features.context else _MOST_PAIRED)
        context = Side.of(requests, features.context_columns, _CONTEXT_LEVELS, _MOST_PAIRED)
        height, width = len(item.groups), len(context.groups)
        if width > _MOST_CONTEXT or height * width > _MOST_PARAMETERS:
            raise InputError(
                f"The model would have {width:,} context terms and {height * width:,} parameters. "
                f"The limits are {_MOST_CONTEXT:,} and {_MOST_PARAMETERS:,}.\n"
                "Name fewer columns with --context or --features."
            )
        means: Floats = context.matrix(requests).astype(np.float64).mean(axis=0)
        return cls(item, context, [0.0, *means[1:].tolist()])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.item.groups), len(self.context.groups)

    @cached_property
    def telling(self) -> Mask:
        """The item terms that tell a list's items apart: all but the constant and the slot."""
        return ~np.isin(self.item.groups, (0, 4))

    def plain(self, frame: pl.DataFrame) -> Floats:
        """What trees and users' models see."""
        return np.hstack([self.item.plain(frame), self.context.plain(frame)])

    def contexts(self, frame: pl.DataFrame) -> Floats:
        dense = self.context.matrix(frame).toarray()
        return np.asarray(dense - np.array(self.centre, np.float32))


def distinct_rows(frame: pl.DataFrame) -> tuple[pl.DataFrame, Ints]:
    """A frame's distinct rows, and which of them each row is."""
    unique = frame.unique(maintain_order=True)
    numbered = unique.with_row_index("row")
    rows = frame.join(numbered, frame.columns, "left", nulls_equal=True, maintain_order="left")
    return unique, rows["row"].to_numpy().astype(np.int64)


def _placed(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.concat_str(SLOT, "item", separator=" ").alias(PLACED))
