"""A fitted click model, and what it says of the slates of a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Mask
from slatecast.data.keys import mix
from slatecast.models.clicks.behaviour import Browsing, Pages, Shape
from slatecast.models.clicks.fit import DRAWS, Estimate, scattered
from slatecast.models.clicks.placements import Placements
from slatecast.models.clicks.units import Describer, UnitEncoder
from slatecast.models.matrix import FeatureMatrix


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
        return (self.sums + 1e-3 * usual) / (self.filled + 1e-3)

    def of(self, layouts: Mask) -> Floats:
        """By [place, part]: the items shown, their attention, and its draws, for each first slot."""
        parts = np.dstack([self.filled, self.sums, self.errors])[layouts].sum(axis=0)
        return np.asarray(parts / max(parts[:, 0].max(), 1))

    @property
    def pooled(self) -> Floats:
        return self.of(np.ones(len(self.filled), bool))


def relative(parts: Floats) -> Iterator[tuple[int, float, float]]:
    """From `Curves.of`: each place, its attention beside the first's, and that one's log's error."""
    places = np.flatnonzero(parts[:, 0])
    attention, draws = parts[places, 1] / parts[places, 0], parts[places, 2:] / parts[places, 1:2]
    errors = np.sqrt(np.mean((draws - draws[0]) ** 2, axis=1))
    return zip(places.tolist(), (attention / attention[0]).tolist(), errors.tolist(), strict=True)


@dataclass(frozen=True)
class Valued:
    """One slate for each request."""

    #: The mean reward of each item, by [request, slot].
    rewards: Floats
    #: Draws of the model's error in their total.
    errors: Floats
    #: How far each item counts as never shown for its query, by [request, slot].
    never: Floats
    #: How often production shows these items in other slots than their usual ones, by [request].
    moved: Floats


@dataclass(frozen=True)
class ClickModel:
    encoder: UnitEncoder
    placements: Placements | None
    shape: Shape
    clicks: Estimate
    #: What a click earns is `scale`, times what this gives if amounts differ.
    amounts: Estimate | None
    scale: float
    curves: Curves
    #: The mean log likelihood of an item in the sample, given the clicks above it.
    likelihood: float
    #: The share of the log's requests that it was fitted to, and the log's most candidates.
    trained: float
    widest: int
    seed: int = 0

    def attention(self, requests: pl.DataFrame, places: Ints) -> Floats:
        """By [request, slot]. `requests` has their context."""
        layouts = self.encoder.layout(requests)[:, None]
        return self.curves.attention[layouts, places.clip(max=self.shape.places - 1)]

    def value(
        self, describer: Describer, slates: Mapping[str | None, Ints], known: Floats | None
    ) -> dict[str | None, Valued]:
        """`slates` are entries by [request, slot]. Requests that are alike are worked out once."""
        batch, shape = describer.batch, self.shape
        places = batch.places.clip(max=shape.places - 1)
        logs = np.zeros(places.shape) if known is None else np.log(known)
        rows = np.arange(batch.size)[:, None]
        # A request that the placements have not counted adds its own slate to them.
        own = _hashed(describer.keys(rows, describer.shown)) * (batch.keys > self._last)
        setting = _hashed(places.astype(np.uint64) + logs.view(np.uint64))
        pages, parts = {}, []
        for name, entries in slates.items():
            keys = describer.keys(rows, entries) + own[:, None]
            _, first, page, counts = np.unique(_hashed(keys) + setting, True, True, True)
            pages[name] = first, page, counts
            parts.append((keys[first].ravel(), first.repeat(batch.length), entries[first].ravel()))
        keys, requests, entries = map(np.concatenate, zip(*parts, strict=True))
        _, firsts, unit = np.unique(keys, return_index=True, return_inverse=True)
        units = _Units(self, describer, requests[firsts], entries[firsts])
        valued, start = {}, 0
        for name, (first, page, counts) in pages.items():
            own = unit[start : (start := start + first.size * batch.length)]
            offsets = np.arange(len(first) + 1) * batch.length
            shown = Pages(
                offsets, own, places[first].ravel(), units.layout[own], logs[first].ravel()
            )
            rewards, errors = units.swept(shown, counts)
            never, moved = (each[own].reshape(rewards.shape) for each in (units.never, units.moved))
            valued[name] = Valued(rewards[page], errors, never[page], moved.mean(axis=1)[page])
        return valued

    @property
    def _last(self) -> np.uint64:
        """A request with a larger key adds its own slate to the placements."""
        return np.uint64(self.placements.last if self.placements else 2**64 - 1)


class _Units:
    def __init__(
        self, model: ClickModel, describer: Describer, requests: Ints, entries: Ints
    ) -> None:
        self._model, frame = model, describer.frame(requests, entries)
        blocks, self.never, self.moved = model.encoder.blocks(frame, model.placements)
        self.layout = model.encoder.layout(frame)
        self._design = FeatureMatrix([block.columns for block in blocks])
        self._index = self._design.forward(model.clicks.coefficients)
        if model.amounts:
            self._worth = self._design.forward(model.amounts.coefficients)
        # An effect that the fit never met is 0, give or take its prior.
        self._unmet = [
            scattered(keys, 1.0 * (index.codes(keys) < 0), np.arange(len(keys)), len(keys))
            for index, keys in model.encoder.effect_keys(frame)
        ]

    def swept(self, pages: Pages, counts: Floats) -> tuple[Floats, Floats]:
        model, size = self._model, len(self._index)
        amounts = np.full(len(pages.unit), model.scale)
        if model.amounts:
            amounts *= np.exp(
                (self._worth[pages.unit] + model.amounts.parameters[pages.place]).clip(-20, 20)
            )
        amounts = amounts.reshape(len(counts), -1)
        browsing = Browsing(model.shape, model.clicks.parameters, pages, self._index)
        clicks, by_index, by_parameters = browsing.sweep(amounts, counts)
        errors = self._errors(model.clicks, np.bincount(pages.unit, by_index, size), by_parameters)
        if model.amounts:
            earned = (clicks * amounts * counts[:, None]).ravel()
            by_place = np.bincount(pages.place, earned, model.shape.places)
            # The two fits' errors are independent, but their draws have the same keys.
            errors += self._errors(model.amounts, np.bincount(pages.unit, earned, size), by_place)[
                ::-1
            ]
        return clicks * amounts, errors

    def _errors(self, fitted: Estimate, by_unit: Floats, by_parameters: Floats) -> Floats:
        slopes = self._design.backward(by_unit)
        used = np.flatnonzero(slopes)
        errors = (
            slopes[used].astype(np.float32) @ fitted.errors[used]
            + by_parameters @ fitted.parameter_errors
        )
        for unmet, variance in zip(self._unmet, fitted.variances[-len(self._unmet) :], strict=True):
            errors += variance**0.5 * (by_unit @ unmet)
        assert errors.shape == (DRAWS,)
        return np.asarray(errors)


def _hashed(values: Ints) -> Ints:
    """A hash of each row, in which order matters."""
    steps = mix(np.arange(values.shape[1], dtype=np.uint64))
    return mix(values + steps).sum(axis=1)
