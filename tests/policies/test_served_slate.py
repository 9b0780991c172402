from collections import Counter

import logs
import numpy as np
import pytest

import slatecast as sc

SCORES = [1.0, 0.0, 1.0, -0.5]


@pytest.mark.parametrize(("rule", "choose"), [("softmax", logs.softmax), ("top", logs.best)])
def test_rankings_come_as_often_as_their_propensities_say(rule, choose):
    chances, rng = logs.rankings(SCORES, 2, choose, epsilon=0.3), np.random.default_rng(0)
    served = [sc.serve(SCORES, 2, rule=rule, epsilon=0.3, rng=rng) for _ in range(2_000)]
    for each in served[:100]:
        assert each.propensities.prod() == pytest.approx(chances[tuple(each.items)])
    counts = Counter(tuple(each.items) for each in served)
    assert {slate: counts[slate] / 2_000 for slate in chances} == pytest.approx(chances, abs=0.03)
    assert served[0].meaning == "conditional"


def test_a_list_for_each_slot_is_drawn_independently():
    lists, rng = [[0.0, 1.0], [2.0, 0.0, 1.0]], np.random.default_rng(0)
    chances = logs.products([logs.softmax(scores) for scores in lists])
    served = [sc.serve(lists, rng=rng) for _ in range(2_000)]
    counts = Counter(tuple(each.items) for each in served)
    assert {slate: counts[slate] / 2_000 for slate in chances} == pytest.approx(chances, abs=0.03)
    assert served[0].propensities.prod() == pytest.approx(chances[tuple(served[0].items)])
    assert served[0].meaning == "independent"


@pytest.mark.parametrize(
    ("scores", "slots", "words"),
    [
        ([1, np.nan], 1, "NaN"),
        ([1, 2], 3, "cannot fill"),
        ([1, 2], None, "each slot"),
        ([], 1, "list"),
    ],
)
def test_bad_scores_are_refused(scores, slots, words):
    with pytest.raises(sc.InputError, match=words):
        sc.serve(scores, slots)
