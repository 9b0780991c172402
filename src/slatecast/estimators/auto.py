"""The default estimator: the estimates that it combines. docs/methods.md has the method."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from slatecast.arrays import Floats
from slatecast.errors import InputError
from slatecast.estimators.assumptions import BY_PAIRS, BY_PREFIXES, BY_SLOTS, BY_SUMS, Assumption
from slatecast.estimators.clicks import ByClicks, by_clicks
from slatecast.estimators.corrected_model import REWARD_MODEL, Corrected
from slatecast.estimators.exposure import Exposure
from slatecast.estimators.forms import Choice, Estimator, Rule, baselined, normalised
from slatecast.estimators.ips import snips
from slatecast.estimators.needs import Setting
from slatecast.estimators.registry import estimator
from slatecast.estimators.rewards import logged
from slatecast.estimators.terms import Term, by_slot, derive
from slatecast.estimators.weights import (
    CONDITIONAL,
    CONTROLS,
    FIRST_ORDER,
    PAIRWISE,
    PREFIX,
    SLOT,
    has_cheap_pseudo_inverse,
    pseudo_inverse,
)
from slatecast.policies.policy import UNKNOWN_LOGGER, Gives


@estimator(
    "combines models of the reward with importance weights, each by its noise and by how far its "
    "assumptions may fail. The interval allows for both."
)
def auto(on: Setting) -> Choice:
    """Every estimate that the input allows, for `inference.combination` to weigh."""
    if on.logger.spec == UNKNOWN_LOGGER:
        return by_clicks(on)
    clicks = ByClicks(Exposure(on)).options if on.is_ranking and on.has_item_rewards else ()
    # Under a plain sort, only the click model can tell a slot's attention from its items' appeal.
    is_sorted = clicks and on.logger.top_epsilon == 0
    model = Corrected(on) if Gives.FULL in on.policy.gives and not is_sorted else None
    whole, lighter = snips(on).named("snips"), [*_lighter(on)]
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


def _lighter(on: Setting) -> Iterator[Estimator]:
    """Weights that are steadier than the slate's, at the price of an assumption."""
    r, items, refill = logged(on.metric), on.has_item_rewards, {Assumption.REFILL}
    form = set() if items else {Assumption.SLATE_FORM}
    by_sums = BY_SUMS if items else BY_SLOTS | form
    if on.both_give(Gives.INDEPENDENT):
        yield baselined(PAIRWISE, r).assuming("pairwise", BY_PAIRS | form)
    if not items and Gives.INDEPENDENT in on.logger.gives:
        yield _slot_pi(r.slate).assuming("slot-pi", by_sums)
    elif has_cheap_pseudo_inverse(on):
        yield baselined(pseudo_inverse(on), r).assuming("beta-pi", by_sums)
    else:
        yield baselined(FIRST_ORDER, r).assuming("first-order", by_sums | refill)
    if items:
        yield normalised(SLOT, r).assuming("slot-snips", BY_SLOTS)
    if items and not on.both_give(Gives.MARGINAL):
        yield normalised(PREFIX, r).assuming("prefix-snips", BY_PREFIXES)
        yield normalised(CONDITIONAL, r).assuming("conditional-snips", BY_SLOTS | refill)


def _slot_pi(r: Term) -> Estimator:
    """The logged mean, plus the lift of changing each slot alone, by normalised weights."""
    summed = derive("summed slot weights", lambda x: 1 + x.sum(axis=1), CONTROLS, per_item=False)
    products = derive(f"controls times {r.name}", lambda x, r: x * r[:, None], CONTROLS, r)

    def value(r: Floats, products: Floats, controls: Floats) -> Floats:
        lifts = np.where(controls > -1, (products - controls * r) / (1 + controls), 0.0)
        return np.asarray(r + lifts.sum(axis=0))

    return Estimator((r, by_slot(products), by_slot(CONTROLS)), value, summed, normalised=True)
