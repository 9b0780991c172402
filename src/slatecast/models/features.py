"""What models see of a log: a training frame, and its columns as codes and numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.batch import Batch
from slatecast.data.fields import Field, Kind
from slatecast.data.inputs import Inputs
from slatecast.data.lists import Lists
from slatecast.data.roles import Level, Metric, require

#: Columns of a training frame: the request's hash, its user's, the slot as the log numbers it,
#: and the row's place among its request's rows, from 0.
KEY, CLUSTER, SLOT, PLACE = "key", "cluster", "slot", "place"
_REQUEST = "request"
#: Sorts rows whatever the log's order. Text ids can share a hash, so the id breaks ties.
ORDER = KEY, _REQUEST, PLACE
#: Codes for a value outside the vocabulary, and for a blank. The known values follow.
UNSEEN, BLANK = 0, 1
MOST_LEVELS = 100_000


@dataclass(frozen=True)
class Features:
    """The fields that describe a request and an item."""

    context: tuple[Field, ...]
    #: The id, and then the features in the candidates table, if there is one.
    item: tuple[Field, ...]

    @classmethod
    def of(cls, inputs: Inputs) -> "Features":
        """Call this before `inputs.open`, so that these fields are read."""
        if inputs.candidates:
            return cls(tuple(inputs.context), (inputs.candidates.item, *inputs.features))
        item = require(inputs.table, "item", inputs.roles.item)
        return cls(tuple(inputs.context), (inputs.logged(item.text, Kind.ID, "--item"),))

    @property
    def context_columns(self) -> list[str]:
        return [f"context:{field.columns[0]}" for field in self.context]

    @property
    def item_columns(self) -> list[str]:
        return ["item", *(f"item:{field.columns[0]}" for field in self.item[1:])]

    def requests(self, batch: Batch) -> pl.DataFrame:
        """Each request's hashes and context."""
        context = zip(self.context_columns, map(batch.per_request, self.context), strict=True)
        return pl.DataFrame({KEY: batch.keys, CLUSTER: batch.clusters, **dict(context)})

    def candidates(self, lists: Lists, chosen: Ints | None = None) -> pl.DataFrame:
        """The item columns of the chosen candidates, or of all."""
        rows = lists.order if chosen is None else lists.order[chosen]
        columns = zip(self.item_columns, self.item, strict=True)
        return pl.DataFrame({name: lists.rows[field.key].gather(rows) for name, field in columns})

    def frame(self, batch: Batch) -> pl.DataFrame:
        """A row for each shown item, request after request. Add columns to it as needed."""
        offered, request = batch.candidates, batch.roles.request
        items = (
            self.candidates(offered.lists, offered.shown.ravel())
            if offered
            else batch.cells(self.item[0]).to_frame("item")
        )
        owners, places = np.divmod(np.arange(batch.index.size), batch.length)
        return self.requests(batch)[owners].with_columns(
            *items,
            pl.Series(SLOT, batch.slots.ravel()),
            pl.Series(PLACE, places),
            (batch.cells(request) if request else pl.lit(0)).alias(_REQUEST),
        )


def row_rewards(batch: Batch, metric: Metric) -> Floats:
    """For the rows of `Features.frame`: each item's own reward if they add up, else its slate's."""
    if metric.level is Level.SUM:
        return batch.numbers(metric.field).ravel()
    return batch.reward(metric).repeat(batch.length)


def training_frame(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Frames as one, in an order that depends on neither the log's nor the batches'.

    A request's rows are adjacent, and start where `PLACE` is 0.
    """
    return pl.concat(frames).sort(ORDER).drop(_REQUEST)


def first_rows(frame: pl.DataFrame) -> pl.DataFrame:
    """One row for each request."""
    return frame.filter(pl.col(PLACE) == 0)


def request_numbers(frame: pl.DataFrame) -> Ints:
    """For each row of a training frame, the place of its request among the `first_rows`."""
    return np.asarray(np.cumsum(frame[PLACE].to_numpy() == 0) - 1)


def user_folds(clusters: Keys, folds: int) -> Ints:
    return (clusters % np.uint64(folds)).astype(np.int64)


def commonest(values: pl.Series, most: int) -> list[str]:
    """As text. Ties go by the text, so that the order of the rows does not matter."""
    counts = values.drop_nulls().cast(pl.String).alias("level").value_counts()
    return counts.sort("count", "level", descending=[True, False])["level"].head(most).to_list()


def places_among(values: pl.Series, levels: list[str]) -> pl.Series:
    """Null for a value that is not among them."""
    return values.cast(pl.String).cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int64)


@dataclass(frozen=True)
class Encoded:
    #: By [row, categorical column].
    codes: Ints
    #: By [row, numeric column]: standardised, and never blank.
    numbers: Floats

    def __getitem__(self, rows: Ints | Mask | slice) -> "Encoded":
        return Encoded(self.codes[rows], self.numbers[rows])

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def beside(cls, *parts: "Encoded") -> "Encoded":
        return cls(np.hstack([p.codes for p in parts]), np.hstack([p.numbers for p in parts]))


@dataclass(frozen=True)
class Vocabulary:
    """How to encode some columns. Plain data: `Vocabulary(**asdict(v))` survives JSON."""

    #: Each categorical column's values as text, the most frequent first.
    levels: dict[str, list[str]]
    #: Each numeric column's `mean`, `deviation`, `low`, `high`, and whether it has `blanks`.
    scales: dict[str, dict[str, Any]]

    @classmethod
    def of(
        cls, frame: pl.DataFrame, columns: Sequence[str], most_levels: int = MOST_LEVELS
    ) -> "Vocabulary":
        """Columns of floats are numeric. All others are categorical, ids and slots among them."""
        levels, scales = {}, {}
        for name in columns:
            if not frame[name].dtype.is_float():
                levels[name] = commonest(frame[name], most_levels)
                continue
            values = frame[name].to_numpy()
            known = values[~np.isnan(values)]
            blanks = len(known) < len(values)
            known = known if len(known) else np.zeros(1)
            scales[name] = {
                "mean": float(known.mean()),
                "deviation": float(known.std()) if np.ptp(known) and known.std() else 1.0,
                "low": float(known.min()),
                "high": float(known.max()),
                "blanks": blanks,
            }
        return cls(levels, scales)

    @property
    def sizes(self) -> list[int]:
        """How many codes each categorical column has."""
        return [len(levels) + BLANK + 1 for levels in self.levels.values()]

    def encode(self, frame: pl.DataFrame) -> Encoded:
        """Numbers are held to the range that was seen. A blank one is the mean, with a flag."""
        codes = np.empty((frame.height, len(self.levels)), dtype=np.int64)
        for column, (name, levels) in enumerate(self.levels.items()):
            values = frame[name]
            known = (places_among(values, levels) + BLANK + 1).fill_null(UNSEEN).to_numpy()
            codes[:, column] = np.where(values.is_null().to_numpy(), BLANK, known)
        numbers = [np.empty((frame.height, 0))]
        for name, scale in self.scales.items():
            held = frame[name].cast(pl.Float64).to_numpy().clip(scale["low"], scale["high"])
            numbers.append(np.nan_to_num((held - scale["mean"]) / scale["deviation"]))
            numbers += [np.isnan(held).astype(np.float64)] if scale["blanks"] else []
        return Encoded(codes, np.column_stack(numbers))
