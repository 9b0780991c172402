"""A result, indexed for the sections of its page, and the rows that they share."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from slatecast.report.blocks import Note, Plain, Row
from slatecast.report.numbers import Digits, Number
from slatecast.report.phrases import LEADERS, winner_first


class IndexedResult:
    def __init__(self, result: Plain) -> None:
        self.result, self.decision = result, result["decision"]
        self.ranking: list[str] = self.decision["ranking"]
        ahead = winner_first(self.ranking, self.decision["winner"])
        self.places = {policy: place for place, policy in enumerate(ahead)}
        self.leaders = ahead[:LEADERS]
        self.metric, self.estimator = (result["estimates"][0][k] for k in ("metric", "estimator"))
        self.estimates = {
            (e["metric"], e["estimator"], e["policy"]): e for e in result["estimates"]
        }
        self.estimators = list(dict.fromkeys(estimator for _, estimator, _ in self.estimates))
        self.logged = {metric["name"]: metric["logged"] for metric in result["metrics"]}
        self.interval = f"{100 * result['options']['level']:g}% interval"
        self.per = result["options"]["per"]
        self.units = {metric["name"]: metric.get("per") or self.per for metric in result["metrics"]}
        self.warnings: dict[tuple[str | None, str | None], list[Note]] = defaultdict(list)
        for each in result["warnings"]:
            about = (each["policy"], each["estimator"] or self.estimator)
            self.warnings[about if each["policy"] else (None, None)].append(
                Note(each["message"], each["code"])
            )

    def ranked(self, metric: str) -> list[Plain]:
        return [self.estimates[metric, self.estimator, policy] for policy in self.ranking]

    def leading(self, parts: Iterable[Plain]) -> list[Plain]:
        """Those of the deciding metric, with the leading candidates' first."""
        ours = (each for each in parts if each.get("metric", self.metric) == self.metric)
        return sorted(ours, key=lambda each: self.places[each["policy"]])

    def lift(self, estimate: Plain, logged: Plain, **rest: Any) -> Row:
        lift, ends = estimate["lift"], (estimate["lift_low"], estimate["lift_high"])
        digits = self.digits(estimate["metric"], ends)
        figure, span = digits.number(lift, "+"), digits.span(*ends, "+")
        # A percentage of a value near or below 0 would mislead.
        if lift is not None and (logged["value"] or 0) > abs(lift) / 10:
            figure += f" ({lift / logged['value']:+z.1%})"
        return replace(Row(estimate["policy"], lift, *ends, figure, span), **rest)

    def digits(self, metric: str, *intervals: tuple[Number, Number]) -> Digits:
        """As many as production's value needs, and more for a narrower interval."""
        return Digits.of([(self.logged[metric]["low"], self.logged[metric]["high"]), *intervals])

    def doubt(self, policy: str) -> str:
        return "unsupported" if self.decision["verdicts"][policy] == "unsupported" else ""

    def measure(self, metric: str) -> str:
        return f"Lift in {metric} per {self.units[metric]}"
