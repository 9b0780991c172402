"""The GLM against dense normal equations and scikit-learn."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from slatecast.data.keys import content_hash
from slatecast.models.encoding import KeyIndex, indicators
from slatecast.models.glm import Family, Glm
from slatecast.models.matrix import FeatureMatrix
from slatecast.models.ridge import Curvature, Posterior


def world(levels, rows=4_000):
    """Ids whose effects have variance 0.49, 30 numbers that matter, and 30 that do not."""
    rng = np.random.default_rng(0)
    ids, x = rng.integers(levels, size=rows), rng.normal(size=(rows, 60))
    blocks = [indicators(ids, levels), x[:, :30], sparse.csr_array(x[:, 30:])]
    index = rng.choice([-0.7, 0.7], levels)[ids] + x[:, :30] @ rng.choice([-0.3, 0.3], 30)
    return FeatureMatrix(blocks), np.hstack([np.eye(levels)[ids], x]), index, rng


@pytest.mark.parametrize("levels", [100, 600], ids=["exact", "iterative"])
def test_a_linear_fit_agrees_with_the_normal_equations(levels):
    design, x, index, rng = world(levels)
    glm = Glm(design, index + rng.normal(0, 0.5, len(x)), Family.NORMAL)
    fit = glm.fit(steps=3, updates=5)
    assert (fit.noise, *fit.priors[:2]) == pytest.approx((0.25, 0.49, 0.09), rel=0.1)
    assert fit.priors[2] < 1e-4

    penalties = np.diag(fit.noise / fit.priors[design.groups])
    inverse = np.linalg.inv(x.T @ x + penalties)
    assert fit.coefficients == pytest.approx(inverse @ x.T @ glm.y, abs=2e-3)
    assert fit.variances[:-30] == pytest.approx(fit.noise * np.diag(inverse)[:-30], rel=0.2)
    solved = fit.precision(glm.curvature).solve(x[:3].T, tolerance=1e-9)
    assert solved == pytest.approx(inverse @ x[:3].T, abs=1e-8)

    rest = (folds := np.arange(len(x)) % 5) != 3
    expected = np.linalg.solve(x[rest].T @ x[rest] + penalties, x[rest].T @ glm.y[rest])
    assert glm.cross_fit(fit, folds)[:, 3] == pytest.approx(expected, abs=5e-3)


def test_fixed_priors_give_scikit_learns_logistic_fit():
    design, x, index, rng = world(20, rows=500)
    clicks, start = rng.binomial(1, expit(index)), Posterior.before(design, np.ones(len(x)))
    start = replace(start, priors=np.full(3, 0.5), fixed=np.ones(3, bool))
    fit = Glm(design, 1.0 * clicks, Family.BINOMIAL).fit(15, start)
    peer = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-9, max_iter=1_000)
    peer.fit(x, clicks)
    assert fit.coefficients == pytest.approx(peer.coef_[0], abs=1e-4)


def test_an_offset_that_explains_everything_leaves_nothing_to_fit():
    design, _, index, rng = world(20)
    y = 1.0 * (rng.random(len(index)) < expit(index))
    assert design.forward(Glm(design, y, Family.BINOMIAL, index).fit().coefficients).std() < 0.1


def test_uneven_weights_do_not_pass_for_evidence():
    design, _, index, rng = world(600)
    y, weights = rng.normal(size=len(index)), rng.lognormal(0, 1.5, len(index))
    weights /= weights.mean()
    assert Glm(design, y, Family.NORMAL, weights=weights).fit().priors[0] < 0.1


@pytest.mark.parametrize("pairs", [0, np.inf], ids=["compiled", "by SciPy"])
def test_a_curvature_loses_the_rows_that_are_left_out(pairs, monkeypatch):
    monkeypatch.setattr("slatecast.models.matrix._COMPILED", pairs)
    design, x, _, rng = world(20, rows=2_500)
    weights, out = rng.random(len(x)), rng.random(len(x)) < 0.3
    found, expected = Curvature.of(design, weights).without(out), x.T * (weights * ~out) @ x
    assert found.gram == pytest.approx(expected[np.ix_(design.core, design.core)])
    assert found.diagonal == pytest.approx(np.diag(expected))


def test_the_columns_products_stand_in_for_the_rows():
    design, x, _, rng = world(600)
    weights, values = rng.random(len(x)), rng.normal(size=(x.shape[1], 2))
    normal = design.normal(weights, design.gram(weights), is_many=True)
    assert normal(values) == pytest.approx(x.T * weights @ x @ values)


def test_pairs_are_numbered_by_their_keys_and_an_unseen_one_has_no_column():
    seen = pl.DataFrame({"query": ["a", "a", "b", "a"], "item": [1, 2, 1, 1]})
    index = KeyIndex.of(content_hash(seen))
    asked = content_hash(pl.DataFrame({"query": ["a", "b"], "item": ["1", "2"]}))
    assert len(index.known) == 3
    assert index.codes(asked).tolist() == [index.codes(content_hash(seen))[0], -1]
    assert index.indicators(asked).sum(axis=1).tolist() == [1, 0]
