"""From a tally to a result."""

import math
from typing import Any

import numpy as np

from slatecast import __version__
from slatecast.estimators.plan import Plan
from slatecast.inference.decision import decide
from slatecast.inference.diagnostics import diagnose
from slatecast.inference.estimates import Answer, Figure, answer, production
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale
from slatecast.inference.selection import select
from slatecast.inference.tally import Tally
from slatecast.workflows.result import (
    Caveat,
    Estimate,
    Exhibit,
    Interval,
    KnobPath,
    MetricSummary,
    Point,
    Result,
)


@np.errstate(all="ignore")  # what cannot be computed becomes null, with a warning
def conclude(plan: Plan, tally: Tally, options: dict[str, Any], seed: int) -> Result:
    jackknife, profile, inputs = Jackknife(tally), tally.profile, plan.inputs
    quantile = jackknife.quantile(options["level"])
    scales = {
        metric: Scale.of(metric, spread, jackknife, options["per"] == "item")
        for metric, spread in zip(inputs.roles.metrics, profile.rewards, strict=True)
    }
    answers = [
        answer(plan, q, select(plan, q, jackknife), jackknife, scales[q.setting.metric])
        for q in plan.questions
    ]
    findings = [list(diagnose(each, profile.requests)) for each in answers]
    deciding = answers[: len(plan.policies)]
    unsupported = {
        each.question.policy
        for each, found in zip(deciding, findings, strict=False)
        if any(finding.fatal for finding in found)
    }
    caveats: dict[tuple[str, str], Caveat] = {}
    for each, found in zip(answers, findings, strict=True):
        policy, spec = each.question.policy, each.question.spec
        for finding in found:
            caveat = Caveat(finding.code, policy, spec, finding.message)
            caveats.setdefault((policy, finding.message), caveat)
    metrics = [
        MetricSummary(
            metric.name,
            _interval(production(metric, jackknife, scale), quantile),
            list(scale.reward),
            scale.source,
        )
        for metric, scale in scales.items()
    ]
    offered = inputs.candidates.table.sources if inputs.candidates else []
    return Result(
        requests=profile.requests,
        items=profile.items,
        logged=metrics[0].logged,
        estimates=[_estimate(each, quantile) for each in answers],
        decision=decide(deciding, unsupported, jackknife, options["level"]),
        warnings=list(caveats.values()),
        metrics=metrics,
        paths=[path for each in answers if (path := _path(plan, each, jackknife, quantile))],
        exhibits=[shown for each in answers if (shown := _exhibit(plan, each, jackknife))],
        inputs={
            "log": [source.name for source in inputs.table.sources],
            "candidates": [source.name for source in offered],
            "clustered_by": inputs.roles.user.text if inputs.roles.user else None,
        },
        options=options,
        seed=seed,
        version=__version__,
    )


def _estimate(each: Answer, quantile: float) -> Estimate:
    question, health = each.question, each.health
    value, lift = _interval(each.value, quantile), _interval(each.lift, quantile)
    return Estimate(
        policy=question.policy,
        metric=question.setting.metric.name,
        estimator=question.spec,
        method=each.estimator.method,
        value=value.value,
        low=value.low,
        high=value.high,
        lift=lift.value,
        lift_low=lift.low,
        lift_high=lift.high,
        ess=_finite(health.ess) if health else None,
        mean_weight=_finite(health.mean_weight) if health else None,
        no_overlap=each.beyond,
    )


def _path(plan: Plan, chosen: Answer, jackknife: Jackknife, quantile: float) -> KnobPath | None:
    question, knob = chosen.question, chosen.estimator.knob
    options = question.allowed(jackknife.tally.profile)
    if knob is None or len(options) == 1:
        return None
    points = [
        Point(
            option.knob[1],
            _estimate(answer(plan, question, option, jackknife, chosen.scale), quantile),
        )
        for option in options
        if option.knob
    ]
    return KnobPath(question.policy, question.setting.metric.name, question.spec, *knob, points)


def _exhibit(plan: Plan, chosen: Answer, jackknife: Jackknife) -> Exhibit | None:
    question, exhibit = chosen.question, chosen.estimator.exhibit
    if exhibit is None:
        return None
    means = (jackknife.whole(term, question.policy) for term in exhibit.terms)
    rows = exhibit.rows(plan.fitted, *means)
    return Exhibit(question.policy, question.setting.metric.name, question.spec, exhibit.kind, rows)


def _interval(figure: Figure, quantile: float) -> Interval:
    return Interval(*map(_finite, (figure.value, *figure.interval(quantile))))


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
