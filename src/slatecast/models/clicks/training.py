"""Fitting the chance of a click, and then what a click earns."""

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import logit

from slatecast.arrays import Floats, Ints
from slatecast.data.grouping import offsets_of, spans
from slatecast.data.keys import GOLDEN, mix
from slatecast.data.profile import Profile
from slatecast.models.clicks import priors
from slatecast.models.clicks.behaviour import STATES, Browsing, Pages, Shape, states
from slatecast.models.clicks.fit import Block, Estimate, Expansion, Observations, fit
from slatecast.models.clicks.model import ClickModel, Curves
from slatecast.models.clicks.placements import Placements
from slatecast.models.clicks.units import QUERY, UnitEncoder
from slatecast.models.encoding import indicators
from slatecast.models.features import CLUSTER, KEY
from slatecast.models.matrix import FeatureMatrix

#: The most distinct units times their columns, and the most items on distinct pages.
_MOST_CELLS, _MOST_ITEMS = 25_000_000, 1_600_000
#: Where the columns explain nearly every order, production's insight is this share of the usual.
_EXPLAINED, _NEARLY_ALL = 0.15, 0.98


def train(
    units: pl.DataFrame,
    shown: pl.DataFrame,
    slates: pl.DataFrame,
    placements: Placements | None,
    profile: Profile,
) -> ClickModel:
    """`shown` has the items of the `slates`, end to end, and `units` describes them."""
    units = units.unique("unit").sort("unit")
    unit = np.searchsorted(units.drop_in_place("unit").to_numpy(), shown["unit"].to_numpy())
    known = shown["known"].to_numpy() if "known" in shown else np.zeros(len(unit))
    place = shown["place"].to_numpy()
    # Requests go in the order of their hashes, so the first ones are a random sample.
    offsets = offsets_of(slates["length"].to_numpy())
    content = unit.astype(np.uint64) * GOLDEN + place.astype(np.uint64) + known.view(np.uint64)
    slates = slates.with_columns(
        start=offsets[:-1], page=np.add.reduceat(mix(content), offsets[:-1])
    )
    slates = _affordable(slates.sort(KEY, "page"), unit, _MOST_CELLS // (units.width + 60))
    lengths = slates["length"].to_numpy().astype(np.int64)
    rows, starts = spans(slates["start"].to_numpy(), lengths), offsets_of(lengths)[:-1]
    used = np.bincount(unit[rows], minlength=units.height) > 0
    units, unit = units.filter(used), (used.cumsum() - 1)[unit[rows]]
    rewards, cluster = shown["reward"].to_numpy()[rows], slates[CLUSTER].to_numpy().repeat(lengths)
    place, known = place[rows].astype(np.int64), known[rows]

    repeated = slates[QUERY].filter(slates[QUERY].is_duplicated()).unique().to_numpy()
    places = max(
        int(shown["place"].to_numpy().max()) + 1, placements.counts.shape[1] if placements else 0
    )
    encoder = UnitEncoder.of(units, repeated, places, _insight(slates["release"]))
    blocks, *_ = encoder.blocks(units, placements)
    shape = Shape(len(encoder.levels), places)

    _, firsts, page = np.unique(slates["page"].to_numpy(), return_index=True, return_inverse=True)
    items, edges = spans(starts[firsts], lengths[firsts]), offsets_of(lengths[firsts])
    pages = Pages(
        edges, unit[items], place[items], encoder.layout(units)[unit[items]], known[items]
    )
    clicked = rewards != 0
    cells = spans(edges[page], lengths) * STATES + states(clicked, starts.repeat(lengths))
    cells, row = _numbered(cells)
    seen = Observations(pages.unit[cells // STATES], row, clicked, cluster)
    prior = priors.of_clicks(shape, encoder.levels, "known" in shown)
    clicks, curves, likelihood = _clicks(
        blocks, prior, shape, pages, *np.divmod(cells, STATES), seen
    )

    earned, amounts = rewards[clicked], None
    scale = float(earned.mean()) if len(earned) else 0.0
    if scale and np.ptp(earned):
        pairs, row = _numbered(unit[clicked] * places + place[clicked])
        seen = Observations(pairs // places, row, earned / scale, cluster[clicked])
        amounts = _amounts(blocks, pairs % places, places, seen)
    trained, widest = slates.height / profile.requests, max(profile.widest, 1)
    return ClickModel(
        encoder, placements, shape, clicks, amounts, scale, curves, likelihood, trained, widest
    )


def _affordable(slates: pl.DataFrame, unit: Ints, most_units: int) -> pl.DataFrame:
    """The first slates, as far as their distinct pages and units stay within the limits."""
    is_new = slates["page"].is_first_distinct().to_numpy()
    lengths = slates["length"].to_numpy() * is_new
    fresh = (
        pl.Series(unit[spans(slates["start"].to_numpy(), lengths)]).is_first_distinct().to_numpy()
    )
    ends = lengths.cumsum()
    return slates.head(
        int(((ends <= _MOST_ITEMS) & (fresh.cumsum()[ends - 1] <= most_units)).sum())
    )


def _numbered(cells: Ints) -> tuple[Ints, Ints]:
    """As `np.unique` with its inverse, without a sort."""
    used = np.bincount(cells) > 0
    return np.flatnonzero(used), (used.cumsum() - 1)[cells]


def _insight(releases: pl.Series) -> float:
    """Several releases that each sort by a logged score leave little room for an unlogged signal."""
    shares = np.bincount(releases.to_numpy() + 1, minlength=2) / len(releases)
    is_explained = shares[0] < 1 - _NEARLY_ALL and shares.max() < 0.9
    return _EXPLAINED if is_explained else 1.0


def _clicks(
    blocks: list[Block],
    prior: priors.Prior,
    shape: Shape,
    pages: Pages,
    items: Ints,
    state: Ints,
    seen: Observations,
) -> tuple[Estimate, Curves, float]:
    counts = np.bincount(seen.row)
    slots = pages.layout[items] * shape.places + pages.place[items]
    by_slot = indicators(slots, shape.layouts * shape.places).T.tocsr() * counts
    is_known = np.isinf(prior.mean).any()

    def expand(index: Floats, parameters: Floats) -> Expansion:
        if is_known:  # the given curve is what attention averages to, over the clicks above
            attention = shape.split(parameters)[0]
            found = Browsing(shape, parameters, pages, index).attention(items, state)
            added = found / np.exp(attention.ravel()[slots] + pages.known[items])
            attention -= np.log((by_slot @ added + 1e-9) / (by_slot.sum(axis=1) + 1e-9)).reshape(
                attention.shape
            )
        browsing = Browsing(shape, parameters, pages, index)
        chance, bend = browsing.chances(items, state)
        gain = bend / (1 - chance)
        slopes = browsing.by_index[items], browsing.by_parameters(items, state)
        return Expansion(chance, *slopes, gain, gain * bend * chance)

    rate = (seen.outcome.sum() + 0.5) / (len(seen.outcome) + 1)
    looks = (
        np.exp(shape.split(prior.mean)[0].ravel()[slots] + pages.known[items])
        @ counts
        / counts.sum()
    )
    appeal = min(rate / looks, 0.7)
    estimate = fit(blocks, prior, seen, expand, float(logit(appeal)) / 2, 1 - 2 * appeal)

    index = FeatureMatrix([block.columns for block in blocks]).forward(estimate.coefficients)
    browsing = Browsing(shape, estimate.parameters, pages, index)
    attention = browsing.attention(items, state) * (1 - browsing.trust[items])
    slopes = browsing.by_parameters(items, state)
    trust = slice(*shape.edges[1:3])
    by_trust = sparse.csr_array(
        (-browsing.trust[items], pages.place[items] + trust.start, np.arange(len(items) + 1)),
        slopes.shape,
    )
    slopes.data[2::5] = by_trust.data
    sums, filled = by_slot @ attention, by_slot.sum(axis=1)
    errors = (by_slot * attention @ slopes) @ estimate.parameter_errors
    table = shape.layouts, shape.places
    curves = Curves(filled.reshape(table), sums.reshape(table), errors.reshape(*table, -1))
    chance, hits = browsing.chances(items, state)[0], np.bincount(seen.row, seen.outcome)
    likelihood = (hits @ np.log(chance) + (counts - hits) @ np.log1p(-chance)) / counts.sum()
    return estimate, curves, float(likelihood)


def _amounts(blocks: list[Block], place: Ints, places: int, seen: Observations) -> Estimate:
    """A log-linear mean, with a variance in proportion to it. The outcomes average 1."""
    counts, slopes = np.bincount(seen.row), indicators(place, places)
    totals, squares = (np.bincount(seen.row, seen.outcome**power) for power in (1, 2))

    def expand(index: Floats, parameters: Floats) -> Expansion:
        mean = np.exp((index[seen.unit] + parameters[place]).clip(-20, 20))
        misfit = (squares - 2 * mean * totals + counts * mean**2).sum() / (counts @ mean)
        gain = np.full(len(mean), 1 / max(misfit, 1e-3))
        return Expansion(mean, np.ones(len(mean)), slopes, gain, gain * mean)

    return fit(blocks, priors.of_amounts(places), seen, expand, 0.0, 1.0)
