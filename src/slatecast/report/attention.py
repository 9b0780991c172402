"""The page of `position-bias`, and the curve of attention as a panel."""

from collections.abc import Sequence
from functools import partial

from slatecast.report import charts
from slatecast.report.blocks import ChartPanel, Note, Page, Panels, Plain, Section, TableBlock
from slatecast.report.phrases import attention_rows, habit_rows, slot_name
from slatecast.report.provenance import provenance

LEAD = (
    "Attention is how often an average item is clicked in a slot, beside the first slot. "
    "It is learned from the same item turning up in different slots for one query. Bars are "
    "intervals."
)


def page(found: Plain) -> Page:
    curves = {"All requests": found["slots"]}
    curves |= {f"{each['column']} = {each['label']}": each["slots"] for each in found["contexts"]}
    panels = Panels([panel(title, slots) for title, slots in curves.items()])
    habits = TableBlock(habit_rows(found), words=["Measure", "Found"])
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
                "curve", "Attention by slot", LEAD, [panels, TableBlock(attention_rows(found))]
            ),
            Section("behaviour", "How users read the list", "", [habits]),
            provenance({key: found[key] for key in ("version", "inputs", "level")}),
        ],
    )


def panel(title: str, slots: Sequence[Plain]) -> ChartPanel:
    return ChartPanel(f"attention/{title}", title, "", partial(charts.attention, slots))
