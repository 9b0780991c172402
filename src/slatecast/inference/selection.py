"""Choosing among the estimators that were tallied for one question."""

import math

from slatecast.estimators.forms import Estimator, Rule
from slatecast.estimators.plan import Plan, Question
from slatecast.inference.health import Health
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.slope import slope

#: Weights hold up when they leave this many effective requests, or this share of a small log.
_ENOUGH, _ENOUGH_SHARE = 1_000, 0.1


def select(plan: Plan, question: Question, jackknife: Jackknife) -> Estimator:
    profile, rule, policy = jackknife.tally.profile, question.choice.rule, question.policy
    options = question.allowed(profile)
    if not isinstance(rule, Rule):
        return options[rule(plan.fitted, policy)]
    if rule is Rule.SLOPE:
        return slope(options, policy, jackknife)
    if rule is Rule.CAP:
        # With a cap of √n, bias and variance vanish together (Ionides, 2008).
        root = math.sqrt(profile.requests)
        return next((o for o in options if o.knob and o.knob[1] >= root), options[-1])
    if rule is Rule.FIRST or profile.longest == 1:
        return options[0]
    enough = min(_ENOUGH, _ENOUGH_SHARE * profile.requests)

    def soundness(option: Estimator) -> tuple[bool, float]:
        health = Health.of(option, policy, jackknife)
        assert health is not None
        return health.excess == 0, min(health.ess, enough)

    return max(options, key=soundness)
