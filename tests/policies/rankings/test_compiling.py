"""`leaf` rests on an option that Numba does not document."""

import numpy as np
import pytest
from numba import njit
from numba.core.errors import NumbaError

from slatecast.policies.rankings.compiling import leaf


def test_a_leaf_is_compiled_without_the_runtime_that_counts_references():
    @leaf
    def allocating(size):
        return np.empty(size).size

    with pytest.raises(NumbaError, match="NRT"):
        njit(lambda: allocating(3))()
