"""From a tally to a result."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from slatecast import __version__
from slatecast.data.inputs import Inputs
from slatecast.data.roles import Metric
from slatecast.errors import listed
from slatecast.estimators.plan import Plan
from slatecast.estimators.sizes import EDGES
from slatecast.inference.comparisons import pairs
from slatecast.inference.decision import decide, ranked
from slatecast.inference.diagnostics import Finding, collapsed, diagnose, diagnose_log
from slatecast.inference.estimates import Answer, Figure, answer, production
from slatecast.inference.guardrails import Guardrail
from slatecast.inference.health import Sizes
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.scale import Scale
from slatecast.inference.selection import select
from slatecast.inference.slots import slot_sums
from slatecast.inference.tally import Tally
from slatecast.urls import redacted
from slatecast.workflows.files import candidate_files, files_of
from slatecast.workflows.result import (
    Caveat,
    Difference,
    Estimate,
    Exhibit,
    Interval,
    KnobPath,
    MetricSummary,
    Point,
    Result,
    Segment,
    Slot,
    Weights,
)

if TYPE_CHECKING:
    from slatecast.models.logger import FittedLogger

_MOST_NAMED = 20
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
    estimated: "FittedLogger | None",
) -> Result:
    jackknife, inputs, level = Jackknife(tally), plan.inputs, options["level"]
    quantile, per_item = jackknife.quantile(level), options["per"] == "item"
    scales = _scales(plan, jackknife, per_item)
    logged = {metric: production(metric, jackknife, scale) for metric, scale in scales.items()}
    answers = [
        answer(q, select(plan, q, jackknife), jackknife, scales[q.setting.metric])
        for q in plan.questions
    ]
    sizes = [Sizes.of(each.estimator, each.policy, jackknife) for each in answers]
    estimates = [_estimate(a, quantile, size) for a, size in zip(answers, sizes, strict=True)]
    findings = [
        list(diagnose(each, estimate.tail_weight, jackknife.requests))
        for each, estimate in zip(answers, estimates, strict=True)
    ]
    # Questions run by metric, then estimator, then policy. The first of each decides.
    deciding = answers[: len(plan.policies)]
    leading = [each for each in answers if each.question.spec == deciding[0].question.spec]
    unsupported = {
        each.policy
        for each, found in zip(deciding, findings, strict=False)
        if any(finding.fatal for finding in found)
    }
    checks = [
        guardrails[metric.name].check(each, logged[metric].value, quantile)
        for each in leading[len(deciding) :]
        if (metric := each.question.setting.metric)
    ]
    metrics = [
        MetricSummary(m.name, _interval(logged[m], quantile), list(scale.reward), scale.source)
        for m, scale in scales.items()
    ]
    notes = _notes(reads, estimated)
    segments = list(_segments(plan, tally, leading, level, per_item))
    slots = list(_slots(plan, tally, level))
    parts = {
        "segment": [(f"{each.column} = {each.label}", failed) for each, failed in segments],
        "slot": [(str(each.slot), failed) for each, failed in slots],
    }
    return Result(
        requests=jackknife.requests,
        items=tally.profile.items,
        logged=metrics[0].logged,
        estimates=estimates,
        decision=decide(deciding, unsupported, checks, jackknife, level, seed),
        differences=[_difference(*pair, quantile) for pair in pairs(ranked(deciding, unsupported))],
        warnings=[*notes, *_caveats(answers, findings, jackknife), *_collapses(deciding, parts)],
        metrics=metrics,
        segments=[each for each, _ in segments],
        slots=[each for each, _ in slots],
        paths=list(_paths(answers, jackknife, quantile)),
        weights=[
            _weights(each, size)
            for each, size in zip(answers, sizes, strict=True)
            if size and each.question.setting.metric is inputs.roles.metrics[0]
        ],
        exhibits=[shown for each in answers if (shown := _exhibit(plan, each, jackknife))],
        inputs={
            "log": [*dict.fromkeys(name for read in reads for name in read.log)],
            "candidates": [*dict.fromkeys(name for read in reads for name in read.candidates)],
            "clustered_by": inputs.roles.user.text if inputs.roles.user else None,
            "rows_left_out": sum(read.left_out for read in reads),
            "estimated_logger": estimated.quality if estimated else None,
        },
        options=options,
        seed=seed,
        version=__version__,
    )


def _notes(reads: Sequence[Read], estimated: "FittedLogger | None") -> Iterator[Caveat]:
    """Where several logs have notes of one code, the last log's stand for all."""
    if estimated:
        message = _ESTIMATED.format(**estimated.quality) + _REUSED * (len(reads) > 1)
        yield Caveat("estimated-logger", None, None, message)
    for code in dict.fromkeys(code for read in reads for code, _ in read.notes):
        *others, last = (read for read in reads if code in dict(read.notes))
        more = f" The like holds for {len(others):,} more of the tallied logs." * bool(others)
        yield from (Caveat(code, None, None, said + more) for of, said in last.notes if of == code)


def _scales(plan: Plan, jackknife: Jackknife, per_item: bool) -> dict[Metric, Scale]:
    spreads = zip(plan.inputs.roles.metrics, jackknife.tally.profile.rewards, strict=True)
    return {metric: Scale.of(metric, spread, jackknife, per_item) for metric, spread in spreads}


def _estimate(each: Answer, quantile: float, sizes: Sizes | None = None) -> Estimate:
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
        tail_weight=_finite(sizes.tail) if sizes else None,
        missing_weight=health.missing if health else None,
        no_overlap=each.beyond,
    )


