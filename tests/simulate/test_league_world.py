from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest

import slatecast as sc
from slatecast.simulate.league.tuning import TUNING
from slatecast.simulate.league.world import World


def small(name, **changes):
    return World(replace(TUNING[name], requests=300, slots=(3, 3), items=(4, 4), **changes), 0)


@pytest.mark.parametrize("name", ["cascade", "bundle", "spend"])
def test_the_truth_is_the_sum_over_all_slates(name):
    world = small(name)
    ranking, profiles = world.family.ranking, np.arange(len(world.traits))
    lists = permutations(range(4), 3) if ranking else product(range(4), range(4, 8), range(8, 12))
    odds, exact = np.exp(world.scores["better"]), 0.0
    for slate in lists:
        chance, items = 1.0, np.tile(slate, (len(profiles), 1))
        for slot, item in enumerate(slate):
            left = {*range(4)} - {*slate[:slot]} if ranking else range(4 * slot, 4 * slot + 4)
            chance = chance * odds[:, item] / odds[:, [*left]].sum(axis=1)
        earned = world.users.means(world._page(profiles, items)) * world.prices[items]
        exact += (chance * (earned.sum(axis=1) if ranking else earned[:, 0])).mean()
    drawn = world.log()
    assert drawn.truth["better"] == pytest.approx(exact, abs=3 * drawn.truth_error["better"])
    assert drawn.truth_error["better"] < 0.003 * exact


@pytest.mark.parametrize("name", TUNING)
def test_one_candidate_is_no_better_than_production_and_the_log_agrees_with_its_logger(name):
    drawn = small(name, candidates=True).log()
    assert 0.995 < drawn.truth["level"] / drawn.truth["production"] < 1 + 1e-9
    # Evaluating checks each logged propensity against the logger's scores.
    logged = sc.evaluate(drawn.log, drawn.policies, estimators="snips", **drawn.options).logged
    assert drawn.truth["production"] == pytest.approx(logged.value, abs=logged.high - logged.low)
