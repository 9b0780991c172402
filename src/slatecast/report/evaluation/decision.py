"""The sections behind the decision: lifts, ranks, pairs and guardrails."""

from collections import defaultdict
from functools import partial

from slatecast.report import charts
from slatecast.report.blocks import BarCell, Forest, Note, Plain, Row, Section, TableBlock
from slatecast.report.evaluation.view import IndexedResult
from slatecast.report.numbers import chance
from slatecast.report.phrases import BASELINE, guardrail_rule, guardrail_state, verdict_scope


def lifts(view: IndexedResult) -> Section:
    advice = defaultdict(list)
    for policy, more in view.decision["more_requests"].items():
        text = f"About {more:,} more requests would settle this." if more else ""
        advice[policy].append(Note(text or "More of the same log is unlikely to settle this."))
    for check in view.decision["guardrails"]:
        policy, metric = check["policy"], check["metric"]
        if check["state"] == "broken" and view.decision["verdicts"][policy] == "better":
            text = f"It harms {metric} by more than the margin. Mend that before an A/B test."
            advice[policy].append(Note(text, "guardrail"))
    rows = [
        view.lift(
            each,
            view.logged[view.metric],
            detail="no estimate"
            if each["value"] is None
            else f"earns {view.digits(view.metric).number(each['value'])}",
            state=view.decision["verdicts"][policy],
            notes=view.warnings[policy, view.estimator] + advice[policy],
            is_winner=policy == view.decision["winner"],
        )
        for policy, each in zip(view.ranking, view.ranked(view.metric), strict=True)
    ]
    lead = f"The mark is the estimate, and the bar its {view.interval}."
    lead = f"{lead} {verdict_scope(len(rows), view.result['options'])}".rstrip()
    forest = Forest("lift", view.measure(view.metric), rows)
    return Section("lift", "Lift over production", lead, [forest])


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
        "Two candidates on the same requests, which is sharper than comparing their bars "
        "above. Where a bar crosses the line, the log cannot tell the two apart."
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
