"""A result as tables that a newcomer can read, in 80 columns."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Literal

from rich.table import Table
from rich.text import Text

from slatecast.cli.plain import empty_table, terminal
from slatecast.errors import printable
from slatecast.estimators.clicks import CLICK_MODEL
from slatecast.options import UNITS
from slatecast.report.methods import assumed_in
from slatecast.report.numbers import Digits, chance
from slatecast.report.phrases import (
    BASELINE,
    ESS,
    LEADERS,
    confirmation,
    guardrail_rule,
    guardrail_state,
    merged,
    named,
    verdict_scope,
    winner_first,
)
from slatecast.workflows.result import Estimate, Interval, Result

_COLOURS = {"better": "green", "worse": "red", "unclear": "yellow", "unsupported": "dim"}
_COLOURS |= {"holds": "green", "broken": "red", "moved up": "yellow", "moved down": "yellow"}
_WORDS = ("Policy", "Baseline", "Verdict", "Guardrail", "Segment")
_PROSE_WIDTH = 80
_NEVER = "Never shown is the share of exposure on items that production never showed for the query."

Row = dict[str, str]


def show(result: Result, truth: Mapping[str, float] | None = None) -> None:
    console = terminal()

    def say(text: str, style: str | None = None, gap: bool = False) -> None:
        width = min(console.width, _PROSE_WIDTH)
        lines = Text(printable(text)).wrap(console, width)
        console.print("\n" * gap + "\n".join(line.plain.rstrip() for line in lines), style=style)

    user = result.inputs["clustered_by"]
    clusters = f", clustered by {user}" if user else ""
    files = f" in {count:,} files" if (count := len(result.inputs["log"])) > 2 else ""
    say(f"{result.requests:,} requests{files}, {result.items:,} items shown{clusters}.")
    # Columns of other names are passed over, and either reading would make intervals too narrow.
    if result.items == result.requests and not result.options.get("request"):
        say("Each row is read as a request. If rows form slates, name --request and --slot.", "dim")
    if not user:
        say("Requests are taken as independent. If users return, name --user.", "dim")
    for title, rows, note in _Sections(result, truth or {}):
        say(title, "bold", gap=True)
        console.print(_table(rows))
        if note:
            say(note, "dim")
    for policies, warning in merged(map(asdict, result.warnings)):
        about = f" for {'each of ' * (len(policies) > 1)}{named(policies)}" if policies else ""
        if warning["estimator"] and len(result.options["estimators"]) > 1:
            about += f", by {warning['estimator']}"
        say(f"Warning{about} [{warning['code']}]: {warning['message']}", "yellow", gap=True)
    say(result.decision.summary, "bold", gap=True)
    if result.ab_test:
        say(confirmation(asdict(result.ab_test)))


class _Sections:
    """Each is a title, its rows and a note."""

    def __init__(self, result: Result, truth: Mapping[str, float]) -> None:
        self.result, self.truth = result, truth
        self.places = {policy: place for place, policy in enumerate(result.decision.ranking)}
        self.leaders = winner_first(self.places, result.decision.winner)[:LEADERS]
        self.logged = {metric.name: metric.logged for metric in result.metrics}
        self.units = {metric.name: metric.per or result.options["per"] for metric in result.metrics}
        self.interval = f"({100 * result.options['level']:g}% interval)"
        self.groups = [
            sorted(group, key=lambda each: self.places[each.policy])
            for _, group in groupby(result.estimates, lambda each: (each.metric, each.estimator))
        ]
        # From the last group back, so that a metric's first estimator sets its digits.
        self.digits = {g[0].metric: _digits(g, self.logged[g[0].metric]) for g in self.groups[::-1]}

    def __iter__(self) -> Iterator[tuple[str, list[Row], str]]:
        deciding, result = self.groups[0], self.result
        for group in self.groups:
            if group[0].metric == deciding[0].metric:
                notes = [_NEVER if _is_by_clicks(group) else ESS] if group is deciding else []
                notes += _methods(group)
                notes += assumed_in(each.method for each in group if each.method != each.estimator)
                yield self._title(group), self._values(group), " ".join(notes)
        segments = [
            ({"Segment": f"{s.column} = {s.label or '(blank)'}"}, s.estimates)
            for s in result.segments
        ]
        part = "shelf" if result.shelves else "slot"
        slots = [({part.title(): str(s.slot)}, s.estimates) for s in result.shelves or result.slots]
        # A slot's reward is never divided.
        own = "" if self.units[deciding[0].metric] in UNITS else f" in {deciding[0].metric} alone"
        for title, parts in (("Lift by segment", segments), (f"Lift{own} by {part}", slots)):
            if parts:
                note = f"Only the {LEADERS} leading policies are shown; --json has them all."
                yield title, self._parts(parts), note * (len(deciding) > LEADERS)
        for group in self.groups[1:]:
            if group[0].estimator == deciding[0].estimator:
                yield self._guardrail(group)
        yield self._verdicts(deciding)
        if result.baseline:
            yield self._baselines(deciding[0].metric)

    def _named(self, metric: str) -> str:
        return metric if self.units[metric] in UNITS else f"{metric} per {self.units[metric]}"

    def _title(self, group: Sequence[Estimate]) -> str:
        first = group[0]
        same = all(each.method == first.method for each in group)
        method = f" ({first.method})" if same and first.method != first.estimator else ""
        return f"{first.metric} per {self.units[first.metric]}, by {first.estimator}{method}"

    def _values(self, group: Sequence[Estimate]) -> list[Row]:
        metric, value = group[0].metric, f"Value {self.interval}"
        digits = self.digits[metric]
        by_exposure = any(each.never_shown is not None for each in group)

        def row(name: str, key: str, of: Estimate | Interval) -> Row:
            truth = {"Truth": digits.number(self.truth[key])} if self.truth else {}
            return {"Policy": name, **truth, value: digits.ranged(of.value, of.low, of.high)}

        rows = [
            row(each.policy, each.policy, each)
            | ({} if _is_by_clicks(group) else _weights(each))
            | ({"Never shown": _share(each.never_shown)} if by_exposure else {})
            for each in group
        ]
        return [*rows, row("(production)", "production", self.logged[metric])]

    def _verdicts(self, group: Sequence[Estimate]) -> tuple[str, list[Row], str]:
        decision, rows = self.result.decision, []
        notes = ["Lift is the difference from production."]
        for each in group:
            rows.append(row := self._lift(each))
            if len(group) > 1:
                chances = decision.chances.get(each.policy)
                row["Best"] = chance(chances[0]) if chances else ""
            row["Verdict"] = decision.verdicts[each.policy]
            if any(decision.more_requests.values()):
                more = decision.more_requests.get(each.policy)
                row["Needs"] = f"{more:,}" if more else ""
        if len(group) > 1:
            notes.append("Best is the chance of being the best candidate.")
        notes.append(verdict_scope(len(group), self.result.options))
        if "Needs" in rows[0]:
            notes.append("Needs is about how many more requests would settle an unclear verdict.")
        return (
            f"Against production, on {self._named(group[0].metric)}",
            rows,
            " ".join(filter(None, notes)),
        )

    def _baselines(self, metric: str) -> tuple[str, list[Row], str]:
        rows = [
            {
                "Policy": each.policy,
                "Baseline": each.baseline,
                f"Lead {self.interval}": self.digits[metric].ranged(
                    each.value, each.low, each.high, "+"
                ),
                "Verdict": each.verdict,
            }
            for each in self.result.baseline
        ]
        return f"Against the baseline, on {self._named(metric)}", rows, BASELINE

    def _guardrail(self, group: Sequence[Estimate]) -> tuple[str, list[Row], str]:
        metric = group[0].metric
        checks = {c.policy: c for c in self.result.decision.guardrails if c.metric == metric}
        rule = checks[group[0].policy]
        title = f"Guardrail {guardrail_rule(self._named(metric), rule.direction, rule.margin)}"
        states = {policy: guardrail_state(asdict(check)) for policy, check in checks.items()}
        return title, [self._lift(e) | {"Guardrail": states[e.policy]} for e in group], ""

    def _parts(self, parts: Sequence[tuple[Row, Sequence[Estimate]]]) -> list[Row]:
        return [
            name | self._lift(each) | {"ESS": f"{each.ess or 0:,.0f}"}
            for policy in self.leaders
            for name, estimates in parts
            for each in estimates[: len(self.places)]
            if each.policy == policy
        ]

    def _lift(self, each: Estimate) -> Row:
        lift = self.digits[each.metric].ranged(each.lift, each.lift_low, each.lift_high, "+")
        return {"Policy": each.policy, f"Lift {self.interval}": lift}


def _methods(group: Sequence[Estimate]) -> list[str]:
    """Where they differ among the policies. Otherwise the title names the one."""
    users = defaultdict(list)
    for each in group:
        users[each.method].append(each.policy)
    said = "; ".join(f"{method} for {named(policies)}" for method, policies in users.items())
    return [f"The method is {said}."] * (len(users) > 1)


def _is_by_clicks(group: Sequence[Estimate]) -> bool:
    return all(each.method == CLICK_MODEL for each in group)


def _weights(each: Estimate) -> Row:
    ess = "" if each.ess is None else f"{each.ess:,.0f}"
    return {
        "ESS": ess,
        "Mean weight": "" if each.mean_weight is None else f"{each.mean_weight:.3g}",
    }


def _share(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _table(rows: Sequence[Row]) -> Table:
    table = empty_table()
    for heading in rows[0]:
        # Where room is short, names fold and numbers stay whole.
        folds = heading in ("Policy", "Baseline", "Segment")
        justify: Literal["left", "right"] = "left" if heading in _WORDS else "right"
        table.add_column(heading, justify=justify, overflow="fold", no_wrap=not folds)
    for row in rows:
        state = row.get("Verdict") or row.get("Guardrail")
        cells = {heading: Text(printable(row.get(heading, ""))) for heading in rows[0]}
        if state:
            cells["Verdict" if "Verdict" in row else "Guardrail"].stylize(_COLOURS[state])
        table.add_row(*cells.values())
    return table


def _digits(estimates: Sequence[Estimate], logged: Interval) -> Digits:
    return Digits.of([(logged.low, logged.high), *((e.lift_low, e.lift_high) for e in estimates)])
