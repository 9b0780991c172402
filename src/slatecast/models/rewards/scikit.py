"""The published MLP, and users' scikit-learn objects, on one-hot columns."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.utils import get_tags

from slatecast.arrays import Floats
from slatecast.errors import InputError
from slatecast.models.features import Encoded
from slatecast.models.rewards.examples import Examples, Predictor
from slatecast.models.rewards.network import OneHot, Perceptron

_MOST_CLASSES = 32
_PENALTIES = (1e-3, 0.1, 1.0, 10.0)
#: scikit-learn validates on a tenth of the rows, and needs two there.
_FEWEST_TO_VALIDATE = 20


def fit_mlp(examples: Examples, seed: int) -> Predictor:
    """One hidden layer of 100 units. Validation picks the epoch and the weight penalty."""
    matrix, size = OneHot.of(examples.x, takes_sparse=True), len(examples.y)
    x, validates = matrix(examples.x), size >= _FEWEST_TO_VALIDATE

    def trained(penalty: float) -> Any:
        return MLPRegressor(
            hidden_layer_sizes=(100,),
            alpha=penalty,
            batch_size=int(np.clip(size // 20, 1, 512)),
            learning_rate_init=3e-3,
            max_iter=500,
            early_stopping=validates,
            random_state=seed,
        ).fit(x, examples.y)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if validates and "penalty" not in examples.settled:
            best = max(map(trained, _PENALTIES), key=lambda n: n.best_validation_score_)
            examples.settled["penalty"] = best.alpha
        else:
            best = trained(examples.settled.get("penalty", 1.0))
    return Perceptron(matrix, best.coefs_, best.intercepts_)


def fit_given(given: object, examples: Examples, seed: int) -> Predictor:
    """A clone of the user's object, on rewards in their own unit."""
    model, name = clone(given, safe=False), type(given).__name__
    settings = model.get_params() if hasattr(model, "set_params") else {}
    if unseeded := [k for k, v in settings.items() if k.endswith("random_state") and v is None]:
        model.set_params(**dict.fromkeys(unseeded, seed))
    tags = get_tags(model) if hasattr(model, "__sklearn_tags__") else None
    classifies = hasattr(model, "predict_proba") or (tags and tags.estimator_type == "classifier")
    classes, labels = np.unique(examples.y, return_inverse=True)
    if classifies and len(classes) > _MOST_CLASSES:
        raise InputError(
            f"model={name} is a classifier, but the reward has more than {_MOST_CLASSES} values.\n"
            "Use a regressor, or a reward such as 'seconds >= 30'."
        )
    if classifies and not hasattr(model, "predict_proba"):
        raise InputError(
            f"model={name} is a classifier without predict_proba, so it gives no mean reward.\n"
            "Wrap it in CalibratedClassifierCV, or use a regressor."
        )
    matrix = OneHot.of(examples.x, bool(tags and tags.input_tags.sparse))

    def call(method: Callable[..., Any], x: Encoded, *targets: object) -> Any:
        try:
            return method(matrix(x), *targets)
        except ValueError as error:
            raise InputError(
                f"model={name} failed on a fold of {len(examples.y):,} training rows: {error}\n"
                "Change its settings, or leave model= out."
            ) from error

    def predict(x: Encoded) -> Floats:
        values = call(model.predict_proba, x) @ classes if classifies else call(model.predict, x)
        if not np.isfinite(values).all():
            raise InputError(f"model={name} predicted NaN or infinity. Use another model.")
        return np.asarray(values, dtype=np.float64).ravel()

    call(model.fit, examples.x, labels if classifies else examples.y)
    return predict
