"""Off-policy evaluation for recommenders that show slates."""

from importlib import import_module
from typing import TYPE_CHECKING

from slatecast.errors import InputError
from slatecast.specs import Spec, estimator, probability, softmax, top, uniform

if TYPE_CHECKING:
    from slatecast.policies.serving import serve
    from slatecast.workflows.evaluate import evaluate
    from slatecast.workflows.result import Result
    from slatecast.workflows.validate import Validation, validate

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Result",
    "Spec",
    "Validation",
    "estimator",
    "evaluate",
    "probability",
    "serve",
    "softmax",
    "top",
    "uniform",
    "validate",
]

# Loaded on first use, so that importing the package loads neither NumPy nor Polars.
_HOMES = {
    "Result": "workflows.result",
    "Validation": "workflows.validate",
    "evaluate": "workflows.evaluate",
    "validate": "workflows.validate",
    "serve": "policies.serving",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'slatecast' has no attribute {name!r}")
    return getattr(import_module(f"slatecast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
