"""Every estimator, by the name that users type. A new one needs only a function here."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

from slatecast.data.roles import Level
from slatecast.errors import InputError, listed, nearest
from slatecast.estimators import rewards, weights
from slatecast.estimators.forms import (
    Choice,
    Estimator,
    Rule,
    baselined,
    controlled,
    corrected,
    mean,
    normalised,
    normalised_by,
    weighted,
)
from slatecast.estimators.needs import Setting
from slatecast.estimators.rewards import Reward, logged
from slatecast.estimators.terms import Term
from slatecast.estimators.weights import CONTROLS, PREFIX, SLATE, SLOT, capped, pseudo_inverse
from slatecast.models.rewards import reward_learner
from slatecast.policies.policy import Gives
from slatecast.specs import Spec, count, number, one_of, parse

Builder = TypeVar("Builder", bound=Callable[..., Estimator | Choice])

ESTIMATORS: dict[str, Callable[..., Estimator | Choice]] = {}
#: The caps to choose from when none is given.
CAPS = [digit * 10.0**power for power in range(6) for digit in (1, 3)]


def estimator(builder: Builder) -> Builder:
    """Offer a function as an estimator. Its parameters after the setting are the spec's."""
    ESTIMATORS[builder.__name__.replace("_", "-")] = builder
    return builder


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


@estimator
def auto(on: Setting) -> Choice:
    """The fewest assumptions that the weights can bear."""
    ladder = [snips(on).named("snips")]
    if not on.both_give(Gives.MARGINAL):
        ladder.append(rips(on).named("rips"))
    if _has_cheap_pseudo_inverse(on):
        ladder.append(pi_cv(on).named("pi-cv"))
    ladder.append(slot_ips(on).named("slot-ips"))
    return Choice(tuple(ladder), Rule.SOUNDEST)


@estimator
def ips(on: Setting) -> Estimator:
    return weighted(SLATE, logged(on.metric))


@estimator
def snips(on: Setting) -> Estimator:
    return normalised(SLATE, logged(on.metric))


@estimator
def cis(on: Setting, cap: object = None, level: object = None) -> Choice:
    return _capped("cis({})", weighted, on, cap, level)


@estimator
def ncis(on: Setting, cap: object = None, by: object = None, level: object = None) -> Choice:
    """Capped weights, divided by their mean (Gilotte et al., 2018)."""
    if by is None:
        return _capped("ncis({})", normalised, on, cap, level)
    form = partial(normalised_by, group=on.inputs.group(str(by), "ncis(by=…)"))
    return _capped(f"ncis({{}}, by={by})", form, on, cap, level)


@estimator
def beta_ips(on: Setting) -> Estimator:
    return baselined(SLATE, logged(on.metric))


@estimator
def pi(on: Setting) -> Estimator:
    return weighted(pseudo_inverse(on), logged(on.metric))


@estimator
def pi_cv(on: Setting) -> Estimator:
    """The pseudo-inverse with a control variate for each slot (Vlassis et al., 2021)."""
    return controlled(pseudo_inverse(on), logged(on.metric), CONTROLS)


@estimator
def slot_ips(on: Setting) -> Estimator:
    return weighted(SLOT, logged(on.metric))


@estimator
def rips(on: Setting) -> Estimator:
    return weighted(PREFIX, logged(on.metric))


@estimator
def mips(on: Setting, slots: object) -> Estimator:
    return weighted(weights.first_slots(count(slots, "slots")), logged(on.metric))


@estimator
def dm(on: Setting, model: object = None, predictions: object = None) -> Choice:
    """The model alone. A doubly robust estimate keeps its interval honest about the model."""
    expected, residual = _model(on, model, predictions)
    direct = replace(mean(expected), modelled=True)
    witnesses = (corrected(expected, weighted(w, residual)) for w in _steadiest_weights(on))
    return Choice((*(replace(direct, weight=w.weight, witness=w) for w in witnesses), direct))


@estimator
def dr(on: Setting, model: object = None, predictions: object = None) -> Estimator:
    return _doubly_robust(SLATE, on, model, predictions)


@estimator
def pi_dr(on: Setting, model: object = None, predictions: object = None) -> Estimator:
    return _doubly_robust(pseudo_inverse(on), on, model, predictions)


@estimator
def cascade_dr(on: Setting, model: object = None, predictions: object = None) -> Estimator:
    """Kiyohara et al. (2022). With a model of each item's reward, its sum telescopes to this."""
    return _doubly_robust(PREFIX, on, model, predictions)


def _capped(
    method: str, form: Callable[[Term, Reward], Estimator], on: Setting, cap: object, level: object
) -> Choice:
    level = level or ("slate" if on.both_give(Gives.SLATE) else "item")
    w, r = one_of(level, "level", {"slate": SLATE, "item": SLOT}), logged(on.metric)
    caps = CAPS if cap is None else [number(cap, "cap", "above 0", lambda c: c > 0)]
    uncapped, suffix = form(w, r), ", level=item" if w is SLOT else ""
    options = (
        replace(form(capped(w, c), r), weight=w, witness=uncapped, cap=c).named(
            method.replace("{}", f"cap={c:g}{suffix}", 1)
        )
        for c in caps
    )
    return Choice(tuple(options), Rule.CAP)


def _model(on: Setting, model: object, predictions: object) -> tuple[Term, Reward]:
    """The model's mean under the policy, and its residuals."""
    predicted, expected = rewards.modelled(reward_learner(on.inputs, on.metric, model, predictions))
    return expected, logged(on.metric) - predicted


def _doubly_robust(w: Term, on: Setting, model: object, predictions: object) -> Estimator:
    expected, residual = _model(on, model, predictions)
    return corrected(expected, weighted(w, residual))


def _has_cheap_pseudo_inverse(on: Setting) -> bool:
    """For other rankings it inverts a matrix for each request."""
    offered = on.inputs.candidates
    shared = offered is not None and offered.request is None and not on.inputs.unshare
    return shared or bool(on.logger.gives & {Gives.INDEPENDENT, Gives.UNIFORM})


def _steadiest_weights(on: Setting) -> Iterator[Term]:
    if on.metric.level is Level.SUM:
        yield SLOT if on.both_give(Gives.MARGINAL) else PREFIX
    elif _has_cheap_pseudo_inverse(on):
        yield pseudo_inverse(on)
    yield SLATE
