"""From a tally to a result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from slatecast.errors import worded
from slatecast.estimators.plan import Plan
from slatecast.inference.comparisons import pairs
from slatecast.inference.decision import decide, ranked, verdict_quantile
from slatecast.inference.guardrails import Guardrail
from slatecast.inference.health import Sizes
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.selection import select
from slatecast.inference.tally import Tally
from slatecast.version import __version__
from slatecast.workflows.result import Result
from slatecast.workflows.summary import rows, sensitivity
from slatecast.workflows.summary.breakdown import breakdown
from slatecast.workflows.summary.candidates import evidence, untallied_baselines
from slatecast.workflows.summary.caveats import Read, of_answers, of_reading
from slatecast.workflows.summary.knob_paths import knob_paths
from slatecast.workflows.summary.measures import Measures


@np.errstate(all="ignore")  # what cannot be computed becomes null, with a warning
def conclude(
    plan: Plan,
    tally: Tally,
    reads: Sequence[Read],
    options: dict[str, Any],
    seed: int,
    guardrails: Mapping[str, Guardrail],
    estimated: dict[str, float] | None,
) -> Result:
    jackknife, inputs, level = Jackknife(tally), plan.inputs, options["level"]
    quantile, sequential = jackknife.quantile(level), bool(options.get("sequential"))
    measures = Measures(plan, jackknife, options["per"])
    measures.check_denominator()
    metrics = [rows.metric_summary(metric, measures, quantile) for metric in measures.logged]
    answers = measures.answers((q, select(plan, q, jackknife)) for q in plan.questions)
    sizes = [Sizes.of(each.estimator, each.policy, jackknife) for each in answers]
    estimates = [rows.estimate(a, quantile, size) for a, size in zip(answers, sizes, strict=True)]
    # Questions run by metric, then estimator, then policy. The first of each decides.
    leading = [each for each in answers if each.question.spec == answers[0].question.spec]
    candidates = list(evidence(plan, leading, measures, guardrails, level, sequential))
    ranking = ranked(candidates)
    for_verdicts = verdict_quantile(jackknife, level, len(candidates), sequential)
    segments, slots, collapses = breakdown(plan, tally, leading, level, measures.per)
    strengths = [*sensitivity.sensitivities(ranking, for_verdicts)] if estimated else []
    decision = decide(candidates, jackknife, for_verdicts, seed)
    winner = next((each for each in estimates if each.policy == decision.winner), None)
    return Result(
        requests=jackknife.requests,
        items=tally.profile.items,
        logged=metrics[0].logged,
        estimates=estimates,
        decision=replace(decision, summary=worded(decision.summary)),
        ab_test=rows.ab_test(winner, metrics[0].logged, jackknife, level) if winner else None,
        baseline=[
            rows.baseline_comparison(each, quantile, for_verdicts)
            for each in ranking
            if each.baseline
        ],
        differences=[
            rows.difference(*pair, quantile) for pair in pairs([each.answer for each in ranking])
        ],
        warnings=[
            *of_reading(reads, estimated),
            *map(sensitivity.caveat, strengths),
            *of_answers(answers, estimates, jackknife),
            *untallied_baselines(plan, candidates),
            *collapses,
        ],
        metrics=metrics,
        segments=segments,
        slots=[] if tally.profile.grid else slots,
        shelves=slots if tally.profile.grid else [],
        sensitivity=strengths,
        paths=list(knob_paths(answers, measures, quantile)),
        weights=[
            rows.weight_histogram(each, size)
            for each, size in zip(answers, sizes, strict=True)
            if size and each.question.setting.metric is inputs.roles.metrics[0]
        ],
        exhibits=[table for a in answers if (table := rows.exhibit_table(plan, a, jackknife))],
        inputs={
            "log": [*dict.fromkeys(name for read in reads for name in read.log)],
            "candidates": [*dict.fromkeys(name for read in reads for name in read.candidates)],
            "clustered_by": inputs.roles.user.text if inputs.roles.user else None,
            "rows_left_out": sum(read.left_out for read in reads),
            "estimated_logger": estimated,
        },
        options=options,
        seed=seed,
        version=__version__,
    )
