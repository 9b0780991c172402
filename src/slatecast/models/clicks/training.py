"""Fitting the chance of a click, and then what a click earns."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from slatecast.arrays import Floats
from slatecast.data.grouping.runs import numbered, offsets_of
from slatecast.models.clicks import priors
from slatecast.models.clicks.behaviour import Shape
from slatecast.models.clicks.curves import relative
from slatecast.models.clicks.fit import Block, Expansion, Fit, Observations, fit
from slatecast.models.clicks.likelihood import ClickLikelihood
from slatecast.models.clicks.model import ClickModel
from slatecast.models.clicks.periods import Periods
from slatecast.models.clicks.placements import HARDLY_EVER, Placements
from slatecast.models.clicks.sample import RANKS, ClickSample
from slatecast.models.clicks.units import UnitEncoder
from slatecast.models.encoding import indicators
from slatecast.models.learner import Report

#: Where the columns explain nearly every order, production's insight is this share of the usual.
_EXPLAINED, _NEARLY_ALL = 0.15, 0.98
#: Units that are outside their usual slots less often are too few to learn from alone.
_SELDOM = 0.1
#: With a smaller error in the log of the last slot's attention, values are nearly linear in it.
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
    moved_units = _moved_units(sample)
    encoder = _encoder(sample, places, is_known, moved_units < _SELDOM)
    units = encoder.encode(sample.units, placements)
    periods = Periods.of(sample, is_forced=encoder.releases is not None)
    shape = Shape(len(encoder.levels), places, width, len(periods.starts))
    clicks = ClickLikelihood(sample, periods, shape, units.layout, is_known)
    if is_known:
        clicks.check_curve()
    moved = float(np.average(units.moved[sample.pages.unit], 0, sample.counts))
    # Between items, the bend of the logistic function would seem to show how users read. That
    # is borne only where items do move, but seldom with the same context and scores.
    is_within = bool(moved < HARDLY_EVER or moved_units > min(moved / 2, _SELDOM))
    prior = priors.of_clicks(shape, encoder.levels, is_known, is_within)
    start = None
    if len(sample.pages.unit) > _LARGE:  # most steps only find the way, and a few requests show it
        few = sample.take(np.arange(max(len(sample.page) * _LARGE // 8 // len(sample.rewards), 1)))
        theirs = encoder.encode(few.units, placements)
        likelihood = ClickLikelihood(few, periods, shape, theirs.layout, is_known)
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
        is_known=is_known,
        is_identified=bool(moved >= HARDLY_EVER or is_shown),
        ridge=_ridge(fitted, clicks.steepness(fitted)) if is_vague and not is_known else None,
        first_clicks=clicks.first_clicks,
    )


def _encoder(sample: ClickSample, places: int, is_known: bool, seldom_move: bool) -> UnitEncoder:
    """With what the logged scores say of production."""
    encoder, releases = UnitEncoder.of(sample.units, sample.repeated, places), _releases(sample)
    if releases is None:
        return encoder
    if releases.max() < 1 and seldom_move:
        # No unit shows the curve, but the scores say where the other releases would have put it.
        return replace(encoder, releases=releases)
    # If one score explains nearly all, only a given curve can tell it from attention.
    return replace(encoder, insight=_EXPLAINED) if is_known or releases.max() < 0.9 else encoder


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
    # Enough columns match short lists by chance, but then each leaves a good part of the rest.
    return shares / shares.sum() if shares[best] > 4 * left.sum() else None


def _amounts(blocks: list[Block], clicks: ClickLikelihood, earned: Floats, shape: Shape) -> Fit:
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
