"""Boosted trees as tables, after QuickScorer (Lucchese et al., 2015).

A split that sends a row right rules out the leaves on its left, and the row ends in the first leaf
that no split rules out. So each column's value gives a mask of leaves for all trees at once.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slatecast.arrays import Floats, Mask

#: A bit of a mask for each.
MOST_LEAVES = 16
#: Few enough rows for their masks to stay in a core's cache.
_CHUNK = 512
_ALL = np.uint16(2**MOST_LEAVES - 1)


@dataclass(frozen=True)
class Splits:
    """All trees' splits on one column."""

    column: int
    #: The upper ends of its bins. A last bin holds whatever is above them.
    edges: Floats
    #: The leaves that remain possible, by [bin, tree].
    masks: NDArray[np.uint16]


@dataclass(frozen=True)
class Trees:
    baseline: float
    #: By [tree, leaf from the left].
    leaves: Floats
    splits: list[Splits]

    @classmethod
    def of(cls, boosted: Any, codes: Floats) -> "Trees":
        """From a `HistGradientBoostingRegressor`, whose first training columns were `codes`.

        scikit-learn has no public form of these trees. A test holds this one to its predictions.
        """
        trees = [each for (each,) in boosted._predictors]
        leaves = np.zeros((len(trees), MOST_LEAVES))
        found: dict[int, list[tuple[int, Any, int]]] = defaultdict(list)

        def walk(tree: int, place: int, first: int) -> int:
            """Numbers the leaves below a node from `first`, and returns the next number."""
            node = trees[tree].nodes[place]
            if node["is_leaf"]:
                leaves[tree, first] = node["value"]
                return first + 1
            middle = walk(tree, node["left"], first)
            found[int(node["feature_idx"])].append((tree, node, 2**middle - 2**first))
            return walk(tree, node["right"], middle)

        for tree in range(len(trees)):
            walk(tree, 0, 0)
        splits = []
        for column, nodes in sorted(found.items()):
            known = np.unique(codes[:, column]).astype(int) if column < codes.shape[1] else None
            thresholds = [node["num_threshold"] for _, node, _ in nodes]
            edges = np.unique(thresholds) if known is None else np.arange(known[-1] + 1.0)
            masks = np.full((len(edges) + 1, len(trees)), _ALL)
            for tree, node, left_leaves in nodes:
                masks[~_left(trees[tree], node, edges, known), tree] &= ~np.uint16(left_leaves)
            splits.append(Splits(column, edges, masks))
        return cls(boosted._baseline_prediction.item(), leaves, splits)

    def __call__(self, matrix: Floats) -> Floats:
        bins = [np.searchsorted(each.edges, matrix[:, each.column]) for each in self.splits]
        values, before = np.empty(len(matrix)), np.arange(len(self.leaves)) * MOST_LEAVES - 1
        for start in range(0, len(matrix), _CHUNK):
            rows = slice(start, start + _CHUNK)
            masks = np.full((len(values[rows]), len(self.leaves)), _ALL)
            for each, found in zip(self.splits, bins, strict=True):
                masks &= each.masks.take(found[rows], axis=0)
            lowest = np.bitwise_count(masks ^ (masks - np.uint16(1)))  # counting from 1
            values[rows] = self.leaves.take(before + lowest).sum(axis=1)
        return self.baseline + values


def _left(tree: Any, node: Any, edges: Floats, known: NDArray[Any] | None) -> Mask:
    """Which bins go left. `known` has a categorical column's codes, in scikit-learn's order."""
    if known is None:
        return np.append(edges <= node["num_threshold"], False)
    left, ranks = np.full(len(edges) + 1, bool(node["missing_go_to_left"])), np.arange(len(known))
    left[known] = tree.raw_left_cat_bitsets[node["bitset_idx"], ranks // 32] >> ranks % 32 & 1
    return left
