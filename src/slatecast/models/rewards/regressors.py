"""Boosted trees, the published MLP and users' scikit-learn objects, each fitted to one fold.

Their libraries take a second to load, so they do only when one is used.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from scipy import sparse

from slatecast.arrays import Floats, Ints, Mask
from slatecast.errors import InputError
from slatecast.models.glm import Family
from slatecast.models.rewards.effects import Effect, plain
from slatecast.models.rewards.slates import EncodedSlates

_MOST_INDICATORS = 4_096
#: For a regressor that takes no sparse input: the indicators in its training matrix, in all.
_DENSE_CELLS = 2**25
#: Up to this many indicators, dense arithmetic is the quicker.
_NARROW = 256
_MOST_CLASSES = 32
_PENALTIES = (1e-3, 0.1, 1.0, 10.0)
#: The fewest rows on which to validate trees, and to train a network that validates on a tenth.
_FEWEST_FOR_TREES, _FEWEST_FOR_NETWORK = 50, 20
_TREES = {
    "learning_rate": 0.12,
    "num_leaves": 16,
    "max_bin": 63,
    "early_stopping_round": 8,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


@dataclass(frozen=True)
class PlainColumns:
    """The numbers, and indicators of the commonest categories, as one matrix."""

    effects: list[Effect]
    kept: list[Ints]
    is_sparse: bool

    @classmethod
    def of(cls, slates: EncodedSlates, takes_sparse: bool) -> "PlainColumns":
        effects = plain(slates)
        blocks = [effect.columns(slates) for effect in effects]
        counts = [
            np.full(b.shape[1], np.inf) if isinstance(b, np.ndarray) else b.sum(axis=0)
            for b in blocks
        ]
        every = np.concatenate(counts)
        room = min(np.inf if takes_sparse else _DENSE_CELLS // len(slates.owners), _MOST_INDICATORS)
        numbers = int(np.isinf(every).sum())
        width = int(min(room, np.count_nonzero(every) - numbers))
        used = np.zeros(len(every), dtype=bool)
        used[np.argsort(-every, kind="stable")[: numbers + width]] = True
        kept = map(np.flatnonzero, np.split(used, np.cumsum([*map(len, counts)])[:-1]))
        return cls(effects, list(kept), takes_sparse and width > _NARROW)

    def __call__(self, slates: EncodedSlates) -> Any:
        whole = zip((effect.columns(slates) for effect in self.effects), self.kept, strict=True)
        blocks = [b if isinstance(b, np.ndarray) else b[:, kept] for b, kept in whole]
        if not self.is_sparse:
            return np.hstack([b if isinstance(b, np.ndarray) else b.toarray() for b in blocks])
        x = sparse.hstack([*map(sparse.csr_array, blocks)], format="csr")
        # scikit-learn's trees take only 32-bit indexes.
        return sparse.csr_matrix((x.data, *sparse.safely_cast_index_arrays(x)), x.shape)


class Constant(Struct, frozen=True, tag="constant"):
    value: float

    def __call__(self, slates: EncodedSlates) -> Floats:
        return np.full(len(slates.owners), self.value)


class Trees(Struct, frozen=True, tag="trees", dict=True):
    """What they add to the regression's index."""

    columns: PlainColumns
    #: In LightGBM's model format.
    text: str

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    def __call__(self, slates: EncodedSlates) -> Floats:
        x = self.columns(slates)
        return np.asarray(self._booster.predict(x, raw_score=True, num_threads=1))


