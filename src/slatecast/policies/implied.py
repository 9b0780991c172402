"""The uniform policy over as many items as a log's propensities imply."""

import math
from dataclasses import replace

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.fields import Field
from slatecast.data.grouping import Runs
from slatecast.data.inputs import Inputs
from slatecast.data.passes import count
from slatecast.data.roles import require
from slatecast.data.table import Table
from slatecast.errors import InputError
from slatecast.policies.policy import Policy
from slatecast.policies.stated import Meaning, uniform, uniform_by_slot

_DOUBLINGS = 1_024
#: Slots with higher numbers are counted as this one.
_LAST_SLOT = 1_000
#: Slots differ in their number of items if one is so many standard errors from them all.
_CLEARLY = 3


def implied_uniform(inputs: Inputs, meaning: Meaning | None) -> Policy:
    """Uniform over as many items as the propensities imply: in each slot, if the slots differ."""
    slot, field = inputs.roles.slot, require(inputs.table, "propensity", inputs.roles.propensity)
    # A CSV file is parsed in full only to check its rows, which the next pass does anyway.
    unchecked = Table(
        [
            replace(source, separator=None, stream=None) if source.separator else source
            for source in inputs.table.sources
        ]
    )
    unchecked.cluster = inputs.table.cluster
    try:
        bins = _inverses(unchecked, field, slot)
    except InputError:  # a blank line, or a fault to describe in full
        bins = _inverses(inputs.table, field, slot)
    if meaning in (Meaning.CONDITIONAL, Meaning.PREFIX, Meaning.JOINT):
        items, _ = _items(bins[min(bins)])
        if meaning is Meaning.JOINT:  # it counted slates
            items = items ** (1 / len(bins)) + (len(bins) - 1) / 2
        return uniform(max(round(items), len(bins)), meaning)
    pooled, _ = _items(np.sum(list(bins.values()), axis=0))
    own = {place: _items(each) for place, each in bins.items()}
    if all(abs(items - round(pooled)) < _CLEARLY * error + 0.5 for items, error in own.values()):
        return uniform(round(pooled), meaning)
    return uniform_by_slot({place: round(items) for place, (items, _) in own.items()}, meaning)


def _items(bins: Floats) -> tuple[float, float]:
    """The mean of 1 / propensity, which is unbiased for the number of items, and its error.

    Terms are cut at √n times the answer, so that one absurd propensity cannot decide it.
    """
    counts, sums = bins[:, bins[0] > 0]
    rows, items = counts.sum(), 1.0
    for _ in range(200):
        cut = np.minimum(sums / counts, items * max(math.sqrt(rows), 10))
        items, before = float(counts @ cut / rows), items
        if items == before:
            break
    return items, float(np.hypot.reduce(np.sqrt(counts) * np.abs(cut - items)) / rows)


def _inverses(table: Table, propensity: Field, slot: Field | None) -> dict[int, Floats]:
    """For each slot, the count and the sum of 1 / propensity in each doubling."""

    def bins(runs: Runs) -> dict[int, Floats]:
        inverse = 1 / runs.rows[propensity.key].to_numpy().clip(1e-290, 1)
        cells = (inverse.view(np.int64) >> 52) - 1_023
        if slot:
            slots = runs.rows[slot.key].to_numpy().clip(max=_LAST_SLOT)
            cells += slots.astype(np.int64) * _DOUBLINGS
        size = (cells.max() // _DOUBLINGS + 1) * _DOUBLINGS
        both = np.array([np.bincount(cells, None, size), np.bincount(cells, inverse, size)], float)
        by_slot = both.reshape(2, -1, _DOUBLINGS).swapaxes(0, 1)
        return {place: each for place, each in enumerate(by_slot) if each.any()}

    return dict(sorted(count(table, [propensity, *filter(None, [slot])], bins).items()))
