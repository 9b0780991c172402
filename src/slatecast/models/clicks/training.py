"""Fitting the chance of a click, and then what a click earns."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import logit

from slatecast.arrays import Floats, Ints
from slatecast.data.grouping.runs import numbered, offsets_of, spans
from slatecast.errors import InputError
from slatecast.models.clicks import priors
from slatecast.models.clicks.behaviour import Browsing, Shape
from slatecast.models.clicks.curves import Curves, relative
from slatecast.models.clicks.fit import Block, Expansion, Fit, Observations, Report, fit
from slatecast.models.clicks.model import ClickModel
from slatecast.models.clicks.pages import STATES, states
from slatecast.models.clicks.periods import Periods
from slatecast.models.clicks.placements import HARDLY_EVER, Placements
from slatecast.models.clicks.sample import RANKS, ClickSample
from slatecast.models.clicks.units import UnitEncoder
from slatecast.models.encoding import Sparse, indicators
from slatecast.models.features import CLUSTER
from slatecast.models.matrix import FeatureMatrix

#: Where the columns explain nearly every order, production's insight is this share of the usual.
_EXPLAINED, _NEARLY_ALL = 0.15, 0.98
#: Units that are outside their usual slots less often are too few to learn from alone.
_SELDOM = 0.1
#: Where a click changes the next one much, the model's states are rough, and may leave the log of
#: the last slot's attention off by this much however long the log is.
_ROUGH = 0.1
#: With a smaller error in that log, values are nearly linear in it.
_WELL_KNOWN = 0.25
#: With more items on its pages, a fit starts from one to an eighth as many.
_LARGE = 150_000


def train(
    sample: ClickSample,
    placements: Placements | None,
    width: int | None,
    is_known: bool,
    report: Report,
) -> ClickModel:
    """`width` is that of a shelf, and `is_known` says that the user gave the curve."""
    places = max(int(sample.pages.place.max()) + 1, placements.counts.shape[1] if placements else 0)
    encoder = UnitEncoder.of(sample.units, sample.repeated, places)
    releases, moved_units = _releases(sample), _moved_units(sample)
    if releases is not None and releases.max() < 1 and moved_units < _SELDOM:
        # No unit shows the curve, but the scores say where the other releases would have put it.
        encoder = replace(encoder, releases=releases)
    elif releases is not None and (is_known or releases.max() < 0.9):
        # If one score explains nearly all, only a given curve can tell it from attention.
        encoder = replace(encoder, insight=_EXPLAINED)
    units = encoder.encode(sample.units, placements)
    periods = Periods.of(sample, is_forced=encoder.releases is not None)
    shape = Shape(len(encoder.levels), places, width, len(periods.starts))
    clicks = _ClickLikelihood(sample, periods, shape, units.layout, is_known)
    if is_known:
        clicks.check_curve()
    moved = np.average(units.moved[sample.pages.unit], 0, sample.counts)
    # Between items, the bend of the logistic function would seem to show how users read. That
    # is borne only where items do move, but seldom with the same context and scores.
    is_within = bool(moved < HARDLY_EVER or moved_units > min(moved / 2, _SELDOM))
    prior = priors.of_clicks(shape, encoder.levels, is_known, is_within)
    start = None
    if len(sample.pages.unit) > _LARGE:  # most steps only find the way, and a few requests show it
        few = sample.take(np.arange(max(len(sample.page) * _LARGE // 8 // len(sample.rewards), 1)))
        theirs = encoder.encode(few.units, placements)
        likelihood = _ClickLikelihood(few, periods, shape, theirs.layout, is_known)
        start, _ = likelihood.fit(theirs.blocks, prior, report, None)
    fitted, curves = clicks.fit(units.blocks, prior, report, start)
    is_vague = [*relative(curves.of())][-1][2] >= _WELL_KNOWN
    earned = sample.rewards[sample.rewards != 0]
    is_mixed = (earned > 0).any() and (earned < 0).any()
    floor = float(earned.min() - np.ptp(earned)) if is_mixed else 0.0
    scale = float(earned.mean()) - floor if len(earned) else 0.0
    amounts = None
    if scale and np.ptp(earned):
        amounts = _amounts(units.blocks, clicks, (earned - floor) / scale, shape)
    # In a long log, the few moves may be enough.
    is_shown = moved > 0 and np.ptp(sample.pages.place) > 0 and not is_vague
    return ClickModel(
        encoder=encoder,
        placements=placements,
        shape=shape,
        clicks=fitted,
        amounts=amounts,
        floor=floor,
        scale=scale,
        curves=curves,
        periods=periods,
        is_given=is_known,
        is_identified=bool(moved >= HARDLY_EVER or is_shown),
        ridge=_ridge(fitted, clicks.steepness(fitted)) if is_vague and not is_known else None,
        first_clicks=clicks.first_clicks,
    )


def _moved_units(sample: ClickSample) -> float:
    """The share of the shown items that are outside the usual slot of their unit."""
    cells = sample.counts, (sample.pages.unit, sample.pages.place)
    return 1 - float(sparse.csr_array(cells).max(axis=1).sum()) / len(sample.rewards)


def _ridge(fitted: Fit, steepness: Floats) -> tuple[Floats, Floats]:
    along = 2 * steepness / np.sqrt(np.mean(steepness**2)) / len(steepness)
    return fitted.errors @ along.astype(np.float32), fitted.parameter_errors @ along


def _releases(sample: ClickSample) -> Floats | None:
    """If sorting by one feature or another gives nearly every order, the share of each."""
    if RANKS not in sample.units:
        return None
    pages, starts = sample.pages, sample.pages.offsets[:-1]
    slots = np.arange(len(pages.unit)) - starts.repeat(pages.sizes)
    fits = np.array(
        [
            # A score that mostly ties says little of the order.
            np.logical_and.reduceat(ranks <= slots, starts)
            & (2 * np.add.reduceat(ranks == slots, starts) > pages.sizes)
            for ranks in sample.units[RANKS].to_numpy().T.take(pages.unit, axis=1)
        ]
    )
    left, shares = np.bincount(sample.page[:, 0]) / len(sample.page), np.zeros(len(fits))
    while shares.sum() <= _NEARLY_ALL:
        if (gains := fits @ left).max() < 1 - _NEARLY_ALL:
            return None
        shares[best := gains.argmax()] = gains.max()
        left[fits[best]] = 0
    return shares / shares.sum()


class _ClickLikelihood:
    """The likelihood of the clicks, with a row for each item of a page and state above it."""

    def __init__(
        self, sample: ClickSample, periods: Periods, shape: Shape, layout: Ints, is_known: bool
    ) -> None:
        self._shape, self._layout, self._is_known = shape, layout, is_known
        self._pages, page = periods.split(sample.pages, sample.page[:, 0], periods.numbers(sample))
        clicked, lengths = sample.rewards != 0, sample.lengths
        item = spans(self._pages.offsets[page], lengths)
        rows, row = numbered(item * STATES + states(clicked, offsets_of(lengths)))
        self._items, self._state = np.divmod(rows, STATES)
        unit, self.place = self._pages.unit[self._items], self._pages.place[self._items]
        self.seen = Observations(unit, row, clicked, sample.requests[CLUSTER].to_numpy(), lengths)
        self._counts, self._clicks = self.seen.counts, self.seen.totals
        self._slots = layout[unit] * shape.places + self.place

    @property
    def first_clicks(self) -> float:
        first = self.place == self.place.min()
        return float(self._clicks[first].sum() / self._counts[first].sum())

    def check_curve(self) -> None:
        """A slot cannot be clicked more often than it is looked at."""
        known = self._pages.known[self._items]
        looks = self._counts * priors.FIRST_SLOT * np.exp(known - known.max())
        most, clicks, shown = (
            np.bincount(self.place, x) for x in (looks, self._clicks, self._counts)
        )
        for slot in np.flatnonzero(clicks > most + 4 * np.sqrt(most) + 4)[:1]:
            given, rate = most[slot] / shown[slot] / priors.FIRST_SLOT, clicks[slot] / shown[slot]
            raise InputError(
                f"--position-bias gives slot {slot + 1} {given:.0%} of the best slot's attention, "
                f"but {rate:.0%} of its items have a reward other than 0.\n"
                "Correct the curve. If the rewards are not clicks, use --estimator pbm."
            )

    def fit(
        self, blocks: list[Block], prior: priors.Prior, report: Report, start: Fit | None
    ) -> tuple[Fit, Curves]:
        known, mean = self._pages.known, prior.mean.copy()
        attention = self._shape.split(mean).attention
        attention -= known.max()  # only a given curve's shape counts
        looks = self._counts @ np.exp(attention.ravel()[self._slots] + known[self._items])
        appeal = min((self._clicks.sum() + 0.5) / (looks + 1), 0.7)
        level, skew = float(logit(appeal)) / priors.INTERCEPT, 1 - 2 * appeal
        fitted = fit(
            blocks, replace(prior, mean=mean), self.seen, self._expand, start or level, skew, report
        )
        design = FeatureMatrix([block.columns for block in blocks])
        browsing = self._browsing(design.forward(fitted.coefficients), fitted.parameters)
        fitted = self._with_curve_errors(fitted, browsing)
        return fitted, self._curves(design, fitted, browsing)

    def steepness(self, fitted: Fit) -> Floats:
        """Draws of the error in the log of the last slot's attention, beside the first's."""
        curve = self._shape.split(fitted.parameter_errors).attention.mean(axis=0)
        return np.asarray(curve[self.place.max()] - curve[self.place.min()])

    def _with_curve_errors(self, fitted: Fit, browsing: Browsing) -> Fit:
        """A given curve has no error. A fitted one has `_ROUGH` more in its steepness."""
        if self._is_known:
            slopes = browsing.by_parameters(self._items, self._state, browsing.by_trust)
            errors = fitted.parameter_errors.copy()
            errors[: self._shape.edges[0]] -= np.asarray(self._slot_means(slopes) @ errors)
            return replace(fitted, parameter_errors=errors)
        draws = self.steepness(fitted)
        after = abs(self._shape.split(fitted.parameters).after[:, 1:4].mean())
        if not (variance := np.mean(draws**2)):
            return fitted
        growth = np.sqrt(1 + (_ROUGH * min(after, 1)) ** 2 / variance) - 1
        change = np.eye(len(draws)) + growth * np.outer(draws, draws) / (draws @ draws)
        errors = fitted.errors @ change.astype(np.float32)
        return replace(fitted, errors=errors, parameter_errors=fitted.parameter_errors @ change)

    def _curves(self, design: FeatureMatrix, fitted: Fit, browsing: Browsing) -> Curves:
        """How often an average item is clicked in each slot, whatever the clicks above it."""
        items, state, table = self._items, self._state, (self._shape.layouts, self._shape.places)
        shares, appeal, trust = self._counts / self._counts.sum(), browsing.appeal, browsing.trust
        usual = shares @ appeal[items]
        taken = trust + (1 - trust) * usual
        attention = browsing.attention(items, state) * taken[items]
        slopes = browsing.by_parameters(items, state, trust * (1 - trust) * (1 - usual) / taken)
        totals = indicators(self._slots, table[0] * table[1]).T * (self._counts * attention)
        by_unit = np.bincount(self.seen.unit, shares * (appeal * (1 - appeal))[items])
        of_usual = design.backward(by_unit.astype(np.float64)) @ fitted.errors
        errors = np.outer(np.asarray(totals @ ((1 - trust) / taken)[items]), of_usual)
        errors += np.asarray((totals @ slopes) @ fitted.parameter_errors)
        filled, sums = self._by_slot(np.ones(1)), self._by_slot(attention)
        return Curves(filled, sums, errors.reshape(*table, -1))

    def _expand(self, index: Floats, parameters: Floats) -> Expansion:
        items, state = self._items, self._state
        if self._is_known:  # the given curve is what attention averages to, over the clicks above
            attention = self._shape.split(parameters).attention
            plain = np.exp(attention.ravel()[self._slots] + self._pages.known[items])
            added = self._browsing(index, parameters).attention(items, state) / plain
            attention -= np.log((self._by_slot(added) + 1e-9) / (self._by_slot(np.ones(1)) + 1e-9))
        browsing = self._browsing(index, parameters)
        chance, bend = browsing.chances(items, state)
        gain, slopes = bend / (1 - chance), browsing.by_parameters(items, state, browsing.by_trust)
        if self._is_known:
            slopes = sparse.csr_array(slopes - self._slot_means(slopes)[self._slots])
        return Expansion(chance, browsing.by_index[items], slopes, gain, gain * bend * chance)

    def _browsing(self, index: Floats, parameters: Floats) -> Browsing:
        return Browsing(self._shape, parameters, self._pages, index, self._layout)

    def _slot_means(self, slopes: Sparse) -> Sparse:
        filled = self._by_slot(np.ones(1)).ravel()
        members = indicators(self._slots, len(filled)).T * (self._counts / filled[self._slots])
        return sparse.csr_array(members @ slopes)

    def _by_slot(self, values: Floats) -> Floats:
        layouts, places = self._shape.layouts, self._shape.places
        sums = np.bincount(self._slots, self._counts * values, layouts * places)
        return np.asarray(sums, np.float64).reshape(layouts, places)


def _amounts(blocks: list[Block], clicks: _ClickLikelihood, earned: Floats, shape: Shape) -> Fit:
    """A log-linear mean of the rewards that are not 0, with a variance in proportion to it."""
    every, places = clicks.seen, shape.places
    clicked = np.flatnonzero(every.outcome)
    pairs, row = numbered((every.unit * np.int64(places) + clicks.place)[every.row[clicked]])
    unit, place = np.divmod(pairs, places)
    sizes = np.diff(np.searchsorted(clicked, offsets_of(every.sizes)))
    seen = Observations(unit, row, earned, every.cluster, sizes)
    counts, totals, squares = seen.counts, seen.totals, np.bincount(row, earned**2)
    slopes = indicators(place, places)

    def expand(index: Floats, parameters: Floats) -> Expansion:
        mean = np.exp((index[unit] + parameters[place]).clip(-20, 20))
        misfit = (squares - 2 * mean * totals + counts * mean**2).sum() / (counts @ mean)
        gain = np.full(len(mean), 1 / max(misfit, 1e-3))
        return Expansion(mean, np.ones(len(mean)), slopes, gain, gain * mean)

    return fit(blocks, priors.of_amounts(shape), seen, expand, 0.0, 1.0)
