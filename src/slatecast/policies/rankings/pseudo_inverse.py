"""Pseudo-inverse weights for rankings (Swaminathan et al., 2017).

With 1_s the slot-item indicator of a slate, t its mean under the target, and Γ = E[1_s·1_sᵀ] under
the logger, the weight is tᵀΓ⁺1_s. It is computed as 1 + (t − m)ᵀC⁺(1_s − m), from the logger's mean
m and covariance C. The two agree whenever the logger can show what the target would, and the
second keeps a mean of 1 when C loses rank to rounding. A cell is one item in one slot.
"""

import math
from collections.abc import Sequence

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.policies.rankings.compiler import entry, inner
from slatecast.policies.rankings.layout import by_list, frozen

MAX_CELLS = 600
MAX_STEPS = 30_000_000

# Cells rarer than this count as never shown, which keeps the weights finite.
_RAREST = 1e-100
# A cell is taken as determined by the others when they leave less of its variance than this.
_TOLERANCE = 1e-12


def fits(items: int, slots: int) -> bool:
    """Whether `pseudo_inverse_weights` takes a list of this size."""
    free = min(slots, items - 1)
    return items * free <= MAX_CELLS and (
        sum(math.comb(items, k) * k * k * items for k in range(free)) <= MAX_STEPS
    )


def uniform_pseudo_inverse_weights(items: Ints, marginals: Floats, inclusions: Floats) -> Floats:
    """The weights under a uniform logger, for lists of any size.

    `items[n]` is the size of each request's list. The others are [n, slots]: the target's chance of
    each shown item in its slot, and anywhere in the slate.
    """
    slots = marginals.shape[1]
    placed = marginals.sum(axis=1) - slots / items
    # A slate of the whole list includes every item, and this term is zero.
    included = (inclusions.sum(axis=1) - slots**2 / items) / np.maximum(items - slots, 1)
    weights: Floats = 1 + (items - 1) * (placed + included * (items > slots))
    return weights


def pseudo_inverse_weights(
    scores: Floats,
    epsilon: float,
    offsets: Ints,
    lists: Ints,
    shown: Ints,
    targets: Sequence[Floats],
    pools: Floats | None = None,
) -> Floats:
    """The weights, as [targets, n], of targets given by their slot marginals, [rows, slots].

    The logger shows a Plackett–Luce slate, or with chance `epsilon` a uniform one, by `pools` as in
    `Odds`. Every list in use must pass `fits`.
    """
    out = np.ones((len(targets), len(lists)))
    if pools is None:
        pools = np.diff(offsets).repeat(np.diff(offsets)) * 1.0
    if len(targets):
        batch = frozen(scores), frozen(offsets), frozen(lists), frozen(shown), *by_list(lists)
        _fill(*batch, float(epsilon), frozen(pools), frozen(np.stack(targets)), out)
    return out


@entry
def _fill(
    scores: Floats,
    offsets: Ints,
    lists: Ints,
    shown: Ints,
    order: Ints,
    bounds: Ints,
    epsilon: float,
    pools: Floats,
    targets: Floats,
    out: Floats,
) -> None:
    for group in range(len(bounds) - 1):
        requests = order[bounds[group] : bounds[group + 1]]
        start = offsets[lists[requests[0]]]
        items = offsets[lists[requests[0]] + 1] - start
        # In a slate of the whole list, the other slots determine the last.
        slots = min(shown.shape[1], items - 1)
        means, pairs = _moments(scores[start : start + items], slots)
        scales = _correlate(means, pairs, pools[start : start + items], epsilon)
        factor, pivots = _factorise(pairs)
        effects = np.empty(len(means))
        for target in range(len(targets)):
            for slot in range(slots):
                for item in range(items):
                    cell = slot * items + item
                    effects[cell] = (targets[target, start + item, slot] - means[cell]) * scales[
                        cell
                    ]
            solution = _solve(factor, pivots, effects)
            centre = 0.0
            for cell in pivots:
                solution[cell] *= scales[cell]
                centre += solution[cell] * means[cell]
            for request in requests:
                out[target, request] -= centre
                for slot in range(slots):
                    out[target, request] += solution[slot * items + shown[request, slot] - start]


