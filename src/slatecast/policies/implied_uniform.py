"""The uniform policy of a log without candidates, where the log shows how many items there were.

The mean of 1 / propensity is the mean number of items that a request chose among. Each request's
own number is known in two cases only. If a slot's propensities are all equal, they give it. If the
log names as many items as that mean, or its items' propensities add up to 1, every request must
have chosen among all of them.
"""

import math

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.grouping.passes import count
from slatecast.data.grouping.runs import Runs
from slatecast.data.inputs import Inputs
from slatecast.data.roles import require
from slatecast.errors import InputError
from slatecast.policies.policy import Policy
from slatecast.policies.stated import Meaning, uniform, uniform_by_slot

_DOUBLINGS = 1_024
#: Slots with higher numbers are counted as this one.
_LAST_SLOT = 1_000
#: Two numbers of items differ if they are so many standard errors apart.
_CLEARLY = 3
#: A log with fewer rows can tell only if few of them, at most this share, show an item just once.
_FEW_ROWS, _LONE = 500, 0.05
#: In fewer rows, propensities may add up to 1 by chance, and counts of items agree.
_TELLING = 50
#: Items are counted by their hash, in this many cells.
_CELLS, _SHOWINGS = 2**18, -1


def implied_uniform(inputs: Inputs, meaning: Meaning | None) -> Policy:
    """Uniform over as many items as the propensities imply: in each slot, if the slots differ."""
    if inputs.roles.slot and inputs.roles.slot.is_grid:
        raise InputError(
            "The number of items is not inferred for pages of shelves.\n"
            "Give --candidates, or say how many there were, as in --policy 'uniform(100)'."
        )
    ranked = meaning in (Meaning.CONDITIONAL, Meaning.PREFIX, Meaning.JOINT)
    bins = _counted(inputs, ranked)
    showings, slots = bins.pop(_SHOWINGS, None), len(bins)
    if ranked:  # the first slot chose among all the items
        bins = {min(bins): bins[min(bins)]}

    def items(choices: float) -> float:
        """Joint propensities count slates."""
        return choices ** (1 / slots) + (slots - 1) / 2 if meaning is Meaning.JOINT else choices

    own = {place: _choices(each) for place, each in bins.items()}
    means, errors = np.array([*own.values()]).T
    if not all(map(_is_constant, bins.values())):
        mean = means.sum()
        # A log that is too small to tell must not pass by its wide error.
        error = min(_CLEARLY * np.hypot.reduce(errors), mean / 2)
        least, most = items(mean - error) - len(own) / 2, items(mean + error) + len(own) / 2
        if showings is None or not _is_one_list(showings, 0 if ranked else slots, least, most):
            raise _unknown(inputs, max(round(items(means.mean())), 1), showings is not None)
    pooled = items(_choices(np.sum([*bins.values()], axis=0))[0])
    if ranked:
        return uniform(max(round(pooled), slots), meaning)
    if (abs(means - round(pooled)) < _CLEARLY * errors + 0.5).all():
        return uniform(round(pooled), meaning)
    return uniform_by_slot({place: round(mean) for place, (mean, _) in own.items()}, meaning)


def _unknown(inputs: Inputs, mean: int, has_items: bool) -> InputError:
    why = (
        "the items that it names do not bear that out"
        if has_items
        else "it has no item column to check that by"
    )
    return InputError(
        f"{inputs.table.name} does not show how many items each request chose among, which the "
        f"weights toward uniform depend on. The propensities imply about {mean:,} on average, but "
        f"{why}.\nGive --candidates, or --policy COLUMN with 1 / each request's number of items. "
        f"If every request chose among as many, say so, as in --policy 'uniform({mean})'."
    )


def _choices(bins: Floats) -> tuple[float, float]:
    """The mean of 1 / propensity, and its standard error.

    Terms are cut at √n times the answer, so that one absurd propensity cannot decide it.
    """
    counts, sums, _ = bins[:, bins[0] > 0]
    rows, items = counts.sum(), 1.0
    for _ in range(200):
        cut = np.minimum(sums / counts, items * max(math.sqrt(rows), 10))
        items, before = float(counts @ cut / rows), items
        if items == before:
            break
    return items, float(np.hypot.reduce(np.sqrt(counts) * np.abs(cut - items)) / rows)


def _is_constant(bins: Floats) -> bool:
    rows, total, squares = bins.sum(axis=1)
    return math.isclose(squares / rows, (total / rows) ** 2, rel_tol=1e-9)


def _is_one_list(showings: Floats, slots: int, least: float, most: float) -> bool:
    """Whether all requests chose among the same items. `slots` is 0 for a ranking."""
    (times, chances), shown, rows = showings, showings[0] > 0, showings[0].sum()
    total = (chances[shown] / times[shown]).sum()
    if rows > _TELLING and 0.9 * slots < total < 1.01 * slots:
        return True
    once, twice = (np.count_nonzero(times == each) for each in (1, 2))
    if rows < _FEW_ROWS and once > max(_LONE * rows, 4):
        return False
    unseen = once * (once - 1) / (2 * (twice + 1))  # Chao, 1984
    error = _CLEARLY * math.sqrt(unseen) if rows > _TELLING else 0
    return bool(least - error <= shown.sum() + unseen <= most + error)


def _counted(inputs: Inputs, ranked: bool) -> dict[int, Floats]:
    """For each slot, the sums of 1, 1 / propensity and its square, in each doubling.

    `_SHOWINGS` has how often each item was shown, and the sum of its propensities: in each slot,
    unless the slate is `ranked`.
    """
    slot, item = inputs.roles.slot, inputs.roles.item
    propensity = require(inputs.table, "propensity", inputs.roles.propensity)

    def sums(runs: Runs) -> dict[int, Floats]:
        inverse = 1 / runs.rows[propensity.key].to_numpy().clip(1e-140, 1)
        slots = np.zeros(len(inverse), np.int64)
        if slot:
            slots = runs.rows[slot.key].to_numpy().clip(max=_LAST_SLOT).astype(np.int64)
        cells = (inverse.view(np.int64) >> 52) - 1_023 + slots * _DOUBLINGS
        size = (slots.max() + 1) * _DOUBLINGS
        powers = np.array(
            [np.bincount(cells, each, size) for each in (None, inverse, inverse**2)], float
        )
        by_slot = powers.reshape(3, -1, _DOUBLINGS).swapaxes(0, 1)
        found = {place: each for place, each in enumerate(by_slot) if each.any()}
        if item:
            hashes = runs.rows[item.key].cast(str).hash().to_numpy().view(np.int64)
            cells = (hashes if ranked else hashes + slots) & (_CELLS - 1)
            found[_SHOWINGS] = np.array(
                [np.bincount(cells, w, _CELLS) for w in (None, 1 / inverse)]
            )
        return found

    fields = [propensity, *filter(None, [slot, item])]
    return dict(sorted(count(inputs.table, fields, sums).items()))
