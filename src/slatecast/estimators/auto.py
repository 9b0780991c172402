"""The default estimator."""

from slatecast.estimators.forms import (
    Choice,
    Rule,
)
from slatecast.estimators.needs import Setting
from slatecast.estimators.registry import estimator
from slatecast.estimators.weighting import pi_cv, rips, slot_ips, snips
from slatecast.estimators.weights import has_cheap_pseudo_inverse
from slatecast.policies.policy import Gives


@estimator
def auto(on: Setting) -> Choice:
    """The fewest assumptions that the weights can bear."""
    ladder = [snips(on).named("snips")]
    if not on.both_give(Gives.MARGINAL):
        ladder.append(rips(on).named("rips"))
    if has_cheap_pseudo_inverse(on):
        ladder.append(pi_cv(on).named("pi-cv"))
    ladder.append(slot_ips(on).named("slot-ips"))
    return Choice(tuple(ladder), Rule.SOUNDEST)
