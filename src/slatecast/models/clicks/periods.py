"""Stretches of a log, each with a click rate of its own.

Where releases take turns, a rate that drifts would otherwise be credited to the items of one.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.columns.table import ORIGIN

_PERIODS = 12
#: The prior standard deviation of a period's log rate.
DRIFT = 0.3
#: Orders take turns if knowing one leaves less than this share of a query's variance in time.
_IN_TURNS = 0.8


def clock(batch: Batch) -> Ints:
    """Requests come in the order of their ids if those are whole numbers, and else of the rows."""
    ids = batch.per_request(batch.roles.request) if batch.roles.request else None
    if ids is None or not ids.dtype.is_integer():
        ids = batch.rows[ORIGIN].gather(batch.index[:, 0])
    return ids.cast(pl.Int64, wrap_numerical=True).to_numpy()


@dataclass(frozen=True)
class Periods:
    #: The clock at which each but the first starts.
    starts: Ints
    #: Each one's log rate.
    levels: Floats

    @classmethod
    def of(cls, slates: pl.DataFrame) -> "Periods":
        """A single one, unless the orders of a query took turns."""
        timed = slates.select("query", "page", time=pl.col("clock").rank())

        def variance(*group: str) -> tuple[float, int]:
            parts = timed.group_by(group).agg(sum=pl.col("time").var(ddof=0) * pl.len())
            freedom = timed.height - parts.height
            return float(parts["sum"].sum()) / max(freedom, 1), freedom

        (left, freedom), (whole, _) = variance("query", "page"), variance("query")
        count = _PERIODS if freedom > 100 * _PERIODS and left < _IN_TURNS * whole else 1
        starts = np.sort(slates["clock"].to_numpy())[np.arange(1, count) * slates.height // count]
        return cls(starts, np.zeros(count))

    def numbers(self, clocks: Ints) -> Ints:
        return np.searchsorted(self.starts, clocks, side="right")
