"""Boosted trees, for what the linear score misses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from slatecast.arrays import Floats, Ints, Mask

_SETTINGS = {
    "objective": "regression",
    "learning_rate": 0.1,
    "min_data_in_leaf": 30,
    "max_bin": 63,
    "extra_trees": True,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}
_MOST_TREES, _STAGE, _FEWEST_ROWS = 450, 30, 100


@dataclass(frozen=True)
class ListedRows:
    """Rows to train on. Those of one list are adjacent."""

    x: Floats
    #: A share from 0 to 1, though noise may take it outside.
    y: Floats
    weight: Floats
    lists: Ints


@dataclass(frozen=True)
class TreeText:
    #: In LightGBM's model format.
    text: str
    scale: float = 1.0

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(self.scale * self._booster.predict(x, raw_score=True, num_threads=1))

    def times(self, factor: float) -> "TreeText":
        return replace(self, scale=self.scale * factor)


def boost(on: ListedRows, odds: Floats, held: Mask, seed: int, margin: float) -> TreeText | None:
    """What to add to the log `odds`, by least squares on Newton's working residuals.

    The `held` rows say how many trees to grow. These must cut the error there by `margin` standard
    errors, and are then grown again on all rows.
    """
    if min(held.sum(), (~held).sum()) < _FEWEST_ROWS:
        return None
    import lightgbm

    mean = expit(odds).clip(1e-4, 1 - 1e-4)
    left, weight = (on.y - mean) / (mean * (1 - mean)), on.weight * mean * (1 - mean)
    weight /= weight.mean()
    size = {"num_leaves": int(np.clip(len(odds) // 5_000, 8, 64)), "seed": seed % 2**31}
    settings = _SETTINGS | size
    every = lightgbm.Dataset(on.x, left, weight=weight, params=settings)
    training, checked = (every.subset(np.flatnonzero(rows).tolist()) for rows in (~held, held))
    trial = lightgbm.Booster(settings, training).add_valid(checked, "held")
    # The held rows' error is too noisy to stop by tree by tree.
    least, count = np.inf, 0
    while count < _MOST_TREES:
        for _ in range(_STAGE):
            trial.update()
        if (error := trial.eval_valid()[0][2]) >= least:
            break
        least, count = error, count + _STAGE
    missed = left[held] - trial.predict(on.x[held], num_iteration=count, num_threads=1)
    gains = weight[held] * (left[held] ** 2 - missed**2)
    if gains.mean() <= margin * (gains.std() + 1e-12) / np.sqrt(len(gains)):
        return None
    return TreeText(lightgbm.train(settings, every, count).model_to_string())
