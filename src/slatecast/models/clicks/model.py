"""A fitted click model, and what it says of the slates of a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Mask
from slatecast.data.grouping.runs import numbered
from slatecast.data.keys import factorised, mix, row_hashes
from slatecast.models.clicks.behaviour import Browsing, Pages, Shape
from slatecast.models.clicks.fit import DRAWS, Fit, scattered
from slatecast.models.clicks.periods import Periods, clock
from slatecast.models.clicks.placements import Placements
from slatecast.models.clicks.units import Describer, UnitEncoder
from slatecast.models.encoding import Sparse
from slatecast.models.matrix import FeatureMatrix

#: With a smaller error in the log of the last slot's attention, values are nearly linear in it.
_WELL_KNOWN = 0.25


@dataclass(frozen=True)
class Curves:
    """By [layout, place]: the items shown, their total attention, and draws of its error."""

    filled: Floats
    sums: Floats
    errors: Floats

    @property
    def attention(self) -> Floats:
        """A layout that never filled a place has the mean of all layouts there."""
        usual = (self.sums.sum(axis=0) + 1e-9) / (self.filled.sum(axis=0) + 1e-6)
        return np.asarray((self.sums + 1e-3 * usual) / (self.filled + 1e-3))

    def of(self, layouts: Mask | slice = slice(None)) -> Floats:
        """The three side by side, by [place, part], for one request of these layouts."""
        parts = np.dstack([self.filled, self.sums, self.errors])[layouts].sum(axis=0)
        return np.asarray(parts / max(parts[:, 0].max(), 1))


@dataclass(frozen=True)
class Valued:
    """A batch. The requests that were chosen count for the rest, whose figures are 0."""

    #: The mean reward of each logged item, by [request, slot].
    logged: Floats
    #: For each policy: the lift of each request, and draws of the model's error in their total.
    lifts: dict[str, Floats] = field(default_factory=dict)
    errors: dict[str, Floats] = field(default_factory=dict)
    #: For each policy and request: the share of attention on items that production never shows.
    never: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class ClickModel:
    encoder: UnitEncoder
    placements: Placements | None
    shape: Shape
    clicks: Fit
    #: A click earns `floor` plus `scale`, times what this gives if amounts differ.
    amounts: Fit | None
    #: Where rewards have both signs: so far below them that the fit is nearly linear.
    floor: float
    scale: float
    curves: Curves
    periods: Periods
    #: How often production shows an item outside its usual slot. 1 if the curve shows anyway.
    moved: float
    #: The mean chance of a click in the first slot.
    first_clicks: float
    #: The most candidates of a request, and the seed of the slates that policies draw.
    widest: int = 1
    seed: int = 0
    #: Of the requests, that are valued under each policy: as many as it was fitted to.
    share: float = 1.0

    @cached_property
    def ridge(self) -> tuple[Floats, Floats] | None:
        """How the coefficients and parameters move with two errors of the curve's steepness.

        None if that is well known.
        """
        fitted, used = self.clicks, np.flatnonzero(self.curves.filled.sum(axis=0))
        curves = self.shape.split(fitted.parameter_errors)[0].mean(axis=0)
        draws = curves[used[-1]] - curves[used[0]]
        if (error := np.sqrt(np.mean(draws**2))) < _WELL_KNOWN:
            return None
        along = 2 * draws / error / len(draws)
        return fitted.errors @ along, fitted.parameter_errors @ along

    def attention(self, requests: pl.DataFrame, places: Ints) -> Floats:
        """By [request, slot]. `requests` has their context."""
        layouts = self.encoder.layout(requests)[:, None]
        return np.asarray(self.curves.attention[layouts, places.clip(max=self.shape.places - 1)])

    def value(
        self, describer: Describer, chosen: Ints, slates: Mapping[str, Ints], known: Floats | None
    ) -> Valued:
        """Each policy's `slates` are entries for the `chosen` requests.

        Requests that are alike are worked out once.
        """
        batch, everyone = describer.batch, np.arange(describer.batch.size)
        places = batch.places.clip(max=self.shape.places - 1)
        logs = np.zeros(places.shape) if known is None else np.log(known)
        logs = logs + self.periods.levels[self.periods.numbers(clock(batch)), None]
        setting = row_hashes(places.view(np.uint64) + logs.view(np.uint64))
        # A request that the placements have not counted adds its own slate to them.
        is_new = batch.keys > np.uint64(self.placements.last if self.placements else 2**64 - 1)
        own = mix(describer.page_keys(everyone, describer.shown)) * is_new
        distinct, parts = [], []
        for rows, entries in [(everyone, describer.shown), *((chosen, s) for s in slates.values())]:
            first, page = factorised(describer.page_keys(rows, entries) + (own + setting)[rows])
            distinct.append((rows[first], page))
            parts.append((rows[first].repeat(batch.length), entries[first].ravel()))
        requests, entries = map(np.concatenate, zip(*parts, strict=True))
        firsts, unit = factorised(describer.keys(requests, entries) + own[requests])
        units = FittedUnits(self, describer.frame(requests[firsts], entries[firsts]))
        shown = np.split(unit.reshape(-1, batch.length), np.cumsum([len(r) for r, _ in distinct]))

        def pages(number: int, some: Ints | slice = slice(None)) -> Pages:
            rows, unit = distinct[number][0][some], shown[number][some].ravel()
            offsets = np.arange(len(rows) + 1) * batch.length
            return Pages(offsets, unit, places[rows].ravel(), logs[rows].ravel())

        def swept(number: int, page: Ints) -> tuple[Floats, Floats]:
            """The total of each chosen request's page, and draws of the error over them all."""
            if not len(page):
                return np.zeros(0), np.zeros(DRAWS)
            some, page = numbered(page)
            means, errors = units.swept(pages(number, some), np.bincount(page) / self.share)
            return means.sum(axis=1)[page], errors

        def spread(values: Floats) -> Floats:
            return np.bincount(chosen, values / self.share, batch.size).astype(np.float64)

        valued = Valued(units.rewards(pages(0))[distinct[0][1]])
        before, errors = swept(0, distinct[0][1][chosen])
        looks = (self.attention(describer.requests, places) if known is None else known)[chosen]
        looks /= looks.sum(axis=1, keepdims=True)
        for number, name in enumerate(slates, 1):
            after, draws = swept(number, page := distinct[number][1])
            valued.lifts[name], valued.errors[name] = spread(after - before), draws - errors
            valued.never[name] = spread(
                np.einsum("ij,ij->i", units.never[shown[number]][page], looks)
            )
        return valued