def _difference(first: Answer, second: Answer, quantile: float) -> Difference:
    value, ends = first.value.value - second.value.value, first.lift.less(second.lift, quantile)
    return Difference(first.policy, second.policy, *map(_finite, (value, *ends)))


def _caveats(
    answers: Sequence[Answer], findings: Sequence[Sequence[Finding]], jackknife: Jackknife
) -> list[Caveat]:
    """Each finding once for a policy, however many estimators and metrics share it."""
    caveats: dict[tuple[str, str], Caveat] = {}
    for each, found in zip(answers, findings, strict=True):
        for finding in found:
            caveat = Caveat(finding.code, each.policy, each.question.spec, finding.message)
            caveats.setdefault((each.policy, finding.message), caveat)
    overall = [Caveat(f.code, None, None, f.message) for f in diagnose_log(jackknife)]
    return [*overall, *caveats.values()]


def _collapses(
    deciding: Sequence[Answer], parts: Mapping[str, Sequence[tuple[str, set[str]]]]
) -> Iterator[Caveat]:
    """`parts` has each segment's and slot's name, and the policies that collapse in it."""
    for kind, named in parts.items():
        for each in deciding:
            if names := [name for name, failed in named if each.policy in failed]:
                message = (
                    f"The weights cannot judge this policy in {len(names)} of {len(named)} "
                    f"{kind}s: {listed(names, _MOST_NAMED)}. Do not act on its figures there."
                )
                yield Caveat(f"collapsed-{kind}", each.policy, each.question.spec, message)


def _failed(answers: Iterable[Answer], part: Jackknife) -> set[str]:
    return {each.policy for each in answers if collapsed(each, part.requests)}


def _segments(
    plan: Plan, tally: Tally, chosen: Sequence[Answer], level: float, per_item: bool
) -> Iterator[tuple[Segment, set[str]]]:
    """By the methods chosen on the whole log, so that segments can be compared with it."""
    for column, labels in tally.segments.items():
        for label in sorted(labels):
            part = Jackknife(tally, tally.segment(column, label))
            scales, quantile = _scales(plan, part, per_item), part.quantile(level)
            logged = {
                m.name: _interval(production(m, part, s), quantile) for m, s in scales.items()
            }
            answers = [
                answer(a.question, a.estimator, part, scales[a.question.setting.metric])
                for a in chosen
            ]
            estimates = [_estimate(each, quantile) for each in answers]
            yield Segment(column, label, part.requests, logged, estimates), _failed(answers, part)


def _slots(plan: Plan, tally: Tally, level: float) -> Iterator[tuple[Slot, set[str]]]:
    chosen = [(q, q.for_slots(tally.profile)[0]) for q in plan.slot_questions]
    metric = plan.inputs.roles.metrics[0]
    for place in range(tally.profile.longest if chosen else 0):
        part = Jackknife(tally, slot_sums(tally, chosen, place))
        scale, quantile = _scales(plan, part, False)[metric], part.quantile(level)
        answers = [answer(*each, part, scale) for each in chosen]
        estimates = [_estimate(each, quantile) for each in answers]
        logged = _interval(production(metric, part, scale), quantile)
        slot = Slot(tally.profile.first_slot + place, part.requests, logged, estimates)
        yield slot, _failed(answers, part)


def _paths(answers: Sequence[Answer], jackknife: Jackknife, quantile: float) -> Iterator[KnobPath]:
    profile = jackknife.tally.profile
    tuned = [a for a in answers if a.estimator.knob and len(a.question.allowed(profile)) > 1]
    for (metric, spec), group in groupby(
        tuned, lambda a: (a.question.setting.metric, a.question.spec)
    ):
        chosen = list(group)
        # Caps past every policy's largest weight all give the same estimates.
        length = max(_distinct(each, jackknife) for each in chosen)
        paths = [
            {
                option.knob[1]: _estimate(answer(a.question, option, jackknife, a.scale), quantile)
                for option in a.question.allowed(profile)[:length]
                if option.knob
            }
            for a in chosen
        ]
        values = {
            at: np.array([path[at].value for path in paths if at in path], dtype=float)
            for at in set[float]().union(*paths)
        }
        for each, path in zip(chosen, paths, strict=True):
            assert each.estimator.knob is not None
            points = [
                Point(at, None if e.value is None else 1 + int((values[at] > e.value).sum()), e)
                for at, e in path.items()
            ]
            yield KnobPath(each.policy, metric.name, spec, *each.estimator.knob, points)


def _distinct(chosen: Answer, jackknife: Jackknife) -> int:
    """How many options there are, up to the first cap that cuts nothing."""
    options = chosen.question.allowed(jackknife.tally.profile)
    kept = [float(jackknife.whole(o.kept, chosen.policy)) for o in options if o.kept]
    return kept.index(kept[-1]) + 1 if kept else len(options)


def _weights(each: Answer, sizes: Sizes) -> Weights:
    """Four of the tally's bins make one doubling."""
    starts = np.arange(0, len(EDGES), 4)
    requests, weight = (np.add.reduceat(x, starts) for x in (sizes.requests, sizes.weight))
    used = np.flatnonzero(requests)
    span = slice(used[0], used[-1] + 1) if used.size else slice(0)
    columns = (np.append(0, EDGES[starts[1:]]), requests, weight)
    return Weights(each.policy, each.question.spec, *(c[span].tolist() for c in columns))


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
