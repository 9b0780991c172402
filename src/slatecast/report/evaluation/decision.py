"""The sections behind the decision: lifts, ranks, pairs and guardrails."""

from collections import defaultdict
from functools import partial

from slatecast.report import charts
from slatecast.report.blocks import BarCell, Bullets, Forest, Note, Plain, Row, Section, TableBlock
from slatecast.report.evaluation.view import IndexedResult
from slatecast.report.methods import assumed_by, assumed_in
from slatecast.report.numbers import chance
from slatecast.report.phrases import (
    BASELINE,
    guardrail_rule,
    guardrail_state,
    merged,
    named,
    verdict_scope,
)


def lifts(view: IndexedResult) -> Section:
    notes, shared = defaultdict(list), []
    deciding = (w for w in view.result["warnings"] if w["estimator"] in (None, view.estimator))
    for policies, each in merged(w for w in deciding if w["policy"]):
        if len(policies) == 1:
            notes[policies[0]].append(Note(each["message"], each["code"]))
        else:
            shared.append(Note(f"For each of {named(policies)}: {each['message']}", each["code"]))
    for check in view.decision["guardrails"]:
        policy, metric = check["policy"], check["metric"]
        if check["state"] == "broken" and view.decision["verdicts"][policy] == "better":
            text = f"It harms {metric} by more than the margin. Fix that before an A/B test."
            notes[policy].append(Note(text, "guardrail"))
    rows = [
        view.lift(
            each,
            view.logged[view.metric],
            detail=_detail(view, each),
            state=view.decision["verdicts"][policy],
            notes=notes[policy],
            is_winner=policy == view.decision["winner"],
        )
        for policy, each in zip(view.ranking, view.ranked(view.metric), strict=True)
    ]
    lead = f"The dot is the estimate, and the bar its {view.interval}."
    lead = f"{lead} {verdict_scope(len(rows), view.result['options'])}".rstrip()
    forest = Forest("lift", view.measure(view.metric), rows, notes=shared)
    return Section("lift", "Lift over production", lead, [forest])


def _detail(view: IndexedResult, estimate: Plain) -> str:
    if estimate["value"] is None:
        return "no estimate"
    more = view.decision["more_requests"].get(estimate["policy"], 0)
    if more is None:
        return "more data is unlikely to settle it"
    value = view.digits(view.metric).number(estimate["value"])
    return f"needs {more:,} more requests" if more else f"earns {value}"


def assumed(view: IndexedResult) -> Section:
    """In brief. The section of assumptions has them in full."""
    inputs, points = view.result["inputs"], []
    if inputs.get("estimated_logger"):
        points.append("Production used nothing beyond the given context and features.")
    elif view.result["options"].get("logger") != "unknown":
        points.append("Production's propensities are right.")
    if view.result["options"].get("position_bias"):
        points.append("The position bias that was given is right.")
    methods = [each["method"] for each in view.ranked(view.metric)]
    if view.estimator == "auto":
        points += assumed_in(methods)
    else:
        points.append(f"{view.estimator} {assumed_by(view.estimator, methods[0])}")
    points.append("Users and items stay as they were in the log.")
    if not inputs["clustered_by"]:
        points.append("Requests are independent: no user column was used.")
    return Section("assumed", "What the verdict assumes", "", [Bullets(points)])


def baselines(view: IndexedResult) -> Section:
    rows = [
        _lead(view, each["policy"], each, _against(view, each), each["verdict"])
        for each in sorted(view.result["baseline"], key=lambda each: each["baseline"])
    ]
    forest = Forest("baseline", f"Lead in {view.metric} per {view.per}", rows, "baseline")
    return Section("baseline", "Against the baseline", BASELINE, [forest] * bool(rows))


def _against(view: IndexedResult, comparison: Plain) -> str:
    words, gain = f"Against {comparison['baseline']}", comparison["from_exploring_less"]
    if gain is None or gain <= 0:
        return words
    return f"{words}, which gains {view.digits(view.metric).number(gain)} only by exploring less"


def _lead(view: IndexedResult, label: str, lead: Plain, group: str, state: str = "") -> Row:
    value, ends = lead["value"], (lead["low"], lead["high"])
    digits = view.digits(view.metric, ends)
    figure, span = digits.number(value, "+"), digits.span(*ends, "+")
    return Row(label, value, *ends, figure, span, state=state, group=group)


def chances(view: IndexedResult) -> Section:
    known = view.decision["chances"]
    shares = {policy: known[policy] for policy in view.ranking if policy in known}
    rows: list[dict[str, str | BarCell]] = [
        {"Candidate": policy}
        | {
            place: BarCell(chance(p), p)
            for place, p in zip(charts.PLACES, each[: len(shares)], strict=False)
        }
        for policy, each in shares.items()
    ]
    table = TableBlock(rows, charts={"chances": partial(charts.chances, shares)})
    lead = "How likely each is to be the best of the candidates. Production is not among them."
    return Section("chances", "Chances of each rank", lead, [table] * (len(rows) > 1))


def differences(view: IndexedResult) -> Section:
    rows = [
        _lead(view, each["other"], each, f"Lead of {each['policy']} over")
        for each in sorted(view.result["differences"], key=lambda d: view.places[d["policy"]])
        if not (view.doubt(each["policy"]) or view.doubt(each["other"]))
    ]
    forest = Forest("differences", f"Lead in {view.metric} per {view.per}", rows, "tie")
    lead = (
        "Each pair is compared on the same requests, which is more precise than comparing their "
        "bars above. Where a bar crosses the line, the log cannot tell the two apart."
    )
    return Section("differences", "Head to head", lead, [forest] * bool(rows))


def guardrails(view: IndexedResult) -> Section:
    checks = {(c["metric"], c["policy"]): c for c in view.decision["guardrails"]}
    forests = []
    for metric in list(view.logged)[1:]:
        rule = checks[metric, view.ranking[0]]
        rows = [
            view.lift(each, view.logged[metric], state=state)
            for each in view.ranked(metric)
            for state in [
                view.doubt(each["policy"]) or guardrail_state(checks[metric, each["policy"]])
            ]
        ]
        limit = rule["margin"] * (-1 if rule["direction"] == "higher" else 1)
        title = guardrail_rule(metric, rule["direction"], rule["margin"])
        name, line = f"guardrail/{metric}", "production" if rule["direction"] == "none" else "limit"
        forests.append(Forest(name, view.measure(metric), rows, line, limit, title))
    lead = (
        "A guardrail holds when the whole bar is on the good side of the limit. A broken one "
        "bars a candidate from winning; watch an unclear one in the A/B test."
    )
    return Section("guardrails", "Guardrails", lead, forests)
