"""A plan's words and rows, for the terminal and the page."""

import shlex
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from slatecast.report.phrases import named


def lead(plan: Mapping[str, Any]) -> str:
    return (
        f"What each approach needs to detect a lift of {100 * plan['lift']:g}% over today's "
        f"ranker, with 80% power. Intervals are {100 * plan['level']:g}%."
    )


def rows(plan: Mapping[str, Any]) -> list[dict[str, str]]:
    """Those that are too slow are only named, by `note`."""
    approaches = (*plan["approaches"], plan["ab_test"])
    return [_row(each, plan["traffic"]) for each in approaches if each["requests"] is not None]


def _row(approach: Mapping[str, Any], traffic: float | None) -> dict[str, str]:
    cost, low, high = (f"{100 * approach[key]:z.2f}" for key in ("cost", "cost_low", "cost_high"))
    row = {
        "Approach": approach["logger"] or approach["name"],
        "Cost": f"{cost}%" if low == high else f"{cost}% ({low} to {high})",
        "Requests": f"{approach['requests']:,}",
    }
    return row | ({"Days": f"{approach['requests'] / traffic:,.1f}"} if traffic else {})


def note(plan: Mapping[str, Any]) -> str:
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


def today(plan: Mapping[str, Any]) -> str:
    names = defaultdict(list)
    for name, verdict in plan["verdicts"].items():
        names[verdict].append(name)
    said = ", and ".join(f"{verdict!r} for {named(each)}" for verdict, each in names.items())
    return f"On today's {plan['requests']:,} requests, the verdict is {said}."


def steps(plan: Mapping[str, Any]) -> list[tuple[str, str]]:
    if plan["serve"] is None:
        return []
    logger = shlex.quote(plan["recommended"]["logger"])
    return [("Serve", plan["serve"]), ("Evaluate the new log with", f"--logger {logger}")]
