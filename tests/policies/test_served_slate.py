import subprocess
import sys
from collections import Counter

import logs
import numpy as np
import pytest
from perturbed import SPECS, TIES, enumerate_slates

import slatecast as sc
from slatecast.specs import swap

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


@pytest.mark.parametrize("spec", SPECS)
def test_sorted_rankings_come_with_their_exact_propensities(spec):
    rng = np.random.default_rng(0)
    for scores in TIES:
        exact, counts = enumerate_slates(spec, scores, 3), Counter()
        for _ in range(600):
            served = sc.serve(scores, 3, rule=spec, rng=rng)
            counts[slate := tuple(served.items)] += 1 / 600
            if counts[slate] < 1.5 / 600:
                stated = [logs.stated(exact, slate, slot, "conditional") for slot in range(3)]
                assert served.propensities == pytest.approx(stated)
        assert {slate: counts[slate] for slate in exact} == pytest.approx(exact, abs=0.07)


def test_a_rule_is_a_spec_or_its_text_or_keywords():
    ways = [{"rule": swap("s", 0.4)}, {"rule": "swap(rate=0.4)"}, {"rule": "swap", "rate": 0.4}]
    first, *others = (sc.serve(np.arange(30), 20, rng=1, **way) for way in ways)
    assert all((each.propensities == first.propensities).all() for each in others)


def test_a_huge_score_leaves_the_others_their_odds():
    rng = np.random.default_rng(0)
    served = [sc.serve([1e300, 0, np.log(3), -np.inf], 2, rng=rng) for _ in range(1_000)]
    assert {(*each.items, round(each.propensities.prod(), 9)) for each in served} == {
        (0, 1, 0.25),
        (0, 2, 0.75),
    }
    assert np.mean([each.items[1] == 2 for each in served]) == pytest.approx(0.75, abs=0.05)


def test_serving_loads_only_numpy():
    code = (
        "import sys, slatecast as sc\n"
        "for rule in 'softmax', 'swap(rate=0.5)': sc.serve([1, 2, 3], 2, rule=rule)\n"
        "print(*{'numpy', 'polars', 'numba', 'scipy', 'pyarrow', 'msgspec'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["numpy"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rule": "best"}, "must be one of"),
        ({"rule": "swap"}, "rate"),
        ({"rule": "swap(rate=0.1)", "rate": 0.2}, "Keep one"),
        ({"rule": "swap(rate=0.1)", "slots": None}, "for a ranking"),
        ({"slots": 3}, "cannot fill"),
    ],
)
def test_bad_rules_are_refused(options, words):
    with pytest.raises(sc.InputError, match=words):
        sc.serve([1, 2, -np.inf], **{"slots": 2} | options)


def test_a_list_for_each_slot_is_drawn_independently():
    lists, rng = [[0.0, 1.0], [2.0, 0.0, 1.0]], np.random.default_rng(0)
    chances = logs.products([logs.softmax(scores) for scores in lists])
    served = [sc.serve(lists, rng=rng) for _ in range(6_000)]
    counts = Counter(tuple(each.items) for each in served)
    assert {slate: counts[slate] / 6_000 for slate in chances} == pytest.approx(chances, abs=0.03)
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


@pytest.mark.parametrize("rule", ["top", "softmax"])
def test_exploring_never_shows_a_masked_item(rule):
    served = [sc.serve([1, -np.inf, 1], 1, rule=rule, epsilon=0.9, rng=n) for n in range(30)]
    assert {each.items[0] for each in served} == {0, 2}
    assert [each.propensities[0] for each in served] == pytest.approx([0.5] * 30)
