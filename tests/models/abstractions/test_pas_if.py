import numpy as np
import pytest

from slatecast.models.abstractions.pas_if import imitate, split_errors


def test_the_pseudo_policies_imitate_the_weights():
    logs = np.random.default_rng(0).normal(-0.125, 0.5, (50, 200))
    rho = imitate(logs)
    assert rho.mean(axis=1) == pytest.approx(0.2, abs=1e-3)
    assert np.median(np.abs(np.log(rho / 0.2 / ((1 - rho) / 0.8)) - logs)) < 0.1


def test_a_policy_that_seldom_overlaps_still_gets_its_share():
    rho = imitate(np.array([[-np.inf] * 9 + [40.0], [-np.inf] * 10]))
    assert rho.mean(axis=1) == pytest.approx(0.2, abs=1e-3)


def test_the_right_weights_score_best():
    rng = np.random.default_rng(0)
    rho = rng.uniform(0.02, 0.4, 2_000)
    odds = rho / (1 - rho)
    weights = np.column_stack([np.ones_like(rho), odds, odds**3])
    assert split_errors(weights, rng.normal(10 * rho, 0.3), rho, seed=0).argmin() == 1