def fit_trees(
    columns: PlainColumns, x: Any, y: Floats, index: Floats, family: Family, held: Mask
) -> Trees | Constant:
    """They stay only if they cut the error on `held` rows by more than its standard error."""
    if min(held.sum(), (~held).sum()) < _FEWEST_FOR_TREES:
        return Constant(0.0)
    import lightgbm

    settings = _TREES | {
        "objective": "regression" if family is Family.NORMAL else "binary",
        "min_data_in_leaf": int(np.clip(len(y) // 200, 20, 200)),
        "lambda_l2": 20.0,
    }
    training = lightgbm.Dataset(x[~held], y[~held], init_score=index[~held])
    x, y, index = x[held], y[held], index[held]
    booster = lightgbm.train(
        settings, training, 150, [training.create_valid(x, y, init_score=index)]
    )
    trees = Trees(columns, booster.model_to_string())
    moved = index + np.asarray(booster.predict(x, raw_score=True, num_threads=1))
    gains = (y - family.mean(index)) ** 2 - (y - family.mean(moved)) ** 2
    return trees if gains.mean() > gains.std() / np.sqrt(len(gains)) else Constant(0.0)


class Perceptron(Struct, frozen=True, tag="perceptron"):
    columns: PlainColumns
    #: Both for the hidden layer, and then for the output.
    weights: list[Floats]
    biases: list[Floats]
    bounds: Floats

    def __call__(self, slates: EncodedSlates) -> Floats:
        hidden = self.columns(slates) @ self.weights[0] + self.biases[0]
        values = np.asarray(hidden.clip(min=0) @ self.weights[1] + self.biases[1])
        return np.asarray(values.ravel().clip(*self.bounds))


class PerceptronFitter:
    """One hidden layer of 100 units. Validation picks each fold's epoch, and one weight penalty."""

    def __init__(self, columns: PlainColumns, seed: int) -> None:
        self._columns, self._seed, self._penalties = columns, seed, list(_PENALTIES)

    def __call__(self, x: Any, y: Floats) -> Perceptron:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        unit, validates = (y - y.min()) / np.ptp(y), len(y) >= _FEWEST_FOR_NETWORK
        # Rounding makes the targets, and so every choice in the fit, the same in any unit.
        standard = ((unit - unit.mean()) / unit.std()).round(6)

        def trained(penalty: float) -> Any:
            return MLPRegressor(
                hidden_layer_sizes=(100,),
                alpha=penalty,
                batch_size=int(np.clip(len(y) // 20, 1, 512)),
                learning_rate_init=3e-3,
                max_iter=500,
                early_stopping=validates,
                random_state=self._seed,
            ).fit(x, standard)

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            networks = map(trained, self._penalties if validates else [1.0])
            best = max(networks, key=lambda network: network.best_validation_score_ or 0)
        self._penalties, scale = [best.alpha], np.ptp(y) * unit.std()
        (first, second), (inner, outer) = best.coefs_, best.intercepts_
        bounds = [y.min(), y.max()] if np.isin(unit, (0, 1)).all() else [-np.inf, np.inf]
        weights, biases = [first, scale * second], [inner, y.mean() + scale * outer]
        return Perceptron(self._columns, weights, biases, np.array(bounds))


class UserFit(Struct, frozen=True, tag="user"):
    """A clone of the user's object, fitted to rewards in their own unit. It cannot be saved."""

    columns: PlainColumns
    model: Any
    #: The reward of each class, for a classifier.
    classes: Floats | None
    rows: int

    @classmethod
    def of(cls, given: object, columns: PlainColumns, seed: int, x: Any, y: Floats) -> "UserFit":
        from sklearn.base import clone

        model, name, tags = clone(given, safe=False), type(given).__name__, _tags(given)
        settings = model.get_params() if hasattr(model, "set_params") else {}
        if unseeded := [k for k, v in settings.items() if k.endswith("random_state") and v is None]:
            model.set_params(**dict.fromkeys(unseeded, seed))
        gives_chances = hasattr(model, "predict_proba")
        classes, labels = np.unique(y, return_inverse=True)
        classifies = gives_chances or (tags and tags.estimator_type == "classifier")
        if classifies and len(classes) > _MOST_CLASSES:
            raise InputError(
                f"model={name} is a classifier, but the reward has more than {_MOST_CLASSES} "
                "values.\nUse a regressor, or a reward such as 'seconds >= 30'."
            )
        if classifies and not gives_chances:
            raise InputError(
                f"model={name} is a classifier without predict_proba, so it gives no mean reward.\n"
                "Wrap it in CalibratedClassifierCV, or use a regressor."
            )
        fit = cls(columns, model, classes if classifies else None, len(y))
        fit._call(model.fit, x, labels if classifies else y)
        return fit

    def __call__(self, slates: EncodedSlates) -> Floats:
        x, model = self.columns(slates), self.model
        if self.classes is None:
            values = self._call(model.predict, x)
        else:
            values = self._call(model.predict_proba, x) @ self.classes
        if not np.isfinite(values).all():
            name = type(model).__name__
            raise InputError(f"model={name} predicted NaN or infinity. Use another model.")
        return np.asarray(values, dtype=np.float64).ravel()

    def _call(self, method: Callable[..., Any], *arguments: object) -> Any:
        try:
            return method(*arguments)
        except ValueError as error:
            raise InputError(
                f"model={type(self.model).__name__} failed on a fold of {self.rows:,} training "
                f"rows: {error}\nChange its settings, or leave model= out."
            ) from error


Regressor = Constant | Trees | Perceptron | UserFit


def takes_sparse(given: object) -> bool:
    return bool((tags := _tags(given)) and tags.input_tags.sparse)


def _tags(given: object) -> Any:
    from sklearn.utils import get_tags

    return get_tags(given) if hasattr(given, "__sklearn_tags__") else None
