"""The default regressor: ridge on effects, and boosted trees on what that leaves."""

import numpy as np

from slatecast.arrays import Floats
from slatecast.models.features import Encoded
from slatecast.models.rewards.effects import fit_effects
from slatecast.models.rewards.examples import Examples, Predictor

_FEWEST_ROWS = 50
#: The trees' limit is 255 categories. Codes go by frequency, so the rarest share the last.
_LAST_CODE = 254
#: With fewer rows for each category, splits on a column fit noise.
_ROWS_PER_CODE = 100


def fit_boosted(examples: Examples, seed: int) -> Predictor:
    """The trees stay only if they cut the held-out error by more than its standard error."""
    ridge, x, held = fit_effects(examples), examples.x, examples.held
    if min(held.sum(), (~held).sum()) < _FEWEST_ROWS:
        return ridge
    from sklearn.ensemble import HistGradientBoostingRegressor

    used = np.array([len(np.unique(column)) for column in x.codes.clip(max=_LAST_CODE).T])
    categorical = np.flatnonzero((used > 1) & (used * _ROWS_PER_CODE <= len(x)))

    def matrix(x: Encoded) -> Floats:
        # Only the numeric part of the ridge: a rare item's effect gives away the row's own
        # reward. Rounded, so that a last digit that depends on the batch cannot change a split.
        index = (x.numbers @ ridge.slopes).round(6)
        return np.column_stack([x.codes[:, categorical].clip(max=_LAST_CODE), x.numbers, index])

    inputs, left = matrix(x), examples.y - ridge(x)
    trees = HistGradientBoostingRegressor(
        learning_rate=0.12,
        max_iter=150,
        max_leaf_nodes=16,
        min_samples_leaf=int(np.clip(len(x) // 200, 20, 200)),
        l2_regularization=20.0,
        max_bins=255 if len(categorical) and used[categorical].max() > 63 else 63,
        categorical_features=list(range(len(categorical))) or None,
        early_stopping=True,
        n_iter_no_change=8,
        random_state=seed,
    ).fit(inputs[~held], left[~held], X_val=inputs[held], y_val=left[held])
    gains = left[held] ** 2 - (left[held] - trees.predict(inputs[held])) ** 2
    if gains.mean() <= gains.std() / np.sqrt(len(gains)):
        return ridge
    return lambda x: np.asarray(ridge(x) + trees.predict(matrix(x)))
