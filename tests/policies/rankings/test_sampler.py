from collections import Counter

import numpy as np
import pytest
from policies.rankings import enumeration

from slatecast.policies.rankings.sampler import draw


@pytest.mark.parametrize("slots", [1, 3, 5])
@pytest.mark.parametrize("name", enumeration.SCORES)
def test_slates_turn_up_as_often_as_enumeration_says(name, slots):
    scores, draws = enumeration.SCORES[name], 50_000
    uniforms = np.random.default_rng(0).random((1, draws, slots))
    seen = Counter(map(tuple, draw(*enumeration.shared(scores, 1), slots, uniforms)[0].tolist()))
    slates, chances = enumeration.slates(scores, slots)
    counts, expected = np.array([seen[tuple(slate)] for slate in slates]), draws * chances
    assert counts[chances > 1e-9].sum() == draws
    assert (abs(counts - expected) <= 5 * np.sqrt(expected) + 2).all()


@pytest.mark.parametrize("uniform", [0.0, 0.5, np.nextafter(1.0, 0.0)])
@pytest.mark.parametrize("scores", [*enumeration.SCORES.values(), [0.0]])
def test_no_item_repeats_at_the_ends_of_the_unit_interval(scores, uniform):
    slots = len(scores)
    slate = draw(*enumeration.shared(scores, 1), slots, np.full((1, 1, slots), uniform))
    assert sorted(slate.ravel()) == list(range(slots))


@pytest.mark.parametrize("layout", enumeration.LAYOUTS)
def test_a_slate_depends_only_on_its_list_and_its_uniforms(layout):
    scores, offsets, lists, _ = enumeration.random_batch(enumeration.LAYOUTS[layout], 4)
    uniforms = np.random.default_rng(0).random((len(lists), 3, 4))
    slates = draw(scores, offsets, lists, 4, uniforms)
    for request, sample in np.ndindex(len(lists), 3):
        start, stop = offsets[lists[request] :][:2]
        alone = uniforms[None, None, request, sample]
        expected = start + draw(*enumeration.shared(scores[start:stop], 1), 4, alone)
        np.testing.assert_array_equal(slates[request, sample], expected[0, 0])


def test_wide_gaps_give_the_sorted_order():
    rng = np.random.default_rng(0)
    scores = rng.permutation(100_000) * 1000.0
    slates = draw(*enumeration.shared(scores, 4), 300, rng.random((4, 2, 300)))
    assert (slates == np.argsort(-scores)[:300]).all()
