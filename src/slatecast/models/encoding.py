"""The encoder: a frame's columns as codes and standardised numbers, and those as matrices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias, TypedDict

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys

if TYPE_CHECKING:
    from scipy import sparse

Sparse: TypeAlias = "sparse.csr_array[np.float64]"
Matrix: TypeAlias = "Floats | Sparse"

#: Codes for a value outside the vocabulary, and for a blank. The known values follow.
UNSEEN, BLANK = 0, 1
MOST_LEVELS = 100_000
#: The commonest codes of a context column, which can act together with any feature.
COMMON_CODES = 26


def commonest(values: pl.Series, most: int) -> list[str]:
    """As text. Ties go by the text, so that the order of the rows does not matter."""
    counts = values.drop_nulls().cast(pl.String).alias("level").value_counts()
    return counts.sort("count", "level", descending=[True, False])["level"].head(most).to_list()


def places_among(values: pl.Series, levels: list[str]) -> pl.Series:
    """Null for a value that is not among them."""
    return values.cast(pl.String).cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int64)


def indicators(codes: Ints, size: int) -> Sparse:
    """A row for each code, with a 1 in its column. A negative code gives an empty row."""
    from scipy import sparse

    known = codes >= 0
    starts = np.cumulative_sum(known, dtype=np.int32, include_initial=True)
    entries = np.ones(known.sum()), codes[known].astype(np.int32), starts
    return sparse.csr_array(entries, (len(codes), size))


@dataclass(frozen=True)
class Encoded:
    #: By [row, categorical column], and how many codes each such column has.
    codes: Ints
    sizes: list[int]
    #: By [row, numeric column]: standardised, and never blank.
    numbers: Floats

    def __len__(self) -> int:
        return len(self.codes)

    def blocks(self) -> list[Matrix]:
        """The numbers, and then each categorical column's indicators: for a `FeatureMatrix`."""
        return [self.numbers, *map(indicators, self.codes.T, self.sizes)]

    def dense(self, most_codes: int = MOST_LEVELS) -> Floats:
        """The indicators and then the numbers. Codes from `most_codes` on count as unseen."""
        codes = np.where(self.codes < most_codes, self.codes, UNSEEN)
        hot = (codes[:, [i]] == np.arange(min(n, most_codes)) for i, n in enumerate(self.sizes))
        return np.hstack([*hot, self.numbers])

    @cached_property
    def common(self) -> Floats:
        return self.dense(COMMON_CODES)


class NumberScale(TypedDict):
    mean: float
    deviation: float
    low: float
    high: float
    blanks: bool


@dataclass(frozen=True)
class Vocabulary:
    """How to encode some columns. Saved models and abstractions hold it as JSON."""

    #: Each categorical column's values as text, the most frequent first.
    levels: dict[str, list[str]]
    scales: dict[str, NumberScale]

    @classmethod
    def of(
        cls, frame: pl.DataFrame, columns: Sequence[str], most_levels: int = MOST_LEVELS
    ) -> "Vocabulary":
        """Columns of floats are numeric. All others are categorical, ids and slots among them."""
        numeric = [name for name in columns if frame[name].dtype.is_float()]
        return cls(
            {name: commonest(frame[name], most_levels) for name in columns if name not in numeric},
            {name: _scale(frame[name].to_numpy()) for name in numeric},
        )

    @property
    def sizes(self) -> list[int]:
        """How many codes each categorical column has."""
        return [len(levels) + BLANK + 1 for levels in self.levels.values()]

    def encode(self, frame: pl.DataFrame) -> Encoded:
        return Encoded(self.codes(frame), self.sizes, self.standardised(self.values(frame)))

    def codes(self, frame: pl.DataFrame) -> Ints:
        codes = np.empty((frame.height, len(self.levels)), dtype=np.int64)
        for column, (name, levels) in enumerate(self.levels.items()):
            values = frame[name]
            known = (places_among(values, levels) + BLANK + 1).fill_null(UNSEEN).to_numpy()
            codes[:, column] = np.where(values.is_null().to_numpy(), BLANK, known)
        return codes

    def values(self, frame: pl.DataFrame) -> Floats:
        """The numeric columns as they are, by [column, row]."""
        columns = [frame[name].cast(pl.Float64).to_numpy() for name in self.scales]
        return np.array(columns).reshape(len(columns), frame.height)

    def standardised(self, values: Floats) -> Floats:
        """By [row, column], held to the range that was seen. A blank is the mean, with a flag."""
        numbers = []
        for row, scale in zip(values, self.scales.values(), strict=True):
            held = (row.clip(scale["low"], scale["high"]) - scale["mean"]) / scale["deviation"]
            held[blank := np.isnan(held)] = 0
            numbers += [held, blank] if scale["blanks"] else [held]
        return np.array(numbers, np.float64).reshape(len(numbers), values.shape[1]).T.copy()


def _scale(values: Floats) -> NumberScale:
    known = values[~np.isnan(values)]
    blanks = len(known) < len(values)
    known = known if len(known) else np.zeros(1)
    deviation = float(known.std()) if np.ptp(known) and known.std() else 1.0
    low, high = float(known.min()), float(known.max())
    return NumberScale(
        mean=float(known.mean()), deviation=deviation, low=low, high=high, blanks=blanks
    )


@dataclass(frozen=True)
class KeyIndex:
    """Numbers hashed keys, such as a query with an item, where there are too many to keep as text.

    `data.keys.content_hash` makes the keys from any columns.
    """

    known: Keys

    @classmethod
    def of(cls, keys: Keys) -> "KeyIndex":
        return cls(np.unique(keys))

    def codes(self, keys: Keys) -> Ints:
        """-1 for a key that was not seen."""
        places = np.searchsorted(self.known, keys).clip(max=len(self.known) - 1)
        return np.where(self.known[places] == keys, places, -1)

    def indicators(self, keys: Keys) -> Sparse:
        return indicators(self.codes(keys), len(self.known))
