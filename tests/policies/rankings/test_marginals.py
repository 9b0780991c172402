from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from policies.rankings import enumeration

from slatecast.errors import InputError
from slatecast.policies.rankings.marginals import slot_marginals


def assert_close(found, expected):
    assert (found >= 0).all()
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-22)


def marginals_of_levels(levels, sizes, slots):
    """Exact marginals of a long list with few distinct scores, by counting each score's draws."""
    table, states = np.zeros((len(levels), slots)), {(0,) * len(levels): 1.0}
    for slot in range(slots):
        grown = defaultdict(float)
        for taken, chance in states.items():
            rates = (np.array(sizes) - taken) * np.exp(levels)
            for level in np.flatnonzero(rates):
                step = chance * rates[level] / rates.sum()
                table[level, slot] += step / sizes[level]
                grown[(*taken[:level], taken[level] + 1, *taken[level + 1 :])] += step
        states = grown
    return np.repeat(table, sizes, axis=0)


@pytest.mark.parametrize("slots", [1, 2, 3, 5])
def test_every_item_matches_enumeration(slots):
    lists = list(enumeration.SCORES.values())
    expected = np.vstack([enumeration.marginals(scores, slots) for scores in lists])
    assert_close(slot_marginals(*enumeration.ragged(lists), slots), expected)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    st.lists(st.floats(-1, 1), min_size=1, max_size=6), st.sampled_from([1, 5, 30, 1000]), st.data()
)
def test_rare_placements_keep_their_relative_accuracy(shape, scale, data):
    scores, slots = np.multiply(shape, scale), data.draw(st.integers(1, len(shape)))
    found = slot_marginals(*enumeration.ragged([scores]), slots)
    assert_close(found, enumeration.marginals(scores, slots))


@pytest.mark.parametrize(
    ("levels", "sizes", "slots"),
    [
        ([0.0, -0.1], [20, 22], 8),
        ([0.0, -0.1], [5, 6], 2),
        ([12.0, 2.0, 0.0, -25.0], [2, 5, 150, 40], 8),
        ([9.0, 0.0, -3.0], [3, 1000, 200_000], 5),
        ([3.0, 0.0], [40, 1100], 200),
        ([1.0, 0.0], [50, 50], 100),
        ([0.5, 0.0], [2, 6000], 1000),
    ],
)
def test_long_lists_and_slates_match_counting(levels, sizes, slots):
    found = slot_marginals(*enumeration.ragged([np.repeat(levels, sizes)]), slots)
    assert_close(found, marginals_of_levels(levels, sizes, slots))


@pytest.mark.parametrize("slope", [0.01, 0.5, 8.0, 60.0])
def test_a_long_ramp_fills_each_slot_and_places_each_item_once(slope):
    found = slot_marginals(*enumeration.ragged([np.arange(80) * slope]), 80)
    assert_close(found.sum(axis=0), 1.0)
    assert_close(found.sum(axis=1), 1.0)


def test_ties_share_their_slots_exactly():
    found = slot_marginals(*enumeration.ragged([enumeration.SCORES["ranks with ties"]]), 3)
    top, middle = [1 / 2, 1 / 2, 0], [0, 0, 1 / 3]
    assert found.tolist() == [top, [0, 0, 0], middle, top, middle, middle]


@pytest.mark.parametrize("layout", enumeration.LAYOUTS)
def test_shown_items_match_enumeration(layout):
    scores, offsets, _, shown = enumeration.random_batch(enumeration.LAYOUTS[layout], 3)
    table = np.vstack([enumeration.marginals(s, 3) for s in enumeration.SCORES.values()])
    assert_close(slot_marginals(scores, offsets, 3, shown), table[shown])


def test_shown_items_of_long_lists_match_the_full_table():
    rng = np.random.default_rng(0)
    scores, offsets = enumeration.ragged([rng.normal(0, spread, 200) for spread in range(1, 21)])
    shown = offsets[:-1, None] + [rng.permutation(200)[:8] for _ in range(20)]
    expected = slot_marginals(scores, offsets, 8)[shown]
    assert_close(slot_marginals(scores, offsets, 8, shown), expected)


def test_too_long_a_slate_is_refused():
    with pytest.raises(InputError, match="1,000 slots"):
        slot_marginals(*enumeration.ragged([np.zeros(1001)]), 1001)
