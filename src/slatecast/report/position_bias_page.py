"""The page of `position-bias`."""

from collections.abc import Sequence
from dataclasses import replace

from slatecast.report.blocks import (
    Bullets,
    ChartPanel,
    Note,
    Page,
    Panels,
    Plain,
    Section,
    TableBlock,
)
from slatecast.report.provenance import provenance
from slatecast.report.wording import Digits, slot_name

_ALL, _DIGITS = "All requests", Digits(2)


def page(found: Plain) -> Page:
    curves = {f"{each['column']} = {each['label']}": each["slots"] for each in found["contexts"]}
    tables = [_table(slots, f"Where {title}") for title, slots in curves.items()]
    contexts = Section("contexts", "Attention by context", "", tables)
    panels = Panels(
        [ChartPanel(f"attention/{name}", slots, name) for name, slots in curves.items()]
    )
    lead = (
        "Attention is how often the same item is clicked in a slot, relative to the first slot. "
        "It is estimated from items that appeared in different slots for one query."
    )
    chart = Panels([ChartPanel(f"attention/{_ALL}", found["slots"], _ALL)])
    curve = Section("curve", "Attention by slot", lead, [chart])
    table, habits, last = _table(found["slots"]), _habits(found["behaviour"]), found["slots"][-1]
    notes = [
        Note(each["message"], each["code"])
        for each in found["warnings"]
        if each["message"] != found["summary"]
    ]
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
        notes=notes,
        sections=[curve, habits],
        aside=[Section("values", "The curve in figures", "", [table])],
        audit=[replace(contexts, blocks=tables and [panels, *tables]), provenance(found)],
        printed=[
            Note(f"{found['requests']:,} requests. Intervals are {100 * found['level']:g}%."),
            replace(curve, blocks=[table]),
            contexts,
            habits,
            *notes,
            Note(found["summary"]),
        ],
    )


def _table(slots: Sequence[Plain], title: str = "") -> TableBlock:
    names = ("shelf", "card") if slots[0].get("card") is not None else ("slot",)
    rows = [
        {name.title(): str(each[name]) for name in names}
        | {"Attention": _DIGITS.ranged(each["attention"], each["low"], each["high"])}
        for each in slots
    ]
    return TableBlock(rows, title)


def _habits(habits: Sequence[Plain]) -> Section:
    rows = [
        {
            "Effect": each["name"],
            "Estimate": _DIGITS.ranged(each["value"], each["low"], each["high"]),
            "Detected": "yes" if each["found"] else "no",
        }
        for each in habits
    ]
    measures = Bullets([f"{each['name']}: {each['measure']}." for each in habits])
    return Section("behaviour", "How users read the list", "", [TableBlock(rows), measures])
