"""The page of `plan`."""

import shlex
from collections import defaultdict
from dataclasses import replace

from slatecast.report.blocks import (
    ChartPanel,
    Facts,
    Note,
    Page,
    Panels,
    Plain,
    Section,
    TableBlock,
)
from slatecast.report.provenance import provenance
from slatecast.report.wording import named


def page(plan: Plain) -> Page:
    chosen, every = plan["recommended"], (*plan["approaches"], plan["ab_test"])
    rows = [_row(each, plan["traffic"]) for each in every if each["requests"] is not None]
    lead = (
        f"What each approach needs to detect a lift of {100 * plan['lift']:g}% over today's "
        f"ranker, with 80% power. Intervals are {100 * plan['level']:g}%."
    )
    approaches = Section("approaches", "Approaches", lead, [TableBlock(rows, note=_note(plan))])
    logger = f"--logger {shlex.quote(chosen['logger'] or '')}"
    code = Facts([("Serve", plan["serve"]), ("Evaluate the new log with", logger)], is_code=True)
    steps = Section("steps", "What to do", "", [code] * bool(plan["serve"]))
    notes = [*(Note(each["message"], each["code"]) for each in plan["warnings"]), _today(plan)]
    caption = (
        "Each line is one way of exploring, at several rates. The ring marks the recommendation."
    )
    return Page(
        kind="Exploration plan",
        headline=plan["summary"],
        tone="unclear" if chosen == plan["ab_test"] else "better",
        tiles=[
            ("Reward given up", f"{chosen['cost']:z.1%}", "while it runs"),
            ("New requests", f"{chosen['requests']:,}", f"{plan['requests']:,} are logged"),
            ("An A/B test would need", f"{plan['ab_test']['requests']:,}", "requests in all"),
        ],
        notes=notes,
        sections=[steps, approaches],
        aside=[Section("cost", "Cost against time", caption, [Panels([ChartPanel("cost", plan)])])],
        audit=[provenance(plan, "lift", "budget", "traffic")],
        printed=[Note(lead), replace(approaches, lead=""), *notes, Note(plan["summary"]), steps],
    )


def _row(approach: Plain, traffic: float | None) -> dict[str, str]:
    cost, low, high = (f"{100 * approach[key]:z.2f}" for key in ("cost", "cost_low", "cost_high"))
    row = {
        "Approach": approach["logger"] or approach["name"],
        "Cost": f"{cost}%" if low == high else f"{cost}% ({low} to {high})",
        "Requests": f"{approach['requests']:,}",
    }
    return row | ({"Days": f"{approach['requests'] / traffic:,.1f}"} if traffic else {})


def _note(plan: Plain) -> str:
    said = "Cost is the share of reward given up while it runs. Below 0, it is a gain."
    listed = {each["name"] for each in plan["approaches"] if each["requests"] is not None}
    slow = [
        each["logger"] or each["name"] if each["name"] in listed else each["name"]
        for each in plan["approaches"]
        if each["requests"] is None
    ]
    if slow:
        names = named([*dict.fromkeys(slow)])
        said += f" Left out, as over ten times slower than an A/B test: {names}."
    return said


def _today(plan: Plain) -> Note:
    names = defaultdict(list)
    for name, verdict in plan["verdicts"].items():
        names[verdict].append(name)
    said = ", and ".join(f"{verdict!r} for {named(each)}" for verdict, each in names.items())
    return Note(f"On today's {plan['requests']:,} requests, the verdict is {said}.")
