"""Draws rankings by walking down a binary tree of sums.

Node j has the children 2j and 2j + 1, and the items are the leaves. A node holds its items' total
rate as `exp(peak) * mass`, and its left child's share of that. Taking an item out recomputes the
nodes above it from their children, so nothing is subtracted, however large the item was.
Peaks are multiples of 256, so that most lists have only one, and their masses simply add.
"""

import math

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.policies.rankings.compiler import entry, inner
from slatecast.policies.rankings.layout import by_list, frozen

_PEAK, _MASS, _SHARE = range(3)
_STEP = 256.0
_BELOW_ONE = math.nextafter(1.0, 0.0)


def draw(scores: Floats, offsets: Ints, lists: Ints, slots: int, uniforms: Floats) -> Ints:
    """Slates as indexes into `scores`, from uniforms in [0, 1); both are [n, draws, slots]."""
    out = np.empty((len(lists), uniforms.shape[1], slots), np.int64)
    peaks = np.rint(scores / _STEP) * _STEP
    rates = peaks, np.exp(scores - peaks)
    _fill(*rates, frozen(offsets), frozen(lists), frozen(uniforms), *by_list(lists), out)
    return out


@entry
def _fill(
    peaks: Floats,
    masses: Floats,
    offsets: Ints,
    lists: Ints,
    uniforms: Floats,
    order: Ints,
    bounds: Ints,
    out: Ints,
) -> None:
    _, draws, slots = out.shape
    for group in range(len(bounds) - 1):
        requests = order[bounds[group] : bounds[group + 1]]
        start = offsets[lists[requests[0]]]
        size = offsets[lists[requests[0]] + 1] - start
        tree = np.empty((2 * size, 3))
        for item in range(size):
            _set(tree, size + item, peaks[start + item], masses[start + item], 0.0)
        for node in range(size - 1, 0, -1):
            _merge(tree, node)
        full = tree.copy() if len(requests) * draws > 1 else tree

        for request in requests:
            for sample in range(draws):
                for slot in range(slots):
                    node = _descend(tree, size, uniforms[request, sample, slot])
                    out[request, sample, slot] = start + node - size
                    if slot < slots - 1:
                        _set(tree, node, -math.inf, 0.0, 0.0)
                        while node := node >> 1:
                            _merge(tree, node)
                for slot in range(slots - 1 if full is not tree else 0):
                    node = out[request, sample, slot] - start + size
                    while node:
                        _set(tree, node, full[node, _PEAK], full[node, _MASS], full[node, _SHARE])
                        node >>= 1


@inner
def _set(tree: Floats, node: int, peak: float, mass: float, share: float) -> None:
    tree[node, _PEAK], tree[node, _MASS], tree[node, _SHARE] = peak, mass, share


@inner
def _merge(tree: Floats, node: int) -> None:
    left_peak, right_peak = tree[2 * node, _PEAK], tree[2 * node + 1, _PEAK]
    left, right, peak = tree[2 * node, _MASS], tree[2 * node + 1, _MASS], max(left_peak, right_peak)
    if left_peak != right_peak:
        gap = abs(left_peak - right_peak)
        lower = math.exp(-gap) if gap < 700.0 else 0.0
        left, right = (left, right * lower) if left_peak == peak else (left * lower, right)
    _set(tree, node, peak, left + right, left / (left + right))


@inner
def _descend(tree: Floats, size: int, uniform: float) -> int:
    node = 1
    while node < size:
        share = tree[node, _SHARE]
        right = uniform >= share
        # Rounding up to 1 would lead into an empty child.
        uniform = min((uniform - right * share) / abs(right - share), _BELOW_ONE)
        node = 2 * node + right
    return node
