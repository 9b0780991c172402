import math
from collections import Counter

import logs
import numpy as np
import pytest
from perturbed import SPECS, enumerate_slates

import slatecast as sc
from slatecast.simulate import search
from slatecast.simulate.exploration import explorer

SCORES = [0.0, 3, -math.inf, 1, 4, 2]


@pytest.mark.parametrize("spec", [*SPECS, "softmax(score)"])
def test_slates_come_as_often_as_the_spec_says(spec):
    exact = logs.rankings(SCORES, 3) if "softmax" in spec else enumerate_slates(spec, SCORES, 3)
    slates = explorer(spec, "score")(np.random.default_rng(0), np.tile(SCORES, (20_000, 1)), 3)
    counts = Counter(map(tuple, slates))
    assert set(counts) <= {slate for slate, chance in exact.items() if chance}
    assert {slate: counts[slate] / 20_000 for slate in exact} == pytest.approx(exact, abs=0.015)


def test_exploring_costs_reward_and_changes_no_candidate():
    today = search(100, logger="fixed")
    world = search(4_000, logger="fixed", exploring="shuffle(release_1, top=10)")
    assert world.truth.pop("production") < today.truth.pop("production")
    assert world.truth == today.truth
    assert world.logger == "shuffle(release_1, top=10)"


def test_exploring_takes_production_s_own_score():
    with pytest.raises(sc.InputError, match="release_1"):
        search(100, exploring="swap(ranker_1, rate=0.5)")
