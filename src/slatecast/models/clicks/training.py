"""Fitting the chance of a click, and then what a click earns."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import logit

from slatecast.arrays import Floats, Ints
from slatecast.data.grouping.runs import numbered
from slatecast.errors import InputError
from slatecast.models.clicks import priors
from slatecast.models.clicks.behaviour import Browsing, Shape
from slatecast.models.clicks.fit import Block, Expansion, Fit, Observations, Report, fit
from slatecast.models.clicks.model import ClickModel, Curves
from slatecast.models.clicks.periods import DRIFT
from slatecast.models.clicks.placements import HARDLY_EVER, Placements
from slatecast.models.clicks.sample import ClickSample
from slatecast.models.clicks.units import QUERY, UnitEncoder
from slatecast.models.encoding import Sparse, indicators
from slatecast.models.matrix import FeatureMatrix

#: Where the columns explain nearly every order, production's insight is this share of the usual.
_EXPLAINED, _NEARLY_ALL = 0.15, 0.98
#: Where a click changes the next one much, the model's states are rough, and may leave the log of
#: the last slot's attention off by this much however long the log is.
_ROUGH = 0.1
#: Where no query repeats and nothing was random, only the model's form tells a slot from its items.
#: Its errors then count so many times.
_UNCHECKED = 1.7


def train(
    sample: ClickSample,
    placements: Placements | None,
    places: int,
    width: int | None,
    is_known: bool,
    report: Report,
) -> ClickModel:
    """`is_known` says that the user gave the curve."""
    if is_known:
        _check_curve(sample)
    is_explained = _is_explained(sample.slates["releases"], is_known)
    insight = _EXPLAINED if is_explained else 1.0
    encoder = UnitEncoder.of(sample.units, sample.repeated, places, insight)
    units = encoder.encode(sample.units, placements)
    clicks = _ClickLikelihood(
        sample, Shape(len(encoder.levels), places, width), units.layout, is_known
    )
    moved = 1.0 if is_explained else float(units.moved[sample.pages.unit[sample.item]].mean())
    # Between items, the bend of the logistic function would seem to show the curve. That is borne
    # only where items do move, but seldom with the same context and scores.
    is_within = moved < HARDLY_EVER or sample.moved > min(moved, 0.2) / 2
    prior = priors.of_clicks(clicks.shape, encoder.levels, is_known, is_within)
    fitted, levels = clicks.fit(units.blocks, prior, report)
    is_once = 2 * sample.slates[QUERY].is_unique().sum() > sample.slates.height
    if is_once and placements and not (is_within or is_known):
        errors = _UNCHECKED * fitted.errors, _UNCHECKED * fitted.parameter_errors
        fitted = replace(fitted, errors=errors[0], parameter_errors=errors[1])
    earned = sample.reward[sample.reward != 0]
    is_mixed = (earned > 0).any() and (earned < 0).any()
    floor = float(earned.min() - np.ptp(earned)) if is_mixed else 0.0
    scale = float(earned.mean()) - floor if len(earned) else 0.0
    amounts = None
    if scale and np.ptp(earned):
        amounts = _amounts(units.blocks, sample, (earned - floor) / scale, clicks.shape)
    place = sample.pages.place[sample.item]
    model = ClickModel(
        encoder=encoder,
        placements=placements,
        shape=clicks.shape,
        clicks=fitted,
        amounts=amounts,
        floor=floor,
        scale=scale,
        curves=clicks.curves(FeatureMatrix([block.columns for block in units.blocks]), fitted),
        periods=replace(sample.periods, levels=levels),
        moved=moved,
        first_clicks=float(np.mean(sample.reward[place == place.min()] != 0)),
    )
    is_shown = 0 < moved < HARDLY_EVER and np.ptp(place) and model.ridge is None
    return replace(model, moved=1.0) if is_shown else model


def _check_curve(sample: ClickSample) -> None:
    """A slot cannot be clicked more often than it is looked at."""
    place, known = sample.pages.place[sample.item], sample.pages.known[sample.item]
    most = np.bincount(place, priors.FIRST_SLOT * np.exp(known - known.max()))
    clicks, shown = np.bincount(place, sample.reward != 0), np.bincount(place)
    for slot in np.flatnonzero(clicks > most + 4 * np.sqrt(most) + 4)[:1]:
        given, rate = most[slot] / shown[slot] / priors.FIRST_SLOT, clicks[slot] / shown[slot]
        raise InputError(
            f"--position-bias gives slot {slot + 1} {given:.0%} of the best slot's attention, but "
            f"{rate:.0%} of its items have a reward other than 0.\n"
            "Correct the curve. If the rewards are not clicks, use --estimator pbm."
        )


def _is_explained(releases: pl.Series, is_known: bool) -> bool:
    """Orders that logged scores explain leave no room for an unlogged signal.

    If one score explains nearly all, only a given curve can tell it from attention.
    """
    bits, counts = (each.to_numpy() for each in releases.value_counts())
    shares = counts @ (bits[:, None] >> np.arange(64, dtype=np.uint64) & 1) / len(releases)
    is_whole = counts[bits > 0].sum() > _NEARLY_ALL * len(releases)
    return bool(is_whole and (is_known or shares.max() < 0.9))


class _ClickLikelihood:
    """The likelihood of the clicks, with a row for each item of a page and state above it."""

    def __init__(self, sample: ClickSample, shape: Shape, layout: Ints, is_known: bool) -> None:
        self.shape, self._is_known = shape, is_known
        self._pages = pages = sample.pages
        self._layout, self._period, self._periods = (
            layout,
            sample.period,
            len(sample.periods.levels),
        )
        self._items, self._state, row = sample.rows()
        clicked = (sample.reward != 0).astype(np.float64)
        self._seen = Observations(pages.unit[self._items], row, clicked, sample.cluster)
        self._counts = np.bincount(row).astype(np.float64)
        self._slots = layout[self._seen.unit] * shape.places + pages.place[self._items]

    def fit(self, blocks: list[Block], prior: priors.Prior, report: Report) -> tuple[Fit, Floats]:
        """Also each period's log rate."""
        known, mean = self._pages.known, prior.mean.copy()
        attention = self.shape.split(mean)[0]
        attention -= known.max()  # only a given curve's shape counts
        looks = self._counts @ np.exp(attention.ravel()[self._slots] + known[self._items])
        appeal = min((self._seen.outcome.sum() + 0.5) / (looks + 1), 0.7)
        level, skew = float(logit(appeal)) / priors.INTERCEPT, 1 - 2 * appeal
        # The periods' rates follow the other parameters. A single one has none of its own.
        count, size = self._periods, len(mean)
        drift = np.pad(DRIFT * (np.eye(count) - 1 / count), ((size, 0), (0, 0)))
        *bases, within = (np.pad(b, ((0, count), (0, 0))) for b in (*prior.bases, prior.within))
        bases[0] = np.hstack([bases[0], drift])
        prior = replace(prior, mean=np.pad(mean, (0, count)), bases=bases, within=within)
        whole = fit(blocks, prior, self._seen, self._expand, level, skew, report)
        fitted = replace(
            whole,
            parameters=whole.parameters[:size],
            parameter_errors=whole.parameter_errors[:size],
        )
        if not self._is_known:
            return self._roughened(fitted), whole.parameters[size:]
        index = FeatureMatrix([block.columns for block in blocks]).forward(fitted.coefficients)
        browsing = self._browsing(index, fitted.parameters)
        slopes = browsing.by_parameters(self._items, self._state, browsing.by_trust)
        means = np.asarray(self._slot_means(slopes) @ fitted.parameter_errors)
        fitted.parameter_errors[: len(means)] -= means
        return fitted, whole.parameters[size:]

    def _roughened(self, fitted: Fit) -> Fit:
        """With `_ROUGH` added to the error of the curve's steepness, and all that moves with it."""
        curves = self.shape.split(fitted.parameter_errors)[0].mean(axis=0)
        draws = curves[self._pages.place.max()] - curves[self._pages.place.min()]
        after = abs(self.shape.split(fitted.parameters)[1][:, 1:4].mean())
        if not (variance := np.mean(draws**2)):
            return fitted
        growth = np.sqrt(1 + (_ROUGH * min(after, 1)) ** 2 / variance) - 1
        change = np.eye(len(draws)) + growth * np.outer(draws, draws) / (draws @ draws)
        errors = fitted.errors @ change.astype(np.float32)
        return replace(fitted, errors=errors, parameter_errors=fitted.parameter_errors @ change)

    def curves(self, design: FeatureMatrix, fitted: Fit) -> Curves:
        """How often an average item is clicked in each slot, whatever the clicks above it."""
        browsing = self._browsing(design.forward(fitted.coefficients), fitted.parameters)
        items, state, table = self._items, self._state, (self.shape.layouts, self.shape.places)
        shares, appeal, trust = self._counts / self._counts.sum(), browsing.appeal, browsing.trust
        usual = shares @ appeal[items]
        taken = trust + (1 - trust) * usual
        attention = browsing.attention(items, state) * taken[items]
        slopes = browsing.by_parameters(items, state, trust * (1 - trust) * (1 - usual) / taken)
        totals = indicators(self._slots, table[0] * table[1]).T * (self._counts * attention)
        by_unit = np.bincount(self._seen.unit, shares * (appeal * (1 - appeal))[items])
        of_usual = design.backward(by_unit.astype(np.float64)) @ fitted.errors
        errors = np.outer(np.asarray(totals @ ((1 - trust) / taken)[items]), of_usual)
        errors += np.asarray((totals @ slopes) @ fitted.parameter_errors)
        filled, sums = self._by_slot(np.ones(1)), self._by_slot(attention)
        return Curves(filled, sums, errors.reshape(*table, -1))

    def _expand(self, index: Floats, whole: Floats) -> Expansion:
        items, state = self._items, self._state
        parameters, levels = np.split(whole, [-self._periods])
        if self._is_known:  # the given curve is what attention averages to, over the clicks above
            attention = self.shape.split(parameters)[0]
            plain = np.exp(attention.ravel()[self._slots] + self._pages.known[items])
            added = self._browsing(index, parameters).attention(items, state) / plain
            attention -= np.log((self._by_slot(added) + 1e-9) / (self._by_slot(np.ones(1)) + 1e-9))
        browsing = self._browsing(index, parameters, levels[self._period])
        chance, bend = browsing.chances(items, state)
        gain, slopes = bend / (1 - chance), browsing.by_parameters(items, state, browsing.by_trust)
        if self._is_known:
            slopes = sparse.csr_array(slopes - self._slot_means(slopes)[self._slots])
        slopes = sparse.hstack(
            [slopes, indicators(self._period[items], self._periods)], format="csr"
        )
        return Expansion(chance, browsing.by_index[items], slopes, gain, gain * bend * chance)

    def _browsing(self, index: Floats, parameters: Floats, drift: Floats | float = 0.0) -> Browsing:
        pages = replace(self._pages, known=self._pages.known + drift)
        return Browsing(self.shape, parameters, pages, index, self._layout)

    def _slot_means(self, slopes: Sparse) -> Sparse:
        filled = self._by_slot(np.ones(1)).ravel()
        members = indicators(self._slots, len(filled)).T * (self._counts / filled[self._slots])
        return sparse.csr_array(members @ slopes)

    def _by_slot(self, values: Floats) -> Floats:
        layouts, places = self.shape.layouts, self.shape.places
        sums = np.bincount(self._slots, self._counts * values, layouts * places)
        return np.asarray(sums, np.float64).reshape(layouts, places)


def _amounts(blocks: list[Block], sample: ClickSample, earned: Floats, shape: Shape) -> Fit:
    """A log-linear mean of the rewards that are not 0, with a variance in proportion to it."""
    clicked, pages, places = sample.reward != 0, sample.pages, shape.places
    pairs, row = numbered((pages.unit * places + pages.place)[sample.item[clicked]])
    unit, place = np.divmod(pairs, places)
    seen = Observations(unit, row, earned, sample.cluster[clicked])
    counts, totals, squares = (np.bincount(row, seen.outcome**power) for power in range(3))
    slopes = indicators(place, places)

    def expand(index: Floats, parameters: Floats) -> Expansion:
        mean = np.exp((index[unit] + parameters[place]).clip(-20, 20))
        misfit = (squares - 2 * mean * totals + counts * mean**2).sum() / (counts @ mean)
        gain = np.full(len(mean), 1 / max(misfit, 1e-3))
        return Expansion(mean, np.ones(len(mean)), slopes, gain, gain * mean)

    return fit(blocks, priors.of_amounts(shape), seen, expand, 0.0, 1.0)
