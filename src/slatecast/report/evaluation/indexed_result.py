"""A result, indexed for the sections of its page, and the rows and notes that they share."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from slatecast.report.blocks import Note, Plain, Row
from slatecast.report.wording import Digits, Number, named

#: Segments, slots and classes are shown for so many of the leading candidates.
LEADERS = 3
ESS = "ESS is the effective sample size, in requests."
#: A figure in a message. Digits in a name or in quotes are none.
_FIGURE = re.compile(r"(?<![\w'.,-])(-?\d(?:[\d,]*\d)?(?:\.\d+)?)(?![\w'])")


class IndexedResult:
    def __init__(self, result: Plain) -> None:
        self.result, self.decision = result, result["decision"]
        self.ranking: list[str] = self.decision["ranking"]
        # The winner leads even where guardrails veto many above it.
        ahead = sorted(self.ranking, key=lambda policy: policy != self.decision["winner"])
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
        self.digits = {metric: self._digits(metric) for metric in self.logged}
        self._notes: dict[tuple[str | None, str | None], list[Note]] = defaultdict(list)
        for each in result["warnings"]:
            estimator = each["policy"] and (each["estimator"] or self.estimator)
            self._notes[each["policy"], estimator].append(Note(each["message"], each["code"]))

    def _digits(self, metric: str) -> Digits:
        """As many as production's value needs, and up to two more for a narrower lift."""
        logged = self.logged[metric]["low"], self.logged[metric]["high"]
        finest = Digits.of([logged, *map(_ends, self.ranked(metric))])
        return Digits(min(finest.decimals, Digits.of([logged]).decimals + 2))

    def ranked(self, metric: str, estimator: str = "") -> list[Plain]:
        return [self.estimates[metric, estimator or self.estimator, p] for p in self.ranking]

    def leading(self, parts: Iterable[Plain]) -> list[Plain]:
        """Those of the deciding metric, with the leading candidates' first."""
        ours = (each for each in parts if each.get("metric", self.metric) == self.metric)
        return sorted(ours, key=lambda each: self.places[each["policy"]])

    def lift(self, estimate: Plain, logged: Plain) -> Row:
        policy, lift, ends = estimate["policy"], estimate["lift"], _ends(estimate)
        digits = self.digits[estimate["metric"]]
        figure = digits.number(lift, "+")
        # A percentage of a value near or below 0 would mislead.
        if lift is not None and (logged["value"] or 0) > abs(lift) / 10:
            figure += f" ({lift / logged['value']:+z.1%})"
        cells = {"Policy": policy, f"Lift ({self.interval})": digits.ranged(lift, *ends, "+")}
        row = Row(policy, lift, *ends, figure, digits.span(*ends, "+"), cells=cells)
        return replace(row, state=self.doubt(policy))

    def doubt(self, policy: str) -> str:
        return "unsupported" if self.decision["verdicts"][policy] == "unsupported" else ""

    def measure(self, metric: str, noun: str = "Lift") -> str:
        return f"{noun} in {metric} per {self.units[metric]}"

    def notes(self, policy: str | None, estimator: str | None) -> list[Note]:
        return self._notes[policy, estimator]

    def merged(self, warnings: Iterable[Plain]) -> Iterator[tuple[list[str], Note]]:
        """Each once, with its policies. A figure that differs among them becomes a range."""
        alike = defaultdict(list)
        for each in warnings:
            # One about the whole log stands alone.
            words = _FIGURE.split(each["message"])[::2] if each["policy"] else [each["message"]]
            alike[each["code"], each["estimator"], *words].append(each)
        for (code, estimator, *_), group in alike.items():
            pieces = zip(*(_FIGURE.split(each["message"]) for each in group), strict=True)
            policies = [*dict.fromkeys(each["policy"] for each in group if each["policy"])]
            about = f" for {'each of ' * (len(policies) > 1)}{named(policies)}" if policies else ""
            about += f", by {estimator}" * bool(estimator and self.estimators[1:])
            yield policies, Note("".join(map(_range, pieces)), code, about)


def _ends(estimate: Plain) -> tuple[Number, Number]:
    return estimate["lift_low"], estimate["lift_high"]


def _range(figures: Sequence[str]) -> str:
    if len(set(figures)) == 1:
        return figures[0]
    low, *_, high = sorted(figures, key=lambda figure: float(figure.replace(",", "")))
    return f"{low}\N{EN DASH}{high}"
