"""From a tally to a result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from slatecast import __version__
from slatecast.data.inputs import Inputs
from slatecast.estimators.plan import Plan
from slatecast.inference.comparisons import pairs
from slatecast.inference.decision import decide, ranked, verdict_quantile
from slatecast.inference.diagnostics import diagnose, diagnose_log
from slatecast.inference.estimates import Answer, answer, production
from slatecast.inference.guardrails import Guardrail
from slatecast.inference.health import Sizes
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import scales_of
from slatecast.inference.selection import select
from slatecast.inference.tally import Tally
from slatecast.urls import redacted
from slatecast.workflows.files import candidate_files, files_of
from slatecast.workflows.result import Caveat, Estimate, MetricSummary, Result
from slatecast.workflows.summary import rows
from slatecast.workflows.summary.breakdown import breakdown
from slatecast.workflows.summary.candidates import evidence, untallied_baselines
from slatecast.workflows.summary.knob_paths import knob_paths

_ESTIMATED = (
    "Every estimate rests on propensities that were fitted to the log. They are wrong if "
    "the logger used anything beyond the context and features given, and the intervals do "
    "not allow for that. Out of fold, the fit's log loss is {log_loss:.3f} (a uniform "
    "guess: {uniform_log_loss:.3f}), and its calibration error {calibration_error:.1%}."
)
_REUSED = " One fit serves all these logs, so they are also wrong if the logger changed meanwhile."


@dataclass(frozen=True)
class Read:
    """What a result says of the tables that one run read."""

    log: list[str]
    candidates: list[str]
    left_out: int
    #: Each is a code and a message.
    notes: list[tuple[str, str]]

    @classmethod
    def of(cls, inputs: Inputs) -> "Read":
        """Call this once they have been read."""
        log = [*map(redacted, files_of(inputs.table))]
        offered = [*map(redacted, candidate_files(inputs))]
        notes = [(code, redacted(message)) for code, message in inputs.notes()]
        return cls(log, offered, inputs.table.left_out, notes)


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
    quantile, per_item = jackknife.quantile(level), options["per"] == "item"
    scales, sequential = scales_of(plan, jackknife, per_item), bool(options.get("sequential"))
    logged = {metric: production(metric, jackknife, scale) for metric, scale in scales.items()}
    metrics = [
        MetricSummary(m.name, rows.interval(logged[m], quantile), list(scale.reward), scale.source)
        for m, scale in scales.items()
    ]
    answers = [
        answer(q, select(plan, q, jackknife), jackknife, scales[q.setting.metric])
        for q in plan.questions
    ]
    sizes = [Sizes.of(each.estimator, each.policy, jackknife) for each in answers]
    estimates = [rows.estimate(a, quantile, size) for a, size in zip(answers, sizes, strict=True)]
    # Questions run by metric, then estimator, then policy. The first of each decides.
    leading = [each for each in answers if each.question.spec == answers[0].question.spec]
    earned = {metric.name: figure.value for metric, figure in logged.items()}
    candidates = list(evidence(plan, leading, jackknife, guardrails, earned, level, sequential))
    ranking = ranked(candidates)
    for_verdicts = verdict_quantile(jackknife, level, len(candidates), sequential)
    segments, slots, collapses = breakdown(plan, tally, leading, level, per_item)
    return Result(
        requests=jackknife.requests,
        items=tally.profile.items,
        logged=metrics[0].logged,
        estimates=estimates,
        decision=decide(candidates, jackknife, for_verdicts, seed),
        baseline=[
            rows.baseline_comparison(each, quantile, for_verdicts)
            for each in ranking
            if each.baseline
        ],
        differences=[
            rows.difference(*pair, quantile) for pair in pairs([each.answer for each in ranking])
        ],
        warnings=[
            *_notes(reads, estimated),
            *_caveats(answers, estimates, jackknife),
            *untallied_baselines(plan, candidates),
            *collapses,
        ],
        metrics=metrics,
        segments=segments,
        slots=slots,
        paths=list(knob_paths(answers, jackknife, quantile)),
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


def _notes(reads: Sequence[Read], estimated: dict[str, float] | None) -> Iterator[Caveat]:
    """Where several logs have notes of one code, the last log's stand for all."""
    if estimated:
        message = _ESTIMATED.format(**estimated) + _REUSED * (len(reads) > 1)
        yield Caveat("estimated-logger", None, None, message)
    for code in dict.fromkeys(code for read in reads for code, _ in read.notes):
        *others, last = (read for read in reads if code in dict(read.notes))
        more = f" The same goes for {len(others):,} more of the tallied logs." * bool(others)
        yield from (Caveat(code, None, None, said + more) for of, said in last.notes if of == code)


def _caveats(
    answers: Sequence[Answer], estimates: Sequence[Estimate], jackknife: Jackknife
) -> list[Caveat]:
    """Each finding once for a policy, however many estimators and metrics share it."""
    caveats: dict[tuple[str, str], Caveat] = {}
    for each, estimate in zip(answers, estimates, strict=True):
        for finding in diagnose(each, estimate.tail_weight, jackknife.requests):
            caveat = Caveat(finding.code, each.policy, each.question.spec, finding.message)
            caveats.setdefault((each.policy, finding.message), caveat)
    overall = [Caveat(f.code, None, None, f.message) for f in diagnose_log(jackknife)]
    return [*overall, *caveats.values()]
