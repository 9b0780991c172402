"""IPS and its relatives: the estimators that need only weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from slatecast.estimators import weights
from slatecast.estimators.assumptions import ADDITIVE, ALONE, CASCADE, WHOLE
from slatecast.estimators.forms import (
    Choice,
    Estimator,
    Rule,
    baselined,
    controlled,
    normalised,
    normalised_by,
    normalised_by_slot,
    weighted,
)
from slatecast.estimators.needs import Setting
from slatecast.estimators.registry import estimator
from slatecast.estimators.rewards import Reward, logged
from slatecast.estimators.sizes import CAPS, gridded
from slatecast.estimators.terms import Term
from slatecast.estimators.weights import CONTROLS, PREFIX, SLATE, SLOT, capped, pseudo_inverse
from slatecast.policies.policy import Gives
from slatecast.specs import count, number, one_of


@estimator(WHOLE)
def ips(on: Setting) -> Estimator:
    return weighted(SLATE, logged(on.metric))


@estimator(WHOLE)
def snips(on: Setting) -> Estimator:
    return normalised(SLATE, logged(on.metric))


@estimator("caps large weights, and assumes that little weight lies above the cap. It errs low.")
def cis(on: Setting, cap: object = None, level: object = None) -> Choice:
    return _capped("cis({})", weighted, on, cap, level)


@estimator("caps large weights, and assumes that what is capped earns like the rest.")
def ncis(on: Setting, cap: object = None, by: object = None, level: object = None) -> Choice:
    """Capped weights, divided by their mean (Gilotte et al., 2018)."""
    if by is None:
        return _capped("ncis({})", normalised, on, cap, level)
    # Each cap has sums of its own for every group, so there are fewer to choose from.
    form = partial(normalised_by, group=on.inputs.group(str(by), "ncis(by=…)"))
    return _capped(f"ncis({{}}, by={by})", form, on, cap, level, CAPS[::2])


@estimator(WHOLE)
def beta_ips(on: Setting) -> Estimator:
    return baselined(SLATE, logged(on.metric))


@estimator(ADDITIVE)
def pi(on: Setting) -> Estimator:
    return weighted(pseudo_inverse(on), logged(on.metric))


@estimator(ADDITIVE)
def pi_cv(on: Setting) -> Estimator:
    """The pseudo-inverse with a control variate for each slot (Vlassis et al., 2021)."""
    return controlled(pseudo_inverse(on), logged(on.metric), CONTROLS)


@estimator(ALONE)
def slot_ips(on: Setting) -> Estimator:
    return weighted(SLOT, logged(on.metric))


@estimator(CASCADE)
def rips(on: Setting) -> Estimator:
    """Without normalising, as in Open Bandit Pipeline."""
    return weighted(PREFIX, logged(on.metric))


@estimator(CASCADE)
def snrips(on: Setting) -> Estimator:
    """RIPS as its authors compute it: normalised in each slot (McInerney et al., 2020)."""
    return normalised_by_slot(PREFIX, logged(on.metric))


@estimator("assumes that only the first slots matter.")
def mips(on: Setting, slots: object) -> Estimator:
    return weighted(weights.first_slots(count(slots, "slots")), logged(on.metric))


def for_one_slot(on: Setting) -> Estimator:
    """A slot's rewards, normalised by its own weights if they are known, else by its prefix's."""
    if on.both_give(Gives.MARGINAL):
        return normalised(SLOT, logged(on.metric)).named("slot-ips, normalised")
    return normalised(PREFIX, logged(on.metric)).named("rips, normalised")


def _capped(
    method: str,
    form: Callable[[Term, Reward], Estimator],
    on: Setting,
    cap: object,
    level: object,
    grid: Sequence[float] = CAPS,
) -> Choice:
    level = level or ("slate" if on.both_give(Gives.SLATE) else "item")
    w, r = one_of(level, "level", {"slate": SLATE, "item": SLOT}), logged(on.metric)
    uncapped, suffix = form(w, r), ", level=item" if w is SLOT else ""

    def option(c: float, cut: Term) -> Estimator:
        named = form(cut, r).named(method.replace("{}", f"cap={c:.7g}{suffix}", 1))
        return replace(named, weight=w, references=(uncapped,), knob=("cap", c))

    if cap is not None:
        given = number(cap, "cap", "above 0", lambda c: c > 0)
        return Choice((option(given, capped(w, given)),))
    cuts = {c: gridded(w, c) for c in grid}
    return Choice(tuple(replace(option(c, cut), kept=cut) for c, cut in cuts.items()), Rule.CAP)
