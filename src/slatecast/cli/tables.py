"""A result as tables that a newcomer can read."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from slatecast.errors import printable
from slatecast.workflows.result import Estimate, Interval, Result

_COLOURS = {"better": "green", "worse": "red", "unclear": "yellow", "unsupported": "dim"}
_PIPED_WIDTH = 200


def show(result: Result, truth: Mapping[str, float] | None = None) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    user, level = result.inputs["clustered_by"], f"{100 * result.options['level']:g}%"
    clusters = f", clustered by {printable(user)}" if user else ""
    console.print(f"{result.requests:,} requests, {result.items:,} items shown{clusters}.")
    logged = {metric.name: metric.logged for metric in result.metrics}
    order = {policy: place for place, policy in enumerate(result.decision.ranking)}
    groups = groupby(result.estimates, lambda estimate: (estimate.metric, estimate.estimator))
    for number, ((metric, estimator), group) in enumerate(groups):
        estimates = sorted(group, key=lambda estimate: order[estimate.policy])
        title = f"{metric} per {result.options['per']}, by {estimator} ({_methods(estimates)})"
        console.print(f"\n{printable(title.replace(f' ({estimator})', ''))}", style="bold")
        verdicts = result.decision.verdicts if number == 0 else None
        console.print(_table(estimates, logged[metric], level, verdicts, truth))
    console.print(
        "Lift is the value less production's. ESS is how many requests the weighted log is worth. "
        "Verdicts allow for the number of candidates.",
        style="dim",
    )
    for warning in result.warnings:
        about = f" for {warning.policy}, by {warning.estimator}" if warning.policy else ""
        line = f"Warning{about} [{warning.code}]: {warning.message}"
        console.print(printable(line), style="yellow")
    winner = result.decision.winner
    sentence = "No candidate is clearly better than production."
    if winner is not None:
        sentence = f"{printable(winner)} is better than production, and deserves the A/B test."
    console.print(f"\n{sentence}", style="bold")


def _methods(estimates: Sequence[Estimate]) -> str:
    methods = {estimate.method for estimate in estimates}
    return methods.pop() if len(methods) == 1 else "see each row"


def _table(
    estimates: Sequence[Estimate],
    logged: Interval,
    level: str,
    verdicts: Mapping[str, str] | None,
    truth: Mapping[str, float] | None,
) -> Table:
    digits = _digits(estimates, logged)

    def number(value: float | None, sign: str = "") -> str:
        if value is None:
            return "?"
        return f"{value:{sign}.3g}" if abs(value) >= 1e7 else f"{value:{sign}z.{digits}f}"

    def ranged(value: float | None, low: float | None, high: float | None, sign: str = "") -> str:
        return f"{number(value, sign)} ({number(low, sign)} to {number(high, sign)})"

    value, lift = f"Value ({level} interval)", "Lift"
    rows: list[dict[str, str | Text]] = []
    for each in estimates:
        row: dict[str, str | Text] = {"Policy": Text(printable(each.policy))}
        if truth:
            row["Truth"] = number(truth[each.policy])
        row[value] = ranged(each.value, each.low, each.high)
        row[lift] = ranged(each.lift, each.lift_low, each.lift_high, "+")
        row["ESS"] = "" if each.ess is None else f"{each.ess:,.0f}"
        row["Mean weight"] = "" if each.mean_weight is None else f"{each.mean_weight:.3g}"
        if len({estimate.method for estimate in estimates}) > 1:
            row["Method"] = Text(printable(each.method))
        if verdicts:
            row["Verdict"] = Text(verdicts[each.policy], _COLOURS[verdicts[each.policy]])
        rows.append(row)
    production: dict[str, str | Text] = {"Policy": "(production)"}
    production[value] = ranged(logged.value, logged.low, logged.high)
    if truth:
        production["Truth"] = number(truth["production"])
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in rows[0]:
        words = heading in ("Policy", "Method", "Verdict")
        table.add_column(heading, justify="left" if words else "right", overflow="fold")
    for cells in [*rows, production]:
        table.add_row(*(cells.get(heading, "") for heading in rows[0]))
    return table


def _digits(estimates: Sequence[Estimate], logged: Interval) -> int:
    """Decimals enough for two digits of the narrowest interval."""
    ends = [(logged.low, logged.high), *((e.lift_low, e.lift_high) for e in estimates)]
    widths = [high - low for low, high in ends if low is not None and high is not None]
    narrowest = min((width for width in widths if width > 1e-9), default=0.01)
    return max(1 - math.floor(math.log10(narrowest)), 0)
