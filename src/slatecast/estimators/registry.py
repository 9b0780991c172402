"""Estimators by the names that users type."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from slatecast.errors import InputError, listed, nearest
from slatecast.estimators.forms import Choice, Estimator
from slatecast.estimators.needs import Setting
from slatecast.specs import Spec, parse

Builder = TypeVar("Builder", bound=Callable[..., Estimator | Choice])

ESTIMATORS: dict[str, Callable[..., Estimator | Choice]] = {}
#: What a report says of each, after "This estimator".
ASSUMPTIONS: dict[str, str] = {}


def estimator(assumption: str) -> Callable[[Builder], Builder]:
    """Offer a function as an estimator. Its parameters after the setting are the spec's."""

    def enter(builder: Builder) -> Builder:
        name = builder.__name__.replace("_", "-")
        ESTIMATORS[name], ASSUMPTIONS[name] = builder, assumption
        return builder

    return enter


def build(given: str | Spec, setting: Setting) -> Choice:
    spec = given if isinstance(given, Spec) else parse(str(given))
    if spec is None or spec.name not in ESTIMATORS:
        raise InputError(
            f"{str(given)!r} is not an estimator.{nearest(str(given), ESTIMATORS)}\n"
            f"Choose from {listed(ESTIMATORS)}."
        )
    built = spec.build(ESTIMATORS[spec.name], setting)
    choice = built if isinstance(built, Choice) else Choice((built,))
    named = (option.named(option.method or str(spec)) for option in choice.options)
    return replace(choice, options=tuple(named))
