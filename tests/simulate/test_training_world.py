from functools import partial

import numpy as np
import pytest
from shelves import shelves

from slatecast.simulate.training_world import home_page


@pytest.mark.parametrize(
    "draw",
    [partial(shelves, revealed=True), partial(home_page, cards=6, slots=3, logging="revealed")],
)
def test_flat_scores_are_worth_what_a_shuffled_log_earns(draw):
    world = draw(requests=20_000)
    flat = world.value(lambda frame: np.zeros(len(frame)))
    assert flat == pytest.approx(world.log["reward"].sum() / 20_000, rel=0.02)


def test_the_true_rewards_as_scores_are_worth_the_best_of_each_list():
    world = shelves(requests=1)
    rewards = world.rewards
    assert world.value(lambda _: rewards) == pytest.approx(rewards.max(axis=2).sum(axis=1).mean())


def test_a_fixed_ranking_is_worth_what_weighting_productions_log_says():
    world = home_page(requests=40_000, cards=3, slots=1, tastes=False)
    first = world.log.filter(item=1)
    estimate = (first["reward"] / first["propensity"]).sum() / 40_000
    assert world.value(lambda frame: frame["item"] == 1) == pytest.approx(estimate, rel=0.2)
