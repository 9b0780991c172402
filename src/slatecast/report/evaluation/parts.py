"""The sections on parts of the log: segments and slots."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from slatecast.report.blocks import Forest, Plain, Section
from slatecast.report.evaluation.view import IndexedResult
from slatecast.report.phrases import ESS, LEADERS


def segments(view: IndexedResult) -> Section:
    columns = defaultdict(list)
    for each in view.result["segments"]:
        logged = each["logged"][view.metric]
        columns[each["column"]].append((each["label"] or "(blank)", each, logged))
    forests = [
        _parts(view, f"segments/{column}", parts, f"By {column}")
        for column, parts in columns.items()
    ]
    lead = f"Among 20 bars, expect one to mislead. {ESS}"
    return Section("segments", "Segments", lead + _only_leaders(view), forests)


def slots(view: IndexedResult) -> Section:
    one, key = ("shelf", "shelves") if view.result.get("shelves") else ("slot", "slots")
    parts = [(f"{one.title()} {each['slot']}", each, each["logged"]) for each in view.result[key]]
    forest = replace(_parts(view, key, parts), measure=f"Lift in {view.metric} in the {one}")
    lead = f"Each {one} has weights of its own, so the {key} need not add up to the whole lift."
    return Section(key, key.title(), lead + _only_leaders(view), [forest] * bool(parts))


def _parts(
    view: IndexedResult, name: str, parts: Sequence[tuple[str, Plain, Plain]], title: str = ""
) -> Forest:
    rows = [
        view.lift(
            each,
            logged,
            label=label,
            group=policy,
            detail=f"{part['requests']:,} requests"
            + ("" if each["ess"] is None else f" · ESS {each['ess']:,.0f}"),
            state=view.doubt(policy),
        )
        for policy in view.leaders
        for label, part, logged in parts
        for each in part["estimates"]
        if (each["policy"], each["metric"]) == (policy, view.metric)
    ]
    return Forest(name, view.measure(view.metric), rows, title=title)


def _only_leaders(view: IndexedResult) -> str:
    more = f" These are the {LEADERS} leading candidates; the result file has them all."
    return more * (len(view.ranking) > LEADERS)
