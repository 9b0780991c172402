"""The chance of a slate's first slots.

A sum of exponentials is kept as a pair, `exp(peak) * mass`: one logarithm would round the mass
away beside a score of 1e9.
"""

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.data.grouping.runs import offsets_of, spans
from slatecast.policies.rankings.layout import by_list

# Adds nothing to a mass of 1 or more, and keeps exp off its slow path for underflow.
_FLOOR = -100.0
_ABSENT = -1e300
# Scores this near 0 need no shift to keep exp in range, which halves the work.
_MODERATE = 300.0
# Copying a list for each of its requests costs less than a turn of the loop, up to so many scores.
_COPIED = 4_000


def log_prefixes(scores: Floats, offsets: Ints, lists: Ints, shown: Ints) -> Floats:
    """The log chance of slots 1 to l, for each request and each l."""
    order, bounds = by_list(lists)
    if len(bounds) > len(lists):
        peak, mass = (part[lists] for part in _unshown_in_own_lists(scores, offsets, shown))
    else:
        peak, mass = np.empty((2, len(lists)))
        sizes, counts = np.diff(offsets)[lists], np.diff(bounds)
        is_copied = (sizes[order[bounds[:-1]]] - 2 * shown.shape[1]) * counts < _COPIED
        if len(own := order[is_copied.repeat(counts)]):
            starts, edges = offsets[lists[own]], offsets_of(sizes[own])
            moved = shown[own] + (edges[:-1] - starts)[:, None]
            copies = scores[spans(starts, sizes[own])]
            peak[own], mass[own] = _unshown_in_own_lists(copies, edges, moved)
        for first, last in zip(bounds[:-1][~is_copied], bounds[1:][~is_copied], strict=True):
            requests = order[first:last]
            start, stop = offsets[lists[requests[0]] :][:2]
            peak[requests], mass[requests] = _unshown_in_shared_list(
                scores[start:stop], shown[requests] - start
            )

    # From the last slot up, what is left to choose from only grows, so nothing cancels.
    steps = np.ascontiguousarray(scores[shown].T)
    for step in steps[::-1]:
        below, peak = peak, np.maximum(peak, step)
        step -= peak
        mass = mass * _exp(below - peak) + _exp(step)
        step -= np.log(mass)
    return np.cumsum(steps.T, axis=1)


def _exp(gaps: Floats) -> Floats:
    rates = np.maximum(gaps, _FLOOR)
    return np.exp(rates, out=rates)


def _unshown_in_own_lists(scores: Floats, offsets: Ints, shown: Ints) -> tuple[Floats, Floats]:
    if scores.min(initial=0) > -_MODERATE and scores.max(initial=0) < _MODERATE:
        rates = np.exp(scores[: offsets[-1]])
        rates[shown] = 0.0
        total = np.add.reduceat(rates, offsets[:-1])
        return np.log(total, out=np.full_like(total, _ABSENT), where=total > 0), np.ones_like(total)
    rest = scores[: offsets[-1]].copy()
    rest[shown] = _ABSENT
    peak = np.maximum.reduceat(rest, offsets[:-1])
    rest[offsets[0] :] -= np.repeat(peak, np.diff(offsets))
    np.exp(np.maximum(rest, _FLOOR, out=rest), out=rest)
    return peak, np.add.reduceat(rest, offsets[:-1])


def _unshown_in_shared_list(scores: Floats, shown: Ints) -> tuple[Floats, Floats]:
    """Add up the unshown among the best slots + 1 items; subtract the shown from the others.

    One of those best is unshown, and outweighs any item subtracted, so subtracting is safe.
    """
    requests, slots = shown.shape
    size = min(slots + 1, len(scores))
    head = np.argpartition(scores, -size)[-size:]
    cut = scores[head].min()
    tail = _exp(np.minimum(scores, cut) - cut)
    tail[head] = 0.0

    column = np.full(len(scores), size)
    column[head] = np.arange(size)
    rest = np.tile(np.append(scores[head], _ABSENT), (requests, 1))
    np.put_along_axis(rest, column[shown], _ABSENT, axis=1)
    peak = rest.max(axis=1)
    tail_mass = (tail.sum() - tail[shown].sum(axis=1)) * _exp(np.minimum(cut - peak, 0.0))
    return peak, _exp(rest - peak[:, None]).sum(axis=1) + tail_mass
