"""What a click model makes of each policy, on the requests of a sample."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints
from slatecast.data.chunks import in_parallel
from slatecast.data.grouping.runs import numbered
from slatecast.data.keys import factorised, row_hashes
from slatecast.models.clicks.model import ClickModel, FittedUnits
from slatecast.models.clicks.sample import ClickSample

#: About so many units are valued at a time, which keeps their arrays in a core's cache.
_AT_ONCE = 20_000
_MOST_THREADS = 4


@dataclass(frozen=True)
class Lifts:
    """Arrays are by [policy, request], but for the first."""

    #: By [policy, draw]: the model's error in the total lift.
    errors: Floats
    lift: Floats
    #: The share of attention on items that production never shows.
    never_shown: Floats
    #: For a logger whose placements were counted: the mean of the ratios e of exposures, by
    #: attention, and the sum of the residuals times e − 1.
    weight: Floats
    correction: Floats

    @property
    def requests(self) -> int:
        return int(self.lift.shape[1])

    @classmethod
    def of(cls, model: ClickModel, sample: ClickSample) -> "Lifts":
        # Requests that share their pages stay together.
        count = sample.units.height // _AT_ONCE + 1
        _, part = numbered(sample.lengths * count + sample.page[:, -1] % count)
        order = part.argsort(stable=True)
        parts = np.split(order, np.bincount(part).cumsum()[:-1])
        threads = min(pl.thread_pool_size(), _MOST_THREADS)
        found = [
            *in_parallel(lambda rows: _of_one_length(model, sample.take(rows)), parts, threads)
        ]
        figures = np.empty((4, sample.page.shape[1] - 1, len(order)))
        for rows, (each, _) in zip(parts, found, strict=True):
            figures[..., rows] = each
        return cls(np.sum([errors for _, errors in found], axis=0), *figures)


def _of_one_length(model: ClickModel, sample: ClickSample) -> tuple[Floats, Floats]:
    """Requests with the same pages in the same period are one case, which is worked out once."""
    units, period = FittedUnits(model, sample.units), model.periods.numbers(sample)
    firsts, case = factorised(row_hashes(np.column_stack([sample.page, period]).view(np.uint64)))
    counts, shape = np.bincount(case), (len(firsts), -1)

    def swept(column: int) -> tuple[Ints, Floats, Floats]:
        """Units and their mean rewards, by [case, slot], and draws of the error in the total."""
        pages, page = model.periods.split(sample.pages, sample.page[firsts, column], period[firsts])
        rewards, errors = units.swept(pages, np.bincount(page, counts).astype(np.float64))
        return pages.unit.reshape(rewards.shape)[page], rewards[page], errors

    (shown, means, before), logged = swept(0), sample.pages.take(sample.page[firsts, 0])
    places = logged.place.reshape(shape)
    looks = model.curves.attention[units.layout[shown], places]
    looks = np.exp(logged.known.reshape(shape)) if model.is_known else looks
    looks /= looks.sum(axis=1, keepdims=True)
    residuals = sample.rewards.reshape(len(case), -1) - means[case]
    figures, errors = np.zeros((4, sample.page.shape[1] - 1, len(case))), []
    exposure = None
    if units.placed is not None:
        exposure = np.einsum("csk,ck->cs", units.placed[shown[..., None], places[:, None]], looks)
    for policy, (lift, never, weight, correction) in enumerate(figures.transpose(1, 0, 2), 1):
        unit, rewards, after = swept(policy)
        errors.append(after - before)
        lift[:] = (rewards.sum(axis=1) - means.sum(axis=1))[case]
        never[:] = np.einsum("ck,ck->c", units.never[unit], looks)[case]
        if exposure is not None:
            moved = np.einsum("csk,ck->cs", shown[..., None] == unit[:, None], looks)
            ratios = np.divide(moved, exposure, out=np.ones_like(moved), where=exposure > 0)
            weight[:] = np.einsum("cs,cs->c", ratios, looks)[case]
            correction[:] = np.einsum("rs,rs->r", (ratios - 1)[case], residuals)
    return figures, np.array(errors)
