"""Fitted reward models are plain data, and predict as scikit-learn's objects do."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neural_network import MLPRegressor

from slatecast.models.features import Encoded
from slatecast.models.rewards.boosting import Boosted
from slatecast.models.rewards.examples import Examples
from slatecast.models.rewards.network import OneHot, Perceptron
from slatecast.models.rewards.regressors import Regressor
from slatecast.models.rewards.trees import MOST_LEAVES, Trees
from slatecast.packing import pack, unpack


def rows(size, codes, seed):
    rng = np.random.default_rng(seed)
    x = Encoded(rng.choice(codes, (size, 2)), rng.normal(size=(size, 3)).round(1))
    y = np.sin(x.codes[:, 0]) * x.numbers[:, 0] + (x.codes[:, 1] % 3 == 0) * (x.numbers[:, 1] > 0)
    return x, y + 0.1 * rng.normal(size=size)


@pytest.mark.parametrize("categorical", [0, 2])
def test_trees_predict_as_scikit_learn_does_on_ties_and_unseen_codes_too(categorical):
    x, y = rows(3_000, range(3, 150, 3), 0)
    train = np.column_stack([x.codes, x.numbers])
    fitted = HistGradientBoostingRegressor(
        max_iter=25,
        max_leaf_nodes=MOST_LEAVES,
        categorical_features=list(range(categorical)) or None,
    ).fit(train, y)
    trees = Trees.of(fitted, train[:, :categorical])
    x, _ = rows(2_000, range(255), 1)
    asked = np.column_stack([x.codes, x.numbers])
    asked[:500, 2] = np.resize(next(s.edges for s in trees.splits if s.column == 2), 500)
    assert trees(asked) == pytest.approx(fitted.predict(asked), rel=0, abs=1e-13)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("levels", [5, 300], ids=["dense", "sparse"])
def test_a_perceptron_predicts_as_scikit_learn_does(levels):
    x, y = rows(600, levels, 0)
    matrix = OneHot.of(x, takes_sparse=True)
    fitted = MLPRegressor(max_iter=3, random_state=0).fit(matrix(x), y)
    asked, _ = rows(200, 2 * levels, 1)
    found = Perceptron(matrix, fitted.coefs_, fitted.intercepts_)(asked)
    assert found == pytest.approx(fitted.predict(matrix(asked)), rel=0, abs=1e-13)


def test_the_default_model_predicts_the_same_once_unpacked():
    x, y = rows(1_500, 6, 0)
    fitted = Regressor.of(None).fit(Examples(x, y, np.arange(len(y)) % 5 == 0, [range(2)], {}), 0)
    assert isinstance(fitted.standard, Boosted)
    asked, _ = rows(300, 9, 1)
    assert np.array_equal(unpack(pack(fitted))(asked), fitted(asked))
