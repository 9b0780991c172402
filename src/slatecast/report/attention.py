"""The page of `position-bias`, and the curve of attention as a panel."""

from collections.abc import Sequence
from functools import partial

from slatecast.report import charts
from slatecast.report.blocks import (
    Block,
    Bullets,
    ChartPanel,
    Note,
    Page,
    Panels,
    Plain,
    Section,
    TableBlock,
)
from slatecast.report.phrases import ATTENTION, attention_rows, habit_notes, habit_rows, slot_name
from slatecast.report.provenance import provenance

ALL = "All requests"


def page(found: Plain) -> Page:
    curves = {f"{each['column']} = {each['label']}": each["slots"] for each in found["contexts"]}
    contexts: list[Block] = [Panels([panel(title, slots) for title, slots in curves.items()])]
    contexts += [TableBlock(attention_rows(slots), title) for title, slots in curves.items()]
    habits: list[Block] = [TableBlock(habit_rows(found)), Bullets(habit_notes(found))]
    last = found["slots"][-1]
    return Page(
        kind="Position bias",
        headline=found["summary"],
        tone="better" if found["identified"] else "unclear",
        tiles=[
            (
                f"Attention in {slot_name(last)}",
                f"{last['attention']:.0%}",
                f"{last['low']:.0%} to {last['high']:.0%}",
            ),
            ("Requests logged", f"{found['requests']:,}", f"{len(found['slots'])} slots"),
        ],
        notes=[
            Note(each["message"], each["code"])
            for each in found["warnings"]
            if each["message"] != found["summary"]
        ],
        sections=[
            Section(
                "curve", "Attention by slot", ATTENTION, [Panels([panel(ALL, found["slots"])])]
            ),
            Section("behaviour", "How users read the list", "", habits),
        ],
        aside=[
            Section(
                "values", "The curve in figures", "", [TableBlock(attention_rows(found["slots"]))]
            )
        ],
        audit=[
            *[Section("contexts", "Attention by context", "", contexts)] * bool(curves),
            provenance({key: found[key] for key in ("version", "inputs", "level")}),
        ],
    )


def panel(title: str, slots: Sequence[Plain]) -> ChartPanel:
    return ChartPanel(f"attention/{title}", title, "", partial(charts.attention, slots))
