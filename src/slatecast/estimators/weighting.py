"""The estimators that need only weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from slatecast.estimators import weights
from slatecast.estimators.forms import (
    Choice,
    Estimator,
    Rule,
    baselined,
    controlled,
    normalised,
    normalised_by,
    weighted,
)
from slatecast.estimators.needs import Setting
from slatecast.estimators.registry import estimator
from slatecast.estimators.rewards import Reward, logged
from slatecast.estimators.terms import Term
from slatecast.estimators.weights import CONTROLS, PREFIX, SLATE, SLOT, capped, pseudo_inverse
from slatecast.policies.policy import Gives
from slatecast.specs import count, number, one_of

#: The caps to choose from when none is given.
CAPS = [digit * 10.0**power for power in range(6) for digit in (1, 3)]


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


def _capped(
    method: str, form: Callable[[Term, Reward], Estimator], on: Setting, cap: object, level: object
) -> Choice:
    level = level or ("slate" if on.both_give(Gives.SLATE) else "item")
    w, r = one_of(level, "level", {"slate": SLATE, "item": SLOT}), logged(on.metric)
    caps = CAPS if cap is None else [number(cap, "cap", "above 0", lambda c: c > 0)]
    uncapped, suffix = form(w, r), ", level=item" if w is SLOT else ""
    options = (
        replace(form(capped(w, c), r), weight=w, witness=uncapped, knob=("cap", c)).named(
            method.replace("{}", f"cap={c:g}{suffix}", 1)
        )
        for c in caps
    )
    return Choice(tuple(options), Rule.CAP)
