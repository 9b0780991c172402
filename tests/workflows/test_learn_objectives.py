import numpy as np
import pytest

from slatecast.models.ranker.ascent import Outcomes
from slatecast.workflows.learn.objectives import Objective

SHOWN = np.array([[1.0, 1], [1, 0]])
WEIGHT = np.array([[4.0, 0.5], [2, 0]])


def estimate(method, per_item, reward, predicted=0 * SHOWN, expected=0 * SHOWN):
    outcomes = Outcomes(SHOWN, WEIGHT, np.array(reward), np.array(predicted), np.array(expected))
    terms, value = Objective(method, cap=3, per_item=per_item, whole=False)(outcomes)
    return value(*(term.mean() for term in terms))


def test_ncis_of_item_rewards_caps_each_item():
    assert estimate("ncis", True, [[1, 0], [1, 0]]) == pytest.approx((3 + 2) / 5.5 * 1.5)


def test_ncis_of_a_slate_reward_multiplies_the_weights():
    assert estimate("ncis", False, [[1, 1], [3, 0]]) == pytest.approx((2 * 1 + 2 * 3) / 4)


def test_the_pseudo_inverse_weighs_centred_rewards():
    assert estimate("pi", False, [[1, 1], [4, 0]]) == pytest.approx((2.5 * -1 + 2 * 2) / 2)


def test_doubly_robust_adds_the_weighted_residuals_to_the_model():
    found = estimate("dr", True, [[1, 0], [0, 0]], 0.5 * SHOWN, 0.25 * SHOWN)
    assert found == pytest.approx((0.75 + 3 * 0.5 - 0.5 * 0.5 - 2 * 0.5) / 2)
