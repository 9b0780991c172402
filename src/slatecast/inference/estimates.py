"""One question's answer, with its uncertainty and diagnostics."""

import math
from dataclasses import dataclass

from slatecast.arrays import Floats
from slatecast.data.roles import Metric
from slatecast.estimators.forms import Estimator
from slatecast.estimators.plan import Plan, Question
from slatecast.estimators.rewards import logged
from slatecast.estimators.weights import BEYOND
from slatecast.inference.health import Health
from slatecast.inference.intervals import Uncertain, value_and_lift
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale


@dataclass(frozen=True)
class Figure:
    """A number, with the accounts of it that its interval must cover. The first is its own."""

    accounts: tuple[Uncertain, ...]
    #: What it cannot exceed, as far as is known.
    bounds: tuple[float, float]

    @property
    def value(self) -> float:
        return self.accounts[0].value

    def interval(self, quantile: float) -> tuple[float, float]:
        ends = [end for account in self.accounts for end in account.interval(quantile)]
        if any(map(math.isnan, ends)):
            ends = [-math.inf, math.inf]
        # A value outside the bounds is flagged, not clipped.
        return (
            max(min(ends), min(self.bounds[0], self.value)),
            min(max(ends), max(self.bounds[1], self.value)),
        )


@dataclass(frozen=True)
class Answer:
    question: Question
    estimator: Estimator
    scale: Scale
    value: Figure
    lift: Figure
    health: Health | None
    #: The share of the policy that the logger can never show, where that is known.
    beyond: float | None


def production(metric: Metric, jackknife: Jackknife, scale: Scale) -> Figure:
    """What the logger earned."""
    replicates = _logged(metric, jackknife, scale)
    mean, requests = _summary(replicates, jackknife), jackknife.tally.profile.requests
    value, _ = value_and_lift(mean, mean, scale, requests, requests, missing=0.0)
    return Figure((value,), _bounds(scale))


def answer(
    plan: Plan, question: Question, estimator: Estimator, jackknife: Jackknife, scale: Scale
) -> Answer:
    policy, profile = question.policy, jackknife.tally.profile
    health = Health.of(estimator, policy, jackknife)
    beyond = float(jackknife.mean(BEYOND, policy)[0]) if plan.knows_overlap(policy) else None
    # Without any weights, nothing in the log checks the model.
    ess, missing = (health.ess, max(-health.excess, beyond or 0.0)) if health else (0.0, 1.0)
    baseline = _logged(question.setting.metric, jackknife, scale)
    values, lifts = zip(
        *(
            value_and_lift(
                _summary(replicates, jackknife),
                _summary(replicates - baseline, jackknife),
                scale,
                ess,
                profile.requests,
                min(missing, 1.0),
            )
            for each in (estimator, estimator.witness)
            if each and (replicates := jackknife.value(each, policy) / scale.divisor) is not None
        ),
        strict=True,
    )
    low, high = _bounds(scale)
    lift = Figure(lifts, (low - high, high - low))
    return Answer(question, estimator, scale, Figure(values, (low, high)), lift, health, beyond)


def _logged(metric: Metric, jackknife: Jackknife, scale: Scale) -> Floats:
    return jackknife.mean(logged(metric).slate) / scale.divisor


def _summary(replicates: Floats, jackknife: Jackknife) -> tuple[float, float]:
    return float(replicates[0]), jackknife.error(replicates)


def _bounds(scale: Scale) -> tuple[float, float]:
    return (-math.inf, math.inf) if scale.source == "observed" else (scale.low, scale.high)
