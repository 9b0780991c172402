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
_MOST_TREES, _PATIENCE, _FEWEST_ROWS = 400, 15, 100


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
        return self.scale * np.asarray(self._booster.predict(x, raw_score=True, num_threads=1))

    def times(self, factor: float) -> "TreeText":
        return replace(self, scale=self.scale * factor)


def boost(on: ListedRows, odds: Floats, held: Mask, seed: int, is_forced: bool) -> TreeText | None:
    """What to add to the log `odds`, by least squares on Newton's working residuals.

    The `held` rows say where to stop. Unless `is_forced`, the trees stay only if they cut the error
    there by more than its standard error.
    """
    if min(held.sum(), (~held).sum()) < _FEWEST_ROWS:
        return None
    import lightgbm

    mean = expit(odds).clip(1e-4, 1 - 1e-4)
    left, weight = (on.y - mean) / (mean * (1 - mean)), on.weight * mean * (1 - mean)
    weight /= weight.mean()
    training = lightgbm.Dataset(on.x[~held], left[~held], weight=weight[~held])
    x, left, weight = on.x[held], left[held], weight[held]
    size = {"num_leaves": int(np.clip(len(odds) // 5_000, 8, 64)), "seed": seed % 2**31}
    settings = _SETTINGS | size | {"early_stopping_round": _PATIENCE}
    checked = [training.create_valid(x, left, weight=weight)]
    trees = TreeText(lightgbm.train(settings, training, _MOST_TREES, checked).model_to_string())
    gains = weight * (left**2 - (left - trees(x)) ** 2)
    return trees if is_forced or gains.mean() > gains.std() / np.sqrt(len(gains)) else None
