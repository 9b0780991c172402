import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from policies.rankings import enumeration

from slatecast.policies.rankings.prefixes import log_prefixes


@pytest.mark.parametrize("slots", [1, 3, 5])
@pytest.mark.parametrize("layout", enumeration.LAYOUTS)
def test_each_request_is_scored_on_its_list(layout, slots):
    scores, offsets, lists, shown = enumeration.random_batch(enumeration.LAYOUTS[layout], slots)
    expected = [
        enumeration.log_prefixes(scores[offsets[j] : offsets[j + 1]], slate - offsets[j])
        for j, slate in zip(lists, shown, strict=True)
    ]
    np.testing.assert_allclose(log_prefixes(scores, offsets, lists, shown), expected, atol=1e-13)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.data())
def test_nothing_cancels_at_any_scale(data):
    score = st.builds(float.__add__, st.sampled_from([0.0, 40.0, -1e3, 1e9]), st.floats(-3, 3))
    scores = data.draw(st.lists(score, min_size=1, max_size=9))
    slots = data.draw(st.integers(1, len(scores)))
    slate = data.draw(st.sampled_from([np.argsort(scores), np.argsort(scores)[::-1]]))[:slots]
    for requests in (1, 2):
        found = log_prefixes(*enumeration.shared(scores, requests), np.tile(slate, (requests, 1)))
        expected = enumeration.log_prefixes(scores, slate)
        np.testing.assert_allclose(found[-1], expected, rtol=1e-13, atol=1e-13)


def test_an_empty_batch_gives_no_rows():
    batch = enumeration.shared([0.0, 1.0], 0)
    assert log_prefixes(*batch, np.empty((0, 2), np.int64)).shape == (0, 2)


def test_numba_is_not_imported():
    code = "import sys, slatecast.policies.rankings.prefixes; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
