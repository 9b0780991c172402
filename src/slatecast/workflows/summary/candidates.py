"""The evidence on each candidate, gathered from the answers for the decision."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from slatecast.estimators.plan import Plan
from slatecast.inference.decision import verdict_quantile
from slatecast.inference.diagnostics import obstacle
from slatecast.inference.estimates import Answer
from slatecast.inference.evidence import CandidateEvidence
from slatecast.inference.guardrails import Guardrail
from slatecast.inference.selection import select
from slatecast.workflows.result import Caveat
from slatecast.workflows.summary.measures import Measures


def evidence(
    plan: Plan,
    leading: Sequence[Answer],
    measures: Measures,
    guardrails: Mapping[str, Guardrail],
    level: float,
    sequential: bool,
) -> Iterator[CandidateEvidence]:
    """`leading` has the first estimator's answers, by metric and then by policy."""
    count, jackknife = len(plan.policies), measures.jackknife
    deciding = leading[0].question.setting.metric
    answers = measures.answers(
        (question, select(plan, question, jackknife))
        for question in plan.baseline_questions
        if question.setting.metric in (deciding, measures.denominator)
    )
    baselines = [each for each in answers if each.question.setting.metric == deciding]
    known = {
        each.policy: CandidateEvidence(each, obstacle(each, jackknife.requests))
        for each in (*leading[:count], *baselines)
    }
    quantiles = jackknife.quantile(level), verdict_quantile(jackknife, level, 1, sequential)
    for place, name in enumerate(plan.policies):
        checks = [
            guardrails[metric.name].check(each, measures.logged[metric].value, *quantiles)
            for each in leading[count + place :: count]
            for metric in [each.question.setting.metric]
        ]
        baseline = plan.baselines.get(name)
        yield replace(
            known[name],
            guardrails=checks,
            baseline=known.get(baseline.name) if baseline else None,
            is_greedy_baseline=bool(baseline and baseline.is_greedy),
        )


def untallied_baselines(plan: Plan, candidates: Sequence[CandidateEvidence]) -> Iterator[Caveat]:
    for each in candidates:
        if each.baseline is None and (baseline := plan.baselines.get(each.policy)):
            message = (
                f"Some of these logs were tallied without the baseline, {baseline.name}, so it "
                "takes no part, and the lift may come only from exploring less. Start a new tally."
            )
            yield Caveat("no-baseline", each.policy, each.answer.question.spec, message)