class FittedUnits:
    """A model's appeal for the rows of a frame of units."""

    def __init__(self, model: ClickModel, frame: pl.DataFrame) -> None:
        encoded = model.encoder.encode(frame, model.placements)
        self._model, self._layout, self.never = model, encoded.layout, encoded.never
        self._design = FeatureMatrix([block.columns for block in encoded.blocks])
        self.index = self._design.forward(model.clicks.coefficients)
        if model.amounts:
            self._worth = self._design.forward(model.amounts.coefficients)
        self._frame = frame

    @cached_property
    def _unmet(self) -> list[Sparse]:
        """By [unit, draw]. An effect that the fit never met is 0, give or take its prior."""
        found = []
        for index, keys in self._model.encoder.effect_keys(self._frame):
            rows = np.flatnonzero(index.codes(keys) < 0)
            found.append(scattered(keys[rows], np.ones(len(rows)), rows, len(keys)))
        return found

    def browsing(self, pages: Pages, along: float = 0.0) -> Browsing:
        """`along` moves the fit on its ridge."""
        model, index, parameters = self._model, self.index, self._model.clicks.parameters
        if along and model.ridge:
            index = index + along * self._design.forward(model.ridge[0])
            parameters = parameters + along * model.ridge[1]
        return Browsing(model.shape, parameters, pages, index, self._layout)

    def amounts(self, pages: Pages) -> Floats:
        """What a click on each item earns."""
        model, worth = self._model, np.zeros(len(pages.unit))
        if model.amounts:
            worth = (self._worth[pages.unit] + model.amounts.parameters[pages.place]).clip(-20, 20)
        return model.floor + model.scale * np.exp(worth)

    def rewards(self, pages: Pages) -> Floats:
        """For pages of one length: each item's mean reward, by [page, slot]."""
        amounts = self.amounts(pages).reshape(len(pages.offsets) - 1, -1)
        return self.browsing(pages).clicks() * amounts

    def swept(self, pages: Pages, counts: Floats) -> tuple[Floats, Floats]:
        """As `rewards`, with draws of the error in the total of `counts` of each page."""
        model, amounts = self._model, self.amounts(pages).reshape(len(counts), -1)
        clicks, by_index, by_parameters = self.browsing(pages).sweep(amounts, counts)
        errors = self._errors(model.clicks, pages, by_index, by_parameters)
        if model.amounts:
            earned = (clicks * (amounts - model.floor) * counts[:, None]).ravel()
            by_place = np.bincount(pages.place, earned, model.shape.places).astype(np.float64)
            # The two fits' errors are independent, but their draws have the same keys.
            errors += self._errors(model.amounts, pages, earned, by_place)[::-1]
        if model.ridge:  # a lift can be least between a flat curve and a steep one
            ends = [self.browsing(pages, end).clicks() for end in (-1, 1)]
            bend = counts @ ((ends[0] + ends[1]) / 2 * amounts - clicks * amounts).sum(axis=1)
            errors += bend * np.resize([1, 1, -1, -1], len(errors))
        return clicks * amounts, errors

    def _errors(self, fitted: Fit, pages: Pages, by_index: Floats, by_parameters: Floats) -> Floats:
        by_unit = np.bincount(pages.unit, by_index, len(self.index)).astype(np.float64)
        slopes = self._design.backward(by_unit)
        used = np.flatnonzero(slopes)
        errors = by_parameters @ fitted.parameter_errors
        errors += slopes[used].astype(np.float32) @ fitted.errors[used]
        for unmet, variance in zip(self._unmet, fitted.variances[-len(self._unmet) :], strict=True):
            errors += variance**0.5 * (by_unit @ unmet)
        return np.asarray(errors)


def relative(parts: Floats) -> Iterator[tuple[int, float, float]]:
    """From `Curves.of`: each place, its attention beside the first's, and its log's error."""
    places = np.flatnonzero(parts[:, 0])
    attention, draws = parts[places, 1] / parts[places, 0], parts[places, 2:] / parts[places, 1:2]
    errors = np.sqrt(np.mean((draws - draws[0]) ** 2, axis=1))
    return zip(places.tolist(), (attention / attention[0]).tolist(), errors.tolist(), strict=True)
