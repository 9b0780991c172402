"""A plan's words and rows, for the terminal and the page."""

import shlex
from collections import defaultdict
from collections.abc import Mapping
from typing import Any


def lead(plan: Mapping[str, Any]) -> str:
    return (
        f"The requests give a candidate that is {100 * plan['lift']:g}% better than today's ranker "
        f"an 80% chance of a verdict. Intervals are {100 * plan['level']:g}%."
    )


def rows(plan: Mapping[str, Any]) -> list[dict[str, str]]:
    return [_row(each, plan) for each in (*plan["approaches"], plan["ab_test"])]


def _row(approach: Mapping[str, Any], plan: Mapping[str, Any]) -> dict[str, str]:
    cost, low, high = (f"{approach[key]:z.2%}" for key in ("cost", "cost_low", "cost_high"))
    requests, traffic = approach["requests"], plan["traffic"]
    row = {
        "Approach": approach["logger"] or approach["name"],
        "Reward given up": cost if low == high else f"{cost} ({low} to {high})",
        "New requests": "too many" if requests is None else f"{requests:,}",
    }
    if traffic:
        row["Days"] = "" if requests is None else f"{requests / traffic:,.1f}"
    return row | {"": "recommended" * (approach == plan["recommended"])}


def today(plan: Mapping[str, Any]) -> str:
    names = defaultdict(list)
    for name, verdict in plan["verdicts"].items():
        names[verdict].append(name)
    said = "; ".join(f"{verdict}: {', '.join(each)}" for verdict, each in names.items())
    return f"On today's {plan['requests']:,} requests, the verdicts are {said}."


def steps(plan: Mapping[str, Any]) -> list[tuple[str, str]]:
    if plan["serve"] is None:
        return []
    logger = shlex.quote(plan["recommended"]["logger"])
    return [("Serve", plan["serve"]), ("Evaluate the new log with", f"--logger {logger}")]
