"""Training a user's scikit-learn or LightGBM model as a ranker."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from slatecast.arrays import Floats
from slatecast.errors import InputError
from slatecast.models.ranker.trees import ListedRows, TreeText

#: LambdaRank takes grades, and gains 2^grade − 1.
_TOP_GRADE = 5


def is_lightgbm(model: object) -> bool:
    from lightgbm import LGBMModel

    return isinstance(model, LGBMModel)


def fit_own(given: object, on: ListedRows, seed: int) -> Any:
    """A fitted copy, which is a `TreeText` for LightGBM."""
    from sklearn.base import clone, is_classifier

    model = clone(given, safe=False)
    settings = model.get_params() if hasattr(model, "set_params") else {}
    if unseeded := [k for k, v in settings.items() if k.endswith("random_state") and v is None]:
        model.set_params(**dict.fromkeys(unseeded, seed % 2**31))
    # A pipeline passes a keyword on to the step whose name it begins with.
    step, last = model.steps[-1] if hasattr(model, "steps") else ("", model)
    takes, more = inspect.signature(last.fit).parameters, {}
    x, y, weight = on.x, on.y, on.weight / on.weight.mean()
    share = (y - y.min()) / (np.ptp(y) or 1.0)
    if "group" in takes:
        y = np.log2(1 + (2**_TOP_GRADE - 1) * share).round().astype(np.int64)
        more["group"] = np.unique(on.lists, return_counts=True)[1]
    elif hasattr(last, "predict_proba") or (hasattr(last, "score") and is_classifier(last)):
        # A share is a click and a skip, each with its part of the weight.
        clicked, rows = np.nonzero(parts := np.stack([1 - share, share]) * weight)
        x, y, weight = x[rows], np.asarray(clicked, y.dtype), parts[clicked, rows]
    if "sample_weight" in takes:
        more["sample_weight"] = weight
    elif "group" not in takes and np.ptp(weight):
        rows = np.random.default_rng(seed).choice(len(y), len(y), p=weight / weight.sum())
        x, y = x[rows], y[rows]
    _call(model, model.fit, x, y, **{f"{step}__" * bool(step) + k: v for k, v in more.items()})
    return TreeText(model.booster_.model_to_string()) if is_lightgbm(model) else model


def predicted(model: Any, x: Floats) -> Floats:
    name = next(n for n in ("predict_proba", "decision_function", "predict") if hasattr(model, n))
    scores = np.asarray(_call(model, getattr(model, name), x), np.float64).reshape(len(x), -1)
    if not np.isfinite(scores).all():
        raise InputError(f"model={type(model).__name__} predicted NaN or infinity. Use another.")
    return scores[:, -1]


def _call(model: object, method: Callable[..., Any], *arguments: object, **more: object) -> Any:
    try:
        with warnings.catch_warnings():
            # LightGBM names the columns of an array itself, and then misses those names.
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return method(*arguments, **more)
    except Exception as error:  # each library raises its own kinds
        raise InputError(
            f"model={type(model).__name__} failed: {error}\n"
            "It gets an array of numbers. Change its settings, or leave model= out."
        ) from error
