"""From a regression to the softmax policy that an estimate values most."""

import math
from typing import Any

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Mask
from slatecast.data.grouping.runs import spans
from slatecast.errors import InputError
from slatecast.estimators.terms import Term
from slatecast.estimators.weights import SLATE, SLOT
from slatecast.models.features import PLACE
from slatecast.models.features import SLOT as SLOT_COLUMN
from slatecast.models.ranker.basis import distinct_rows
from slatecast.models.ranker.regression import Bilinear, Rows, regress, sharpness, usual_cap
from slatecast.options import TrainOptions

#: The estimates that it can climb.
CLIMBS = "ncis", "pi", "dr"
#: The most candidates in the sample.
MOST_OFFERED = 3_000_000


class Climb:
    """The sample with all its candidates, padded for JAX."""

    def __init__(self, options: TrainOptions, term: Term, shown: pl.DataFrame, rows: Rows) -> None:
        """`term` is the kind of weight that `shown` has."""
        from slatecast.models.ranker.ascent import Objective, PaddedSlates

        self.rows, self.place, self.options = rows, shown[PLACE].to_numpy(), options
        heads = shown["offered"].is_not_null().to_numpy()
        lists = shown.select(SLOT_COLUMN, "offered").filter(heads)
        sizes = lists["offered"].list.len().to_numpy().astype(np.int64)
        shape = len(rows.contexts), int(self.place[heads].max()) + 1, int(sizes.max())
        if math.prod(shape) > 10 * MOST_OFFERED:
            raise InputError(
                f"--method {self.options.method!r} pads every list to the longest, of {shape[2]:,} "
                "candidates, and that is too much for this log.\nUse --method regression."
            )
        items, item = distinct_rows(lists.explode("offered").unnest("offered"))
        offered = np.full(shape, -1, np.int32)
        within = spans(np.zeros_like(sizes), sizes)
        offered[rows.request[heads].repeat(sizes), self.place[heads].repeat(sizes), within] = item
        encoded = rows.basis.item.encode(items)
        self.items = encoded.codes, encoded.numbers

        whole, weight = term is SLATE, shown["weight"].to_numpy()
        if whole:
            weight = weight ** (1 / np.bincount(rows.request)[rows.request])
        cap, conditional = options.cap or usual_cap(len(weight)), shape[1] == 1 and term is not SLOT
        self.how = Objective(options.method, cap, rows.per_item, whole, conditional)
        choice = self._padded(shown["choice"].to_numpy() + 1).astype(np.int32) - 1
        self.slates = PaddedSlates(rows.contexts, offered, choice, self._padded(weight), None, None)

    def change(self, training: Mask, checking: Mask, seed: list[int]) -> Floats:
        """What climbing adds to a regression. It stops where requests that it never saw say so."""
        from slatecast.models.ranker.ascent import ascend

        rows, split = self.rows, (training & ~checking, training & checking)
        if not all(part.any() for part in split):
            return np.zeros(rows.basis.shape)
        fitted = regress(climbing := rows.take(split[0]), self.options.cap)
        low, span = climbing.reward.min(), np.ptp(climbing.reward) or 1.0
        starts = rows.starts
        odds = Bilinear(rows, starts).forward(fitted.coefficients)
        odds = odds.repeat(np.diff(starts, append=len(rows.item)))
        odds += (fitted.odds - odds[split[0][rows.request]]).mean()
        slates = self.slates._replace(
            reward=self._padded((rows.reward - low) / span), odds=self._padded(odds)
        )
        scale = sharpness(climbing.scores(fitted.coefficients))
        start = fitted.coefficients, fitted.deviations, scale
        parts = np.flatnonzero(split[0]), np.flatnonzero(split[1])
        rng = np.random.default_rng(seed)
        return ascend(self.how, slates, self.items, start, parts, self.options.penalty, rng)

    def _padded(self, values: Any) -> Floats:
        padded = np.zeros((len(self.rows.contexts), self.place.max() + 1))
        padded[self.rows.request, self.place] = values
        return padded
