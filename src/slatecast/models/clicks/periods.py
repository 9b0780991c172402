"""Stretches of a log, each with a click rate of its own.

Where releases take turns, a rate that drifts would otherwise be credited to the items of one.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast.arrays import Ints
from slatecast.data.grouping.runs import numbered
from slatecast.models.clicks.pages import Pages
from slatecast.models.clicks.sample import CLOCK, QUERY, ClickSample

_PERIODS = 12
#: Orders take turns if knowing one leaves less than this share of a query's variance in time.
_IN_TURNS = 0.8


@dataclass(frozen=True)
class Periods:
    #: The clock at which each starts. They count from 1, and a log without any is all period 0.
    starts: Ints

    @classmethod
    def of(cls, sample: ClickSample, is_forced: bool) -> "Periods":
        """There are no periods, unless they are forced or the orders of a query took turns."""
        clocks = sample.requests[CLOCK]
        timed = pl.DataFrame({"time": clocks.rank(), "page": sample.page[:, 0]})

        def variance(group: pl.Series) -> tuple[float, int]:
            parts = timed.group_by(group).agg(sum=pl.col("time").var(ddof=0) * pl.len())
            freedom = timed.height - parts.height
            return float(parts["sum"].sum()) / max(freedom, 1), freedom

        (left, freedom), (whole, _) = variance(timed["page"]), variance(sample.requests[QUERY])
        in_turns = freedom > 100 * _PERIODS and left < _IN_TURNS * whole
        count = _PERIODS if in_turns or is_forced else 0
        return cls(np.sort(clocks.to_numpy())[np.arange(count) * timed.height // _PERIODS])

    def numbers(self, sample: ClickSample) -> Ints:
        """Of each request."""
        found = np.searchsorted(self.starts, sample.requests[CLOCK].to_numpy(), side="right")
        return found.clip(min=min(len(self.starts), 1))

    def split(self, pages: Pages, page: Ints, period: Ints) -> tuple[Pages, Ints]:
        """The distinct ones among these pages in these periods, and the number of each."""
        distinct, numbers = numbered(page * (count := len(self.starts) + 1) + period)
        return pages.take(*np.divmod(distinct, count)), numbers
