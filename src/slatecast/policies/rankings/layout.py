"""Arranges a batch for the kernels."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from slatecast.arrays import Ints

Scalar = TypeVar("Scalar", bound=np.generic)


def by_list(lists: Ints) -> tuple[Ints, Ints]:
    """Group the requests: `order[bounds[g]:bounds[g + 1]]` are those that share one list."""
    order = np.argsort(lists, kind="stable")
    return order, np.flatnonzero(np.diff(lists[order], prepend=-1, append=-1))


def frozen(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """A read-only view in C order, as Numba would compile anew for each other kind of array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
