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
    parts = [(f"Slot {each['slot']}", each, each["logged"]) for each in view.result["slots"]]
    forest = replace(_parts(view, "slots", parts), measure=f"Lift in {view.metric} in the slot")
    lead = "Each slot has weights of its own, so the slots need not add up to the whole lift."
    return Section("slots", "Slots", lead + _only_leaders(view), [forest] * bool(parts))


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
