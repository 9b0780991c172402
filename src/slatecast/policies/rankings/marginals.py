"""The chance of an item in a slot."""

import math

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.errors import InputError
from slatecast.policies.rankings.compiler import entry, inner
from slatecast.policies.rankings.layout import frozen
from slatecast.policies.rankings.quadrature import GAP, MAX_SLOTS, integrate


def slot_marginals(scores: Floats, offsets: Ints, slots: int, items: Ints | None = None) -> Floats:
    """The chance of every item in every slot, as [item, slot]. Fewer `items` are quicker."""
    if slots > MAX_SLOTS:
        raise InputError(
            f"Slot marginals of a ranking reach {MAX_SLOTS:,} slots, and a slate has {slots:,}. "
            "Keep only the top slots, or use an estimator that needs no marginals, such as rips."
        )
    is_wanted = np.full(len(scores), items is None)
    if items is not None:
        is_wanted[items] = True
    rows = np.where(is_wanted, is_wanted.cumsum() - 1, -1)
    out = np.zeros((np.count_nonzero(is_wanted), slots))
    _fill(frozen(scores), frozen(offsets), rows, out)
    return out if items is None else out[rows[items]]


@entry
def _fill(scores: Floats, offsets: Ints, rows: Ints, out: Floats) -> None:
    for j in range(len(offsets) - 1):
        own = slice(offsets[j], offsets[j + 1])
        if rows[own].max() >= 0:
            _fill_list(scores[own], rows[own], out)


@inner
def _fill_list(scores: Floats, rows: Ints, out: Floats) -> None:
    """Write item i's marginals to `out[rows[i]]`, unless rows[i] < 0.

    Wide gaps among the best scores cut the list into tiers, each with a run of slots to itself.
    """
    slots = out.shape[1]
    best = _best(scores, slots)
    tier, tier_rows = np.empty(len(scores)), np.empty(len(scores), np.int64)
    first = 0
    for last in range(slots):
        cut = scores[best[last]]
        if last + 1 < slots and cut - scores[best[last + 1]] <= GAP:
            continue
        size = width = last + 1 - first
        for i in range(width):
            tier[i], tier_rows[i] = scores[best[first + i]] - cut, rows[best[first + i]]
        tied = tier[0] == 0.0
        if last + 1 == slots:
            for i in range(len(scores)):
                gap = scores[i] - cut
                if -GAP <= gap < 0.0 or (gap == 0.0 and i > best[last]):
                    tier[size], tier_rows[size] = gap, rows[i]
                    tied &= gap == 0.0
                    size += 1
        if tied or width == 1:
            _fill_softmax(tier[:size], tier_rows, first, width, out)
        else:
            integrate(tier[:size], tier_rows, first, width, out)
        first = last + 1


@inner
def _best(scores: Floats, count: int) -> Ints:
    """The indexes of the highest scores, in order; of equal ones, the earlier."""
    best, bar = np.empty(count, np.int64), -math.inf
    for i in range(len(scores)):
        if scores[i] > bar:
            place = min(i, count - 1)
            while place > 0 and scores[i] > scores[best[place - 1]]:
                best[place] = best[place - 1]
                place -= 1
            best[place] = i
            bar = scores[best[count - 1]] if i >= count - 1 else bar
    return best


@inner
def _fill_softmax(scores: Floats, rows: Ints, first: int, slots: int, out: Floats) -> None:
    total = 0.0
    for score in scores:
        total += math.exp(score)
    for i in range(len(scores)):
        if rows[i] >= 0:
            out[rows[i], first : first + slots] = math.exp(scores[i]) / total
