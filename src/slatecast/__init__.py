"""Off-policy evaluation for recommenders that show slates."""

from importlib import import_module
from typing import TYPE_CHECKING

from slatecast.errors import InputError
from slatecast.specs import (
    Spec,
    estimator,
    explore,
    lists,
    probability,
    shuffle,
    softmax,
    swap,
    top,
    uniform,
)
from slatecast.version import __version__ as __version__

if TYPE_CHECKING:
    from slatecast.models.ranker.model import Model
    from slatecast.policies.served_slate import serve
    from slatecast.workflows.evaluate import evaluate
    from slatecast.workflows.learn import Learned, learn, train
    from slatecast.workflows.learn.scores import score
    from slatecast.workflows.plan import ExplorationPlan, plan
    from slatecast.workflows.position_bias import PositionBias, position_bias
    from slatecast.workflows.result import Result
    from slatecast.workflows.tallies import merge
    from slatecast.workflows.validate import Validation, validate
    from slatecast.workflows.weights import weights, write_weights

__all__ = [
    "ExplorationPlan",
    "InputError",
    "Learned",
    "Model",
    "PositionBias",
    "Result",
    "Spec",
    "Validation",
    "estimator",
    "evaluate",
    "explore",
    "learn",
    "lists",
    "merge",
    "plan",
    "position_bias",
    "probability",
    "score",
    "serve",
    "shuffle",
    "softmax",
    "swap",
    "top",
    "train",
    "uniform",
    "validate",
    "weights",
    "write_weights",
]

# Loaded on first use, so that importing the package loads neither NumPy nor Polars.
_HOMES = {
    "ExplorationPlan": "workflows.plan",
    "plan": "workflows.plan",
    "PositionBias": "workflows.position_bias",
    "position_bias": "workflows.position_bias",
    "Result": "workflows.result",
    "Validation": "workflows.validate",
    "evaluate": "workflows.evaluate",
    "merge": "workflows.tallies",
    "validate": "workflows.validate",
    "serve": "policies.served_slate",
    "Learned": "workflows.learn",
    "learn": "workflows.learn",
    "train": "workflows.learn",
    "score": "workflows.learn.scores",
    "Model": "models.ranker.model",
    "weights": "workflows.weights",
    "write_weights": "workflows.weights",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'slatecast' has no attribute {name!r}")
    return getattr(import_module(f"slatecast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
