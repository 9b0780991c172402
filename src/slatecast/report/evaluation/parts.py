"""The sections on parts of the log: segments and slots."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from slatecast.report.blocks import Forest, Plain, Row, Section
from slatecast.report.evaluation.indexed_result import ESS, LEADERS, IndexedResult


def segments(view: IndexedResult) -> Section:
    columns = defaultdict(list)
    for each in view.result["segments"]:
        label = f"{each['column']} = {each['label'] or '(blank)'}"
        columns[each["column"]].append((label, each, each["logged"][view.metric]))
    forests = [
        _parts(view, f"segments/{column}", parts, "Segment", f"By {column}")
        for column, parts in columns.items()
    ]
    lead = f"Among 20 intervals, expect one to mislead. {ESS}"
    return Section("segments", "Lift by segment", lead + _only_leaders(view), forests)


def slots(view: IndexedResult) -> Section:
    one, key = ("shelf", "shelves") if view.result.get("shelves") else ("slot", "slots")
    parts = [(f"{one.title()} {each['slot']}", each, each["logged"]) for each in view.result[key]]
    forest = replace(
        _parts(view, key, parts, one.title()), measure=f"Lift in {view.metric} in the {one}"
    )
    lead = f"Each {one} has weights of its own, so the {key} need not add up to the whole lift."
    return Section(key, f"Lift by {one}", lead + _only_leaders(view), [forest] * bool(parts))


def _parts(
    view: IndexedResult,
    name: str,
    parts: Sequence[tuple[str, Plain, Plain]],
    heading: str,
    title: str = "",
) -> Forest:
    def row(label: str, part: Plain, logged: Plain, estimate: Plain) -> Row:
        lift, ess = view.lift(estimate, logged), estimate["ess"]
        detail = f"{part['requests']:,} requests" + f" · ESS {ess or 0:,.0f}" * (ess is not None)
        cells = {heading: label, **lift.cells, "ESS": f"{ess or 0:,.0f}"}
        return replace(lift, label=label, group=lift.label, detail=detail, cells=cells)

    rows = [
        row(label, part, logged, each)
        for policy in view.leaders
        for label, part, logged in parts
        for each in part["estimates"]
        if (each["policy"], each["metric"]) == (policy, view.metric)
    ]
    return Forest(name, view.measure(view.metric), rows, title=title)


def _only_leaders(view: IndexedResult) -> str:
    more = f" These are the {LEADERS} leading candidates; the result file has them all."
    return more * (len(view.ranking) > LEADERS)
