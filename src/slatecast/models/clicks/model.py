"""A fitted click model, and what it says of pages."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatecast.arrays import Floats, Ints
from slatecast.models.clicks.behaviour import Browsing, Shape
from slatecast.models.clicks.curves import Curves
from slatecast.models.clicks.fit import Fit, scattered
from slatecast.models.clicks.pages import Pages
from slatecast.models.clicks.periods import Periods
from slatecast.models.clicks.placements import Placements
from slatecast.models.clicks.sample import ClickSample
from slatecast.models.clicks.units import UnitEncoder
from slatecast.models.matrix import FeatureMatrix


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
    #: Whether the user gave the curve, and whether the log can tell attention from appeal.
    is_known: bool
    is_identified: bool
    #: How the coefficients and parameters move with two errors of the curve's steepness, unless
    #: that is well known.
    ridge: tuple[Floats, Floats] | None
    #: The mean chance of a click in the first slot.
    first_clicks: float
    #: The share of the requests that it was fitted to, and those that have the policies' pages.
    share: float = 1.0
    valued: ClickSample | None = None

    def attention(self, requests: pl.DataFrame, places: Ints) -> Floats:
        """By [request, slot]. `requests` has their context."""
        layouts = self.encoder.layout(requests)[:, None]
        return np.asarray(self.curves.attention[layouts, places.clip(max=self.shape.places - 1)])


class FittedUnits:
    """A model's appeal for the rows of a frame of units."""

    def __init__(self, model: ClickModel, frame: pl.DataFrame) -> None:
        encoded = model.encoder.encode(frame, model.placements)
        self._model, self.layout, self.never = model, encoded.layout, encoded.never
        self.placed = encoded.placed
        self._design = FeatureMatrix([block.columns for block in encoded.blocks])
        self.index = self._design.forward(model.clicks.coefficients)
        if model.amounts:
            self._worth = self._design.forward(model.amounts.coefficients)
        self._frame = frame

    @cached_property
    def _index_errors(self) -> list[NDArray[np.float32]]:
        """By [unit, draw], for clicks and for any amounts.

        An effect that the fit never met is 0, give or take its prior.
        """
        unmet, found, design = [], [], self._design
        for index, keys in self._model.encoder.effect_keys(self._frame):
            rows = np.flatnonzero(index.codes(keys) < 0)
            unmet.append(scattered(keys[rows], np.ones(len(rows)), rows, len(keys)))
        for fitted in filter(None, (self._model.clicks, self._model.amounts)):
            spreads = fitted.variances[-len(unmet) :] ** 0.5
            parts = [spread * each for spread, each in zip(spreads, unmet, strict=True)]
            errors = sum(parts[1:], parts[0]).astype(np.float32).toarray()
            for block, draws in zip(design.blocks, design.split(fitted.errors), strict=True):
                errors += block.astype(np.float32) @ draws
            found.append(errors)
        return found

    def browsing(self, pages: Pages, along: float = 0.0) -> Browsing:
        """`along` moves the fit on its ridge."""
        model, index, parameters = self._model, self.index, self._model.clicks.parameters
        if along and model.ridge:
            index = index + along * self._design.forward(model.ridge[0])
            parameters = parameters + along * model.ridge[1]
        return Browsing(model.shape, parameters, pages, index, self.layout)

    def amounts(self, unit: Ints, place: Ints | int) -> Floats:
        """What a click earns, on each of these units in its place."""
        model, worth = self._model, np.zeros(len(unit))
        if model.amounts:
            worth = (self._worth[unit] + model.amounts.parameters[place]).clip(-20, 20)
        return model.floor + model.scale * np.exp(worth)

    def rewards(self, pages: Pages) -> Floats:
        """For pages of one length: each item's mean reward, by [page, slot]."""
        amounts = self.amounts(pages.unit, pages.place).reshape(len(pages.offsets) - 1, -1)
        return self.browsing(pages).clicks() * amounts

    def swept(self, pages: Pages, counts: Floats) -> tuple[Floats, Floats]:
        """As `rewards`, with draws of the error in the total of `counts` of each page."""
        model, amounts = self._model, self.amounts(pages.unit, pages.place).reshape(len(counts), -1)
        clicks, by_index, by_parameters = self.browsing(pages).sweep(amounts, counts)
        errors = self._errors(0, pages, by_index) + by_parameters @ model.clicks.parameter_errors
        if model.amounts:
            earned = (clicks * (amounts - model.floor) * counts[:, None]).ravel()
            by_place = np.bincount(pages.place, earned, model.shape.places).astype(np.float64)
            of_amounts = self._errors(1, pages, earned) + by_place @ model.amounts.parameter_errors
            errors += of_amounts[::-1]  # the two fits err apart, but their draws have the same keys
        if model.ridge:  # a lift can be least between a flat curve and a steep one
            ends = [self.browsing(pages, end).clicks() for end in (-1, 1)]
            bend = counts @ ((ends[0] + ends[1]) / 2 * amounts - clicks * amounts).sum(axis=1)
            errors += bend * np.resize([1, 1, -1, -1], len(errors))
        return clicks * amounts, errors

    def _errors(self, number: int, pages: Pages, by_index: Floats) -> Floats:
        by_unit = np.bincount(pages.unit, by_index, len(self.index)).astype(np.float32)
        return np.asarray(by_unit @ self._index_errors[number], np.float64)
