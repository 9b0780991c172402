"""What models see of a log: a frame with a row for each shown item."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.fields import Field, Kind
from slatecast.data.grouping.runs import taken
from slatecast.data.inputs import Inputs
from slatecast.data.lists import Lists
from slatecast.data.roles import Level, Metric, require

#: Columns of a training frame: the request's hash, its user's, the slot as the log numbers it,
#: and the row's place among its request's rows, from 0.
KEY, CLUSTER, SLOT, PLACE = "key", "cluster", "slot", "place"
REWARD, _REQUEST = "reward", "request"
#: Starts the names of `Features.bests`.
BEST = "best:"
#: Sorts rows whatever the log's order. Text ids can share a hash, so the id breaks ties.
ORDER = KEY, _REQUEST, PLACE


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
            return cls(
                tuple(inputs.read_context()), (inputs.candidates.item, *inputs.read_features())
            )
        item = require(inputs.table, "item", inputs.roles.item)
        return cls(tuple(inputs.read_context()), (inputs.logged(item.text, Kind.ID, "--item"),))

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
        return pl.DataFrame({name: taken(lists.rows[field.key], rows) for name, field in columns})

    def bests(self, batch: Batch) -> list[pl.Series]:
        """For the rows of `frame`, the highest of the item's list in each numeric column."""
        assert batch.candidates is not None
        # A sample of a batch's requests leaves most of its lists unused.
        offered = batch.candidates if batch.candidates.lists.shared else batch.candidates.unshared()
        lists, source = offered.lists, offered.source.ravel()
        return [
            pl.Series(BEST + name, np.fmax.reduceat(lists.numbers(of), lists.offsets[:-1])[source])
            for name, of in zip(self.item_columns[1:], self.item[1:], strict=True)
            if lists.rows[of.key].dtype.is_float()
        ]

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


def first_requests(frame: pl.DataFrame, most: int) -> pl.DataFrame:
    """Of a training frame, whose order is random."""
    return frame.filter(request_numbers(frame) < most)


def packed(rows: pl.DataFrame, sizes: Ints) -> pl.Series:
    """Runs of rows as lists, so that they can ride on the rows of a training frame."""
    runs = pl.Series("run", np.arange(len(sizes)).repeat(sizes))
    return rows.group_by(runs, maintain_order=True).agg(rows=pl.struct(rows.columns))["rows"]


def request_numbers(frame: pl.DataFrame) -> Ints:
    """For each row of a training frame, the place of its request among the `first_rows`."""
    return np.asarray(np.cumsum(frame[PLACE].to_numpy() == 0) - 1)
