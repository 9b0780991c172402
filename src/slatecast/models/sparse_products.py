"""The compiled part of a design's Gram matrix."""

import numpy as np
from numpy.typing import NDArray

from slatecast.arrays import Floats, Ints, Keys
from slatecast.policies.rankings.compiler import entry


@entry
def add_products(
    rows: Ints,
    roots: Floats,
    dense: Floats,
    starts: Keys,
    places: NDArray[np.uint32],
    values: Floats,
    out: Floats,
) -> None:
    """Add each sparse entry times its row's dense ones, and each pair of sparse entries once.

    SciPy's product is several times slower, as it takes every pair twice and makes a sparse result.
    """
    split = np.uint64(dense.shape[1])  # unsigned indexes need no check for wrapping round
    for at, row in enumerate(rows):
        for i in range(starts[row], starts[row + 1]):
            place, value = places[i], values[i] * roots[row]
            for column in range(split):
                out[place, column] += value * dense[at, column]
            value *= roots[row]
            out[place, split + place] += value * values[i] / 2
            for j in range(starts[row], i):
                out[place, split + places[j]] += value * values[j]
