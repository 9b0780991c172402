"""The evidence on each candidate, gathered from the answers for the decision."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from slatecast.estimators.plan import Plan
from slatecast.inference.decision import verdict_quantile
from slatecast.inference.diagnostics import obstacle
from slatecast.inference.estimates import Answer, answer
from slatecast.inference.evidence import CandidateEvidence
from slatecast.inference.guardrails import Guardrail
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.selection import select
from slatecast.workflows.result import Caveat


def evidence(
    plan: Plan,
    leading: Sequence[Answer],
    jackknife: Jackknife,
    guardrails: Mapping[str, Guardrail],
    logged: Mapping[str, float],
    level: float,
    sequential: bool,
) -> Iterator[CandidateEvidence]:
    """`leading` has the first estimator's answers, by metric and then by policy."""
    count = len(plan.policies)
    baselines = [
        answer(question, select(plan, question, jackknife), jackknife, leading[0].scale)
        for question in plan.baseline_questions
    ]
    known = {
        each.policy: CandidateEvidence(each, obstacle(each, jackknife.requests))
        for each in (*leading[:count], *baselines)
    }
    quantiles = jackknife.quantile(level), verdict_quantile(jackknife, level, 1, sequential)
    for place, name in enumerate(plan.policies):
        checks = [
            guardrails[metric].check(each, logged[metric], *quantiles)
            for each in leading[count + place :: count]
            for metric in [each.question.setting.metric.name]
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
