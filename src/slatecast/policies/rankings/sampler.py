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
# Nodes are unsigned, as an index then needs no check for wrapping round.
_ONE = np.uint64(1)


def draw(scores: Floats, offsets: Ints, lists: Ints, slots: int, uniforms: Floats) -> Ints:
    """Slates as indexes into `scores`, from uniforms in [0, 1); both are [n, draws, slots]."""
    out = np.empty((len(lists), uniforms.shape[1], slots), np.int64)
    _fill(frozen(scores), frozen(offsets), frozen(lists), frozen(uniforms), *by_list(lists), out)
    return out


@entry
def _fill(
    scores: Floats,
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
        full = np.empty((2 * size, 3))
        for item in range(size):
            peak = full[size + item, _PEAK] = np.rint(scores[start + item] / _STEP) * _STEP
            full[size + item, _MASS] = math.exp(scores[start + item] - peak)
        for parent in range(size - 1, 0, -1):
            left = 2 * parent
            _merge(full, np.uint64(left), full[left, _PEAK], full[left, _MASS])
        tree = full.copy()

        for request in requests:
            for sample in range(draws):
                for slot in range(slots):
                    node = _descend(tree, np.uint64(size), uniforms[request, sample, slot])
                    out[request, sample, slot] = start + np.int64(node) - size
                    peak, mass = -math.inf, 0.0
                    while node > _ONE and slot < slots - 1:
                        tree[node, _PEAK], tree[node, _MASS] = peak, mass
                        peak, mass = _merge(tree, node, peak, mass)
                        node >>= _ONE
                for slot in range(slots - 1):
                    node = np.uint64(out[request, sample, slot] - start + size)
                    while node:
                        for part in range(3):
                            tree[node, part] = full[node, part]
                        node >>= _ONE


@inner
def _merge(tree: Floats, node: np.uint64, peak: float, mass: float) -> tuple[float, float]:
    """Set the parent of a node that has this peak and mass, and return the parent's."""
    other_peak, other = tree[node ^ _ONE, _PEAK], tree[node ^ _ONE, _MASS]
    if peak != other_peak:
        gap = abs(peak - other_peak)
        lower = math.exp(-gap) if gap < 700.0 else 0.0
        mass, other = (mass, other * lower) if peak > other_peak else (mass * lower, other)
        peak = max(peak, other_peak)
    parent, total = node >> _ONE, mass + other
    tree[parent, _PEAK], tree[parent, _MASS] = peak, total
    tree[parent, _SHARE] = (other if node & _ONE else mass) / total
    return peak, total


@inner
def _descend(tree: Floats, size: np.uint64, uniform: float) -> np.uint64:
    node, width = _ONE, 1.0
    while node < size:
        share = tree[node, _SHARE]
        # Rounding would otherwise lead into an empty child.
        right = (uniform >= width * share) & (share < 1.0)
        uniform -= right * width * share
        width *= abs(right - share)
        node = node + node + np.uint64(right)
    return node