@inner
def _moments(scores: Floats, slots: int) -> tuple[Floats, Floats]:
    """The chance of each cell, and of each pair of cells with the earlier slot first.

    What comes next depends on the set shown so far, not on its order. So step through the sets of
    each size in colexicographic order, with the chance of each, and in `placed[set, j, p]` the
    chance of it with its p-th member in slot j.
    """
    items = len(scores)
    means, pairs = np.zeros(slots * items), np.zeros((slots * items, slots * items))
    choose = np.zeros((items + 1, slots + 1), np.int64)
    rates = np.empty((items, items))
    choose[0, 0] = 1
    for a in range(items):
        for k in range(slots + 1):
            choose[a + 1, k] = choose[a, k] + (choose[a, k - 1] if k else 0)
        for b in range(items):
            rates[a, b] = math.exp(min(scores[b] - scores[a], 0.0))

    chances, placed = np.zeros(1), np.zeros((1, 0, 0))
    chances[0] = 1.0
    members, nexts = np.empty(slots + 1, np.int64), np.empty(items)
    for k in range(slots):
        sets = choose[items, k + 1] if k + 1 < slots else 0
        grown_chances, grown = np.zeros(sets), np.zeros((sets, k + 1, k + 1))
        for p in range(k):
            members[p] = p
        members[k] = items
        for rank in range(len(chances)):
            _softmax_of_rest(scores, rates, members[:k], nexts)
            _add(means[k * items :], chances[rank], nexts)
            for j in range(k):
                for p in range(k):
                    _add(pairs[j * items + members[p]][k * items :], placed[rank, j, p], nexts)

            # The rank of a set is Σ C(p-th member, p + 1); `others` omits the newcomer's term.
            others = place = 0
            for p in range(k):
                others += choose[members[p], p + 2]
            for item in range(items if sets else 0):
                if item == members[place]:
                    others += choose[item, place + 1] - choose[item, place + 2]
                    place += 1
                    continue
                union = others + choose[item, place + 1]
                grown_chances[union] += chances[rank] * nexts[item]
                grown[union, k, place] += chances[rank] * nexts[item]
                for j in range(k):
                    for p in range(k):
                        grown[union, j, p + (p >= place)] += placed[rank, j, p] * nexts[item]

            for p in range(k):
                if members[p] + 1 < members[p + 1]:
                    members[p] += 1
                    break
                members[p] = p
        chances, placed = grown_chances, grown
    return means, pairs


@inner
def _softmax_of_rest(scores: Floats, rates: Floats, taken: Ints, out: Floats) -> None:
    out[:] = 1.0
    for item in taken:
        out[item] = 0.0
    best, peak = 0, -math.inf
    for item in range(len(out)):
        if scores[item] > peak and out[item]:
            best, peak = item, scores[item]
    total = 0.0
    for item in range(len(out)):
        out[item] *= rates[best, item]
        total += out[item]
    for item in range(len(out)):
        out[item] /= total


@inner
def _correlate(means: Floats, pairs: Floats, pools: Floats, epsilon: float) -> Floats:
    """Mix in the uniform logger and turn `pairs` into correlations. Returns 1 / deviation.

    The likeliest cell of each slot is left out, with a scale of 0. The others determine it, and its
    variance would be lost to rounding when it is almost sure.
    """
    cells, items = len(means), len(pools)
    scales = np.zeros(cells)
    for first in range(0, cells, items):
        likeliest = first
        for cell in range(first, first + items):
            means[cell] = (1 - epsilon) * means[cell] + epsilon / pools[cell - first]
            if means[cell] > _RAREST:
                scales[cell] = 1 / math.sqrt(means[cell] * (1 - means[cell]))
            if means[cell] > means[likeliest]:
                likeliest = cell
        scales[likeliest] = 0.0
    for a in range(cells):
        pairs[a, a] = 1.0 if scales[a] else 0.0
        slot, item = divmod(a, items)
        for b in range(a + 1, cells):
            both = (1 - epsilon) * pairs[a, b]
            if b >= (slot + 1) * items and b % items != item:
                both += epsilon / (pools[item] * max(pools[b % items] - 1, 1.0))
            pairs[a, b] = pairs[b, a] = (both - means[a] * means[b]) * scales[a] * scales[b]
    return scales


@inner
def _factorise(matrix: Floats) -> tuple[Floats, Ints]:
    """Cholesky with pivoting, up to the numerical rank: `matrix` is factorᵀ·factor.

    An eigendecomposition would leak the rounding of rare cells' huge weights into the common ones.
    """
    size = len(matrix)
    factor, pivots, left = np.zeros((size, size)), np.empty(size, np.int64), np.empty(size)
    for cell in range(size):
        left[cell] = matrix[cell, cell]
    for rank in range(size):
        pivot = 0
        for cell in range(size):
            if left[cell] > left[pivot]:
                pivot = cell
        if left[pivot] < _TOLERANCE:
            return factor, pivots[:rank]
        scale = 1 / math.sqrt(left[pivot])
        _add(factor[rank], scale, matrix[pivot])
        for row in range(rank):
            _add(factor[rank], -scale * factor[row, pivot], factor[row])
        for cell in range(size):
            left[cell] -= factor[rank, cell] ** 2
        pivots[rank], left[pivot] = pivot, 0.0
    return factor, pivots


@inner
def _solve(factor: Floats, pivots: Ints, vector: Floats) -> Floats:
    """Solve factorᵀ·factor·x = vector on the pivots, with x = 0 elsewhere. Spoils `vector`."""
    halfway, solution = np.empty(len(pivots)), np.zeros(len(vector))
    for row in range(len(pivots)):
        halfway[row] = vector[pivots[row]] / factor[row, pivots[row]]
        _add(vector, -halfway[row], factor[row])
    for row in range(len(pivots) - 1, -1, -1):
        rest = halfway[row]
        for cell in pivots[row + 1 :]:
            rest -= factor[row, cell] * solution[cell]
        solution[pivots[row]] = rest / factor[row, pivots[row]]
    return solution


@inner
def _add(total: Floats, times: float, vector: Floats) -> None:
    for i in range(len(vector)):
        total[i] += times * vector[i]
