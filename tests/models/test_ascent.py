import numpy as np
import pytest

from slatecast.models.ranker.ascent import Objective, Outcomes

SHOWN = np.array([[1.0, 1], [1, 0]])
WEIGHT = np.array([[4.0, 0.5], [2, 0]])


def estimate(method, per_item, reward, predicted=0 * SHOWN, expected=0 * SHOWN):
    outcomes = Outcomes(SHOWN, WEIGHT, np.array(reward), np.array(predicted), np.array(expected))
    return Objective(method, 3, per_item, whole=False, conditional=False).estimate(outcomes)[0]


def test_ncis_of_item_rewards_caps_each_item():
    assert estimate("ncis", True, [[1, 0], [1, 0]]) == pytest.approx((3 + 2) / 5.5 * 1.5)


def test_ncis_of_a_slate_reward_multiplies_the_weights():
    assert estimate("ncis", False, [[1, 1], [3, 0]]) == pytest.approx((2 * 1 + 2 * 3) / 4)


def test_the_pseudo_inverse_weighs_centred_rewards():
    assert estimate("pi", False, [[1, 1], [4, 0]]) == pytest.approx((2.5 * -1 + 2 * 2) / 2)


def test_doubly_robust_adds_the_weighted_residuals_to_the_model():
    found = estimate("dr", True, [[1, 0], [0, 0]], 0.5 * SHOWN, 0.25 * SHOWN)
    assert found == pytest.approx((0.75 + 3 * 0.5 - 0.5 * 0.5 - 2 * 0.5) / 2)


def test_a_requests_influence_is_the_slope_of_ncis_in_its_share_of_the_log():
    def found(copies):
        parts = SHOWN, WEIGHT, np.array([[1.0, 0], [3, 0]]), 0 * SHOWN, 0 * SHOWN
        outcomes = Outcomes(*(part.repeat(copies, axis=0) for part in parts))
        return Objective("ncis", 3, True, False, False).estimate(outcomes)

    first, second = found([1, 1])[1]
    assert (found([501, 499])[0] - found([499, 501])[0]) / 0.002 == pytest.approx(
        first - second, 1e-4
    )
