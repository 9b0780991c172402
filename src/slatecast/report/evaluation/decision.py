"""The sections behind the decision: lifts, ranks, pairs and guardrails."""

from collections import defaultdict
from dataclasses import replace

from slatecast.report.blocks import (
    BarCell,
    ChartPanel,
    Forest,
    Note,
    Plain,
    Row,
    Section,
    TableBlock,
)
from slatecast.report.evaluation.indexed_result import IndexedResult
from slatecast.report.wording import PLACES, Digits, chance, named


def lifts(view: IndexedResult) -> Section:
    notes, shared = defaultdict(list), []
    deciding = (w for w in view.result["warnings"] if w["estimator"] in (None, view.estimator))
    for policies, note in view.merged(w for w in deciding if w["policy"]):
        if len(policies) == 1:
            notes[policies[0]].append(note)
        else:
            shared.append(replace(note, text=f"For each of {named(policies)}: {note.text}"))
    for check in view.decision["guardrails"]:
        policy, metric = check["policy"], check["metric"]
        if check["state"] == "broken" and view.decision["verdicts"][policy] == "better":
            text = f"It harms {metric} by more than the margin. Fix that before an A/B test."
            notes[policy].append(Note(text, "guardrail"))
    rows = [_verdict(view, each, notes[each["policy"]]) for each in view.ranked(view.metric)]
    legends = {
        "Best": "Best is the chance of being the best candidate.",
        "Needs": "Needs is about how many more requests would settle an unclear verdict.",
    }
    legend = " ".join(text for heading, text in legends.items() if heading in rows[0].cells)
    forest = Forest("lift", view.measure(view.metric), rows, notes=shared, legend=legend)
    lead = f"Each lift has its {view.interval}."
    extras = ["the number of candidates"] * (len(rows) > 1)
    extras += ["looking again as the log grows"] * bool(view.result["options"].get("sequential"))
    if extras:
        lead += (
            f" Verdicts are stricter than the intervals, to allow for {' and for '.join(extras)}."
        )
    return Section("lift", "Lift over production", lead, [forest])


def _verdict(view: IndexedResult, estimate: Plain, notes: list[Note]) -> Row:
    decision, row = view.decision, view.lift(estimate, view.logged[view.metric])
    state, more = decision["verdicts"][row.label], decision["more_requests"].get(row.label, 0)
    cells, chances = dict(row.cells), decision["chances"].get(row.label)
    if len(view.ranking) > 1:
        cells["Best"] = chance(chances[0]) if chances else ""
    cells["Verdict"] = state
    if any(decision["more_requests"].values()):
        cells["Needs"] = f"{more:,}" if more else ""
    detail = f"earns {view.digits[view.metric].number(estimate['value'])}"
    if estimate["value"] is None:
        detail = "no estimate"
    elif more != 0:
        detail = f"needs {more:,} more requests" if more else "more data is unlikely to settle it"
    is_winner = row.label == decision["winner"]
    return replace(row, detail=detail, state=state, notes=notes, is_winner=is_winner, cells=cells)


def baselines(view: IndexedResult) -> Section:
    digits, rows = view.digits[view.metric], []
    for each in sorted(view.result["baseline"], key=lambda each: each["baseline"]):
        group, gain = f"Against {each['baseline']}", each["from_exploring_less"] or 0
        group += f", which gains {digits.number(gain)} only by exploring less" * (gain > 0)
        cells = {
            "Policy": each["policy"],
            "Baseline": each["baseline"],
            f"Lead ({view.interval})": digits.ranged(each["value"], each["low"], each["high"], "+"),
            "Verdict": each["verdict"],
        }
        row = _lead(each["policy"], each, digits, group)
        rows.append(replace(row, state=each["verdict"], cells=cells))
    forest = Forest("baseline", view.measure(view.metric, "Lead"), rows, "baseline")
    lead = (
        "A winner's lead over its baseline must be above 0. Where production explores, the "
        "default baseline is production without the exploration."
    )
    return Section("baseline", "Against the baseline", lead, [forest] * bool(rows))


def _lead(label: str, lead: Plain, digits: Digits, group: str) -> Row:
    value, ends = lead["value"], (lead["low"], lead["high"])
    return Row(label, value, *ends, digits.number(value, "+"), digits.span(*ends, "+"), group=group)


def chances(view: IndexedResult) -> Section:
    known = view.decision["chances"]
    shares = {policy: known[policy] for policy in view.ranking if policy in known}
    rows: list[dict[str, str | BarCell]] = [
        {"Candidate": policy}
        | {at: BarCell(chance(p), p) for at, p in zip(PLACES, each[: len(shares)], strict=False)}
        for policy, each in shares.items()
    ]
    table = TableBlock(rows, chart=ChartPanel("chances", shares))
    lead = "How likely each is to be the best of the candidates. Production is not among them."
    return Section("chances", "Chances of each rank", lead, [table] * (len(rows) > 1))


def differences(view: IndexedResult) -> Section:
    pairs = sorted(view.result["differences"], key=lambda pair: view.places[pair["policy"]])
    digits = Digits.of((each["low"], each["high"]) for each in pairs)
    rows = [
        _lead(each["other"], each, digits, f"Lead of {each['policy']} over")
        for each in pairs
        if not (view.doubt(each["policy"]) or view.doubt(each["other"]))
    ]
    forest = Forest("differences", view.measure(view.metric, "Lead"), rows, "tie")
    lead = (
        "Each pair is compared on the same requests, which is more precise than comparing their "
        "bars above. Where a bar crosses the line, the log cannot tell the two apart."
    )
    return Section("differences", "Head to head", lead, [forest] * bool(rows))


def guardrails(view: IndexedResult) -> Section:
    lead = (
        "A guardrail holds when the whole interval is on the good side of the limit. A broken one "
        "bars a candidate from winning; watch an unclear one in the A/B test."
    )
    forests = [_guardrail(view, metric) for metric in list(view.logged)[1:]]
    return Section("guardrails", "Guardrails", lead, forests)


def _guardrail(view: IndexedResult, metric: str) -> Forest:
    checks = {c["policy"]: c for c in view.decision["guardrails"] if c["metric"] == metric}
    rows = []
    for each in view.ranked(metric):
        row, check = view.lift(each, view.logged[metric]), checks[each["policy"]]
        state = row.state or (f"moved {check['moved']}" if check.get("moved") else check["state"])
        rows.append(replace(row, state=state, cells={**row.cells, "Guardrail": state}))
    direction, margin = check["direction"], check["margin"]
    line, rule = "limit", f"{direction} is better, with a margin of {margin:.3g}"
    if direction == "none":
        line, rule = "production", "no direction was given, so it cannot hold or veto"
    limit, title = -margin if direction == "higher" else margin, f"Guardrail {metric}: {rule}"
    return Forest(f"guardrail/{metric}", view.measure(metric), rows, line, limit, title)
