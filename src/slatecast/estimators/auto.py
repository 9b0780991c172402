"""The default estimator: the estimates that it combines. docs/methods.md has the method."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from slatecast.arrays import Floats
from slatecast.errors import InputError
from slatecast.estimators.assumptions import BY_PAIRS, BY_SLOTS, BY_SUMS, Assumption
from slatecast.estimators.clicks import ByClicks, by_clicks
from slatecast.estimators.corrected_model import REWARD_MODEL, Corrected
from slatecast.estimators.exposure import Exposure
from slatecast.estimators.forms import (
    Choice,
    Estimator,
    Rule,
    baselined,
    normalised,
    normalised_by_slot,
)
from slatecast.estimators.ips import snips
from slatecast.estimators.needs import Setting
from slatecast.estimators.registry import estimator
from slatecast.estimators.rewards import Reward, logged
from slatecast.estimators.terms import ITEMS, Term, by_slot, derive
from slatecast.estimators.weights import (
    CONDITIONAL,
    CONTROLS,
    PAIRWISE,
    SLOT,
    capped,
    first_order,
    has_cheap_pseudo_inverse,
    pseudo_inverse,
)
from slatecast.policies.policy import UNKNOWN_LOGGER, Gives

#: Slots' weights also take part cut off at this, with far less noise and a little bias.
CAP = 10.0


@estimator(
    "combines models of the reward with importance weights, each by its noise and by how far its "
    "assumptions may fail. The interval allows for both."
)
def auto(on: Setting) -> Choice:
    """Every estimate that the input allows, for `inference.combination` to weigh."""
    if on.logger.spec == UNKNOWN_LOGGER:
        return by_clicks(on)
    clicks = ByClicks(Exposure(on)).options if _gains_by_clicks(on) else ()
    # Under a plain sort, only the click model can tell a slot's attention from its items' appeal.
    is_sorted = clicks and on.logger.top_epsilon == 0
    model = Corrected(on) if Gives.FULL in on.policy.gives and not is_sorted else None
    whole, lighter = snips(on).named("snips"), [] if is_sorted else [*_lighter(on)]
    options = [whole, *lighter, *(model.options(lighter) if model else ()), *clicks]

    def usable(
        allowed: Sequence[Estimator], fitted: Mapping[Any, Any], longest: int
    ) -> Sequence[Estimator]:
        if model and fitted[model.learner]:  # lighter weights then correct its residuals
            kept = [o for o in allowed if o.modelled or not o.assumptions]
        else:
            kept = [o for o in allowed if not (model and model.learner in o.needs)]
        if longest == 1:  # all weights are the same, and there is no list to read
            kept = [o for o in kept if o.method in (whole.method, REWARD_MODEL)]
        if not kept:
            raise InputError(
                "A slate's reward needs the slate's probability or a model, and this log gives "
                "only marginals and is too small for a model.\nLog conditional propensities."
            )
        return [*{(o.method, o.assumptions): o for o in reversed(kept)}.values()][::-1]

    return Choice(tuple(options), Rule.COMBINED, usable)


def _gains_by_clicks(on: Setting) -> bool:
    """Under a softmax, the click model adds to the regression only where queries repeat."""
    is_softmax = Gives.PLACKETT_LUCE in on.logger.gives and on.logger.top_epsilon is None
    is_told_more = on.inputs.roles.query is not None or on.position_bias is not None
    return on.policy.is_ranking and on.has_item_rewards and (is_told_more or not is_softmax)


def _lighter(on: Setting) -> Iterator[Estimator]:
    """Weights that are steadier than the slate's, at the price of an assumption."""
    r, items, refill = logged(on.metric), on.has_item_rewards, {Assumption.REFILL}
    by_sums = BY_SUMS if items else BY_SLOTS | {Assumption.PRODUCT}
    is_independent = Gives.INDEPENDENT in on.logger.gives
    w, of_w = (SLOT, by_sums) if is_independent else (CONDITIONAL, by_sums | refill)
    if on.both_give(Gives.INDEPENDENT):
        yield baselined(PAIRWISE, r).assuming("pairwise", BY_PAIRS)
    if is_independent and not items:
        summed = _slot_pi(r.slate).assuming("slot-pi", by_sums)
    elif has_cheap_pseudo_inverse(on):
        summed = baselined(pseudo_inverse(on), r).assuming("beta-pi", by_sums)
    else:
        summed = baselined(first_order(CONDITIONAL), r).assuming("first-order", of_w)
    # What the cap cuts off biases each slot's lift, and so adds up over the slots.
    cut, kept = _slot_lifts(capped(w, CAP), r.slate), first_order(capped(w, CAP))
    yield replace(cut, weight=w if items else summed.weight, kept=kept).assuming(
        summed.method, of_w | {Assumption.CAP}
    )
    yield summed
    if items:
        yield from _by_items(SLOT, r, "slot-snips", BY_SLOTS)
    if items and not on.both_give(Gives.MARGINAL):
        yield from _by_items(CONDITIONAL, r, "conditional-snips", BY_SLOTS | refill)


def _by_items(w: Term, r: Reward, name: str, assumed: frozenset[Assumption]) -> Iterator[Estimator]:
    """What changing a slot does to its own reward: in full, and capped."""
    yield normalised(w, r).assuming(name, assumed)
    cut = normalised_by_slot(kept := capped(w, CAP), r)
    yield replace(cut, weight=w, kept=kept).assuming(name, assumed | {Assumption.CAP})


def _slot_lifts(w: Term, r: Term) -> Estimator:
    """The logged mean, plus the lift of changing each slot alone, by its normalised weights."""
    column = derive(f"column {r.name}", lambda r: r[:, None], r, per_item=True)
    each = normalised_by_slot(w, Reward(r, column))
    terms = r, ITEMS * r, *each.terms
    return replace(each, terms=terms, value=lambda r, nr, *means: r + each.value(*means) - nr)


def _slot_pi(r: Term) -> Estimator:
    """The logged mean, plus the lift of changing each slot alone, by normalised weights."""
    summed = derive("summed slot weights", lambda x: 1 + x.sum(axis=1), CONTROLS, per_item=False)
    products = derive(f"controls times {r.name}", lambda x, r: x * r[:, None], CONTROLS, r)

    def value(r: Floats, products: Floats, controls: Floats) -> Floats:
        lifts = np.where(controls > -1, (products - controls * r) / (1 + controls), 0.0)
        return np.asarray(r + lifts.sum(axis=0))

    return Estimator((r, by_slot(products), by_slot(CONTROLS)), value, summed, normalised=True)
