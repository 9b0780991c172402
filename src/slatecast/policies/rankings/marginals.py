"""The chance of an item in a slot."""

import math

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.errors import InputError
from slatecast.policies.rankings.compiler import entry, inner
from slatecast.policies.rankings.layout import by_list, frozen
from slatecast.policies.rankings.quadrature import GAP, MAX_SLOTS, integrate


def slot_marginals(scores: Floats, offsets: Ints, slots: int) -> Floats:
    """The chance of every item in every slot, as [rows, slots]."""
    _check_length(slots)
    out = np.zeros((len(scores), slots))
    _fill_all(frozen(scores), frozen(offsets), np.arange(len(scores)), out)
    return out


def shown_marginals(scores: Floats, offsets: Ints, lists: Ints, shown: Ints) -> Floats:
    """The chance of each shown item in its slot."""
    return shown_marginals_and_inclusions(scores, offsets, lists, shown)[0]


def shown_marginals_and_inclusions(
    scores: Floats, offsets: Ints, lists: Ints, shown: Ints
) -> tuple[Floats, Floats]:
    """The chance of each shown item in its slot, and anywhere in the slate."""
    _check_length(shown.shape[1])
    out = np.zeros((2, *shown.shape))
    _fill_shown(frozen(scores), frozen(offsets), frozen(lists), frozen(shown), *by_list(lists), out)
    return out[0], out[1]


def _check_length(slots: int) -> None:
    if slots > MAX_SLOTS:
        raise InputError(
            f"Slot marginals of a ranking reach {MAX_SLOTS:,} slots, and a slate has {slots:,}. "
            "Keep only the top slots, or use an estimator that needs no marginals, such as rips."
        )


@entry
def _fill_all(scores: Floats, offsets: Ints, rows: Ints, out: Floats) -> None:
    for j in range(len(offsets) - 1):
        _fill_list(scores[offsets[j] : offsets[j + 1]], rows[offsets[j] : offsets[j + 1]], out)


@entry
def _fill_shown(
    scores: Floats, offsets: Ints, lists: Ints, shown: Ints, order: Ints, bounds: Ints, out: Floats
) -> None:
    slots = shown.shape[1]
    for group in range(len(bounds) - 1):
        requests = order[bounds[group] : bounds[group + 1]]
        start, stop = offsets[lists[requests[0]]], offsets[lists[requests[0]] + 1]
        rows = np.empty(stop - start, np.int64)
        rows[:] = -1
        wanted = 0
        for request in requests:
            for item in shown[request]:
                if rows[item - start] < 0:
                    rows[item - start] = wanted
                    wanted += 1
        table = np.zeros((wanted, slots))
        _fill_list(scores[start:stop], rows, table)
        for request in requests:
            for slot in range(slots):
                row = rows[shown[request, slot] - start]
                out[0, request, slot] = table[row, slot]
                for k in range(slots):
                    out[1, request, slot] += table[row, k]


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
