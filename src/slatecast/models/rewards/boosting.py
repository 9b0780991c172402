"""The default regressor: ridge on effects, and boosted trees on what that leaves."""

from dataclasses import dataclass

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.models.features import Encoded
from slatecast.models.rewards.effects import Linear, fit_effects
from slatecast.models.rewards.examples import Examples, Predictor
from slatecast.models.rewards.trees import MOST_LEAVES, Trees

_FEWEST_ROWS = 50
#: The trees' limit is 255 categories. Codes go by frequency, so the rarest share the last.
_LAST_CODE = 254
#: With fewer rows for each category, splits on a column fit noise.
_ROWS_PER_CODE = 100


@dataclass(frozen=True)
class Boosted:
    ridge: Linear
    #: The categorical columns that the trees read.
    categorical: Ints
    trees: Trees

    def __call__(self, x: Encoded) -> Floats:
        return self.ridge(x) + self.trees(_matrix(x, self.ridge, self.categorical))


def _matrix(x: Encoded, ridge: Linear, categorical: Ints) -> Floats:
    # Only the numeric part of the ridge: a rare item's effect gives away the row's own reward.
    # Rounded, so that a last digit that depends on the batch cannot change a split.
    index = (x.numbers @ ridge.slopes).round(6)
    return np.column_stack([x.codes[:, categorical].clip(max=_LAST_CODE), x.numbers, index])


def fit_boosted(examples: Examples, seed: int) -> Predictor:
    """The trees stay only if they cut the held-out error by more than its standard error."""
    ridge, x, held = fit_effects(examples), examples.x, examples.held
    if min(held.sum(), (~held).sum()) < _FEWEST_ROWS:
        return ridge
    from sklearn.ensemble import HistGradientBoostingRegressor

    used = np.array([len(np.unique(column)) for column in x.codes.clip(max=_LAST_CODE).T])
    categorical = np.flatnonzero((used > 1) & (used * _ROWS_PER_CODE <= len(x)))
    inputs, left = _matrix(x, ridge, categorical), examples.y - ridge(x)
    fitted = HistGradientBoostingRegressor(
        learning_rate=0.12,
        max_iter=150,
        max_leaf_nodes=MOST_LEAVES,
        min_samples_leaf=int(np.clip(len(x) // 200, 20, 200)),
        l2_regularization=20.0,
        max_bins=255 if len(categorical) and used[categorical].max() > 63 else 63,
        categorical_features=list(range(len(categorical))) or None,
        early_stopping=True,
        n_iter_no_change=8,
        random_state=seed,
    ).fit(inputs[~held], left[~held], X_val=inputs[held], y_val=left[held])
    trees = Trees.of(fitted, inputs[~held, : len(categorical)])
    gains = left[held] ** 2 - (left[held] - trees(inputs[held])) ** 2
    if gains.mean() <= gains.std() / np.sqrt(len(gains)):
        return ridge
    return Boosted(ridge, categorical, trees)
