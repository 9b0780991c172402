"""The page of an evaluation: the decision, the evidence for it, and what it rests on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from slatecast.report import charts
from slatecast.report.assumptions import assumptions, provenance
from slatecast.report.blocks import (
    Block,
    Forest,
    Note,
    Page,
    Panel,
    Panels,
    Plain,
    Row,
    Section,
    Share,
    Table,
)
from slatecast.report.numbers import Digits, Number, brief, chance

#: Segments, slots and classes are shown for so many of the leading candidates.
_LEADERS = 3
_ESS = "ESS is how many requests the weighted log is worth."


def page(result: Plain) -> Page:
    return _Evaluation(result).page()


class _Evaluation:
    def __init__(self, result: Plain) -> None:
        self.result, self.decision = result, result["decision"]
        self.ranking: list[str] = self.decision["ranking"]
        # The winner leads even where guardrails veto many above it.
        ahead = sorted(self.ranking, key=lambda policy: policy != self.decision["winner"])
        self.places = {policy: place for place, policy in enumerate(ahead)}
        self.leaders = ahead[:_LEADERS]
        self.metric, self.estimator = (result["estimates"][0][k] for k in ("metric", "estimator"))
        self.estimates = {
            (e["metric"], e["estimator"], e["policy"]): e for e in result["estimates"]
        }
        self.estimators = list(dict.fromkeys(estimator for _, estimator, _ in self.estimates))
        self.logged = {metric["name"]: metric["logged"] for metric in result["metrics"]}
        self.interval = f"{100 * result['options']['level']:g}% interval"
        self.per = result["options"]["per"]
        self.warnings: dict[tuple[str | None, str | None], list[Note]] = defaultdict(list)
        for each in result["warnings"]:
            about = (each["policy"], each["estimator"] or self.estimator)
            self.warnings[about if each["policy"] else (None, None)].append(
                Note(each["message"], each["code"])
            )

    def page(self) -> Page:
        result, verdicts = self.result, Counter(self.decision["verdicts"].values())
        digits, logged = self._digits(self.metric), self.logged[self.metric]
        sections = [
            self._lifts(),
            self._chances(),
            self._differences(),
            self._guardrails(),
            self._segments(),
            self._slots(),
            self._agreement(),
            self._paths(),
            self._weights(),
            self._exhibits(),
            assumptions(result),
            provenance(
                {key: result[key] for key in ("version", "seed")}
                | result["inputs"]
                | result["options"]
            ),
        ]
        tone = "worse" if set(verdicts) == {"worse"} else "unclear"
        return Page(
            kind="Offline evaluation",
            headline=self.decision["summary"],
            tone=tone if self.decision["winner"] is None else "better",
            tiles=[
                (
                    f"Production's {self.metric} per {self.per}",
                    digits.number(logged["value"]),
                    digits.span(logged["low"], logged["high"]),
                ),
                (
                    "Candidates",
                    f"{len(self.ranking):,}",
                    ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()),
                ),
                ("Requests logged", f"{result['requests']:,}", f"{result['items']:,} items shown"),
            ],
            notes=self.warnings[None, None],
            sections=[section for section in sections if section.blocks],
        )

    def _lifts(self) -> Section:
        advice = defaultdict(list)
        for policy, more in self.decision["more_requests"].items():
            text = f"About {more:,} more requests would settle this." if more else ""
            advice[policy].append(Note(text or "More of the same log is unlikely to settle this."))
        for check in self.decision["guardrails"]:
            policy, metric = check["policy"], check["metric"]
            if check["state"] == "broken" and self.decision["verdicts"][policy] == "better":
                text = f"It harms {metric} by more than the margin. Mend that before an A/B test."
                advice[policy].append(Note(text, "guardrail"))
        rows = [
            self._lift(
                each,
                self.logged[self.metric],
                detail="no estimate"
                if each["value"] is None
                else f"earns {self._digits(self.metric).number(each['value'])}",
                state=self.decision["verdicts"][policy],
                notes=self.warnings[policy, self.estimator] + advice[policy],
                is_winner=policy == self.decision["winner"],
            )
            for policy, each in zip(self.ranking, self._ranked(self.metric), strict=True)
        ]
        lead = f"The mark is the estimate, and the bar its {self.interval}."
        if len(rows) > 1:
            lead += " Verdicts also allow for the number of candidates."
        forest = Forest("lift", self._measure(self.metric), rows)
        return Section("lift", "Lift over production", lead, [forest])

    def _chances(self) -> Section:
        known = self.decision["chances"]
        shares = {policy: known[policy] for policy in self.ranking if policy in known}
        rows: list[dict[str, str | Share]] = [
            {"Candidate": policy}
            | {
                place: Share(chance(p), p)
                for place, p in zip(charts.PLACES, each[: len(shares)], strict=False)
            }
            for policy, each in shares.items()
        ]
        table = Table(rows, charts={"chances": partial(charts.chances, shares)})
        lead = "How likely each is to be the best of the candidates. Production is not among them."
        return Section("chances", "Chances of each rank", lead, [table] * (len(rows) > 1))

    def _differences(self) -> Section:
        rows = [
            Row(
                each["other"],
                each["value"],
                *ends,
                figure=digits.number(each["value"], "+"),
                span=digits.span(*ends, "+"),
                group=f"Lead of {each['policy']} over",
            )
            for each in sorted(self.result["differences"], key=lambda d: self.places[d["policy"]])
            if not (self._doubt(each["policy"]) or self._doubt(each["other"]))
            for ends in [(each["low"], each["high"])]
            for digits in [self._digits(self.metric, ends)]
        ]
        forest = Forest("differences", f"Lead in {self.metric} per {self.per}", rows, "tie")
        lead = (
            "Two candidates on the same requests, which is sharper than comparing their bars "
            "above. Where a bar crosses the line, the log cannot tell the two apart."
        )
        return Section("differences", "Head to head", lead, [forest] * bool(rows))

    def _guardrails(self) -> Section:
        checks = {(c["metric"], c["policy"]): c for c in self.decision["guardrails"]}
        forests = []
        for metric in list(self.logged)[1:]:
            rule = checks[metric, self.ranking[0]]
            rows = [
                self._lift(each, self.logged[metric], state=state)
                for each in self._ranked(metric)
                for state in [
                    self._doubt(each["policy"]) or checks[metric, each["policy"]]["state"]
                ]
            ]
            limit = rule["margin"] * (-1 if rule["direction"] == "higher" else 1)
            title = (
                f"{metric}: {rule['direction']} is better, with a margin of {rule['margin']:.3g}"
            )
            name = f"guardrail/{metric}"
            forests.append(Forest(name, self._measure(metric), rows, "limit", limit, title))
        lead = (
            "A guardrail holds when the whole bar is on the good side of the limit. A broken one "
            "bars a candidate from winning; watch an unclear one in the A/B test."
        )
        return Section("guardrails", "Guardrails", lead, forests)

    def _segments(self) -> Section:
        columns = defaultdict(list)
        for each in self.result["segments"]:
            logged = each["logged"][self.metric]
            columns[each["column"]].append((each["label"] or "(blank)", each, logged))
        forests = [
            self._parts(f"segments/{column}", parts, f"By {column}")
            for column, parts in columns.items()
        ]
        lead = f"Among 20 bars, expect one to mislead. {_ESS}"
        return Section("segments", "Segments", lead + self._only_leaders(), forests)

    def _slots(self) -> Section:
        parts = [(f"Slot {each['slot']}", each, each["logged"]) for each in self.result["slots"]]
        forest = replace(self._parts("slots", parts), measure=f"Lift in {self.metric} in the slot")
        lead = "Each slot has weights of its own, so the slots need not add up to the whole lift."
        return Section("slots", "Slots", lead + self._only_leaders(), [forest] * bool(parts))

    def _parts(
        self, name: str, parts: Sequence[tuple[str, Plain, Plain]], title: str = ""
    ) -> Forest:
        rows = [
            self._lift(
                each,
                logged,
                label=label,
                group=policy,
                detail=f"{part['requests']:,} requests"
                + ("" if each["ess"] is None else f" · ESS {each['ess']:,.0f}"),
                state=self._doubt(policy),
            )
            for policy in self.leaders
            for label, part, logged in parts
            for each in part["estimates"]
            if (each["policy"], each["metric"]) == (policy, self.metric)
        ]
        return Forest(name, self._measure(self.metric), rows, title=title)

    def _agreement(self) -> Section:
        rows = [
            self._lift(
                each := self.estimates[self.metric, estimator, policy],
                self.logged[self.metric],
                label=estimator,
                group=policy,
                detail=each["method"] * (each["method"] != estimator),
                state=self._doubt(policy),
                notes=self.warnings[policy, estimator] * (estimator != self.estimator),
            )
            for policy in self.ranking
            for estimator in self.estimators
        ]
        judged = [policy for policy in self.ranking if not self._doubt(policy)] or self.ranking
        picks = {
            max(judged, key=lambda p: _or_least(self.estimates[self.metric, estimator, p]["value"]))
            for estimator in self.estimators
        }
        lead = f"Each makes other assumptions, and only {self.estimator} decides."
        if len(judged) > 1:
            same = "All put the same candidate first."
            lead += f" {same if len(picks) == 1 else 'They differ on which candidate is first.'}"
        blocks = [Forest("agreement", self._measure(self.metric), rows)]
        title = "Do the estimators agree?"
        return Section("agreement", title, lead, blocks * (len(self.estimators) > 1))

    def _paths(self) -> Section:
        panels = []
        for each in self._leading(self.result["paths"]):
            knob = "β" if each["knob"] == "beta" else each["knob"]
            caption = f"{each['estimator']} chose {knob} = {each['chosen']:g}."
            ranks = sorted({point["rank"] for point in each["points"]} - {None})
            if ranks and len(self.ranking) > 1:
                span = f"{ranks[0]} to {ranks[-1]}" if ranks[1:] else f"always {ranks[0]}"
                caption += f" Rank: {span}."
            draw = partial(charts.path, each, knob, self.logged[self.metric]["value"])
            panels.append(Panel(_name("path", each), each["policy"], caption, draw))
        lead = (
            "A cap on weights, or LIPS's β, trades bias against noise. Each chart has the estimate "
            "and its interval at every setting. The ring marks the one chosen, and the dashed line "
            "is production."
        )
        return Section("paths", "Does the setting matter?", lead, [Panels(panels)] * bool(panels))

    def _weights(self) -> Section:
        panels = [
            Panel(
                _name("weights", each),
                each["policy"],
                f"Weights of {each['estimator']}.",
                partial(charts.weights, each),
            )
            for each in sorted(
                self._leading(self.result["weights"]),
                key=lambda w: w["estimator"] != self.estimator,
            )
        ]
        columns = {
            "ESS": ("ess", ",.0f"),
            "Mean weight": ("mean_weight", ".3g"),
            "On the top 1%": ("tail_weight", ".0%"),
            "Unseen": ("missing_weight", ".0%"),
            "Never shown": ("no_overlap", ".1%"),
        }
        estimates = self._ranked(self.metric)
        is_chosen = any(each["method"] != self.estimator for each in estimates)
        rows = [
            {"Candidate": each["policy"]}
            | ({"Method": each["method"]} if is_chosen else {})
            | {
                heading: "?" if each[key] is None else format(each[key], style)
                for heading, (key, style) in columns.items()
                if any(other[key] is not None for other in estimates)
            }
            for each in estimates
        ]
        lead = (
            "A request weighs more where the candidate would show its slate more often than "
            "production did. Bars are shares of the requests, and the line of the weight. "
            "A line far to the right of the bars means that a few requests carry the estimate."
        )
        note = (
            f"{_ESS} The mean weight should be near 1. On the top 1% is the weight that the "
            "heaviest requests hold. Unseen is the share of the candidate that the log lacks."
        )
        table = Table(rows, f"Health of {self.estimator}", ["Method"], note)
        blocks: list[Block] = [Panels(panels, _LEADERS), table]
        return Section("weights", "Weights", lead, blocks * bool(panels))

    def _exhibits(self) -> Section:
        shown = [each for each in self._leading(self.result["exhibits"]) if each["rows"]]
        classes = [each for each in shown if each["kind"] == "classes"]
        panels = [
            Panel(
                _name("classes", each),
                each["policy"],
                f"Classes of {each['estimator']}." * (len(classes) > len(self.ranking)),
                partial(charts.classes, each["rows"]),
            )
            for each in classes
        ]
        tables = [_exhibit(each) for each in shown if each["policy"] == shown[0]["policy"]]
        if not classes:
            return Section("exhibits", "Inside the estimators", "", tables)
        lead = (
            "LIPS sorts slates into classes, and weights a class above 1 where the candidate would "
            "show it more than production. A good candidate favours classes with high rewards. "
            "A dot's size is the class's share of the log."
        )
        blocks: list[Block] = [Panels(panels, _LEADERS), *tables]
        return Section("exhibits", "What the LIPS classes contain", lead, blocks)

    def _ranked(self, metric: str) -> list[Plain]:
        return [self.estimates[metric, self.estimator, policy] for policy in self.ranking]

    def _leading(self, parts: Iterable[Plain]) -> list[Plain]:
        """Those of the deciding metric, with the leading candidates' first."""
        ours = (each for each in parts if each.get("metric", self.metric) == self.metric)
        return sorted(ours, key=lambda each: self.places[each["policy"]])

    def _lift(self, estimate: Plain, logged: Plain, **rest: Any) -> Row:
        lift, ends = estimate["lift"], (estimate["lift_low"], estimate["lift_high"])
        digits = self._digits(estimate["metric"], ends)
        figure, span = digits.number(lift, "+"), digits.span(*ends, "+")
        # A percentage of a value near or below 0 would mislead.
        if lift is not None and (logged["value"] or 0) > abs(lift) / 10:
            figure += f" ({lift / logged['value']:+z.1%})"
        return replace(Row(estimate["policy"], lift, *ends, figure, span), **rest)

    def _digits(self, metric: str, *intervals: tuple[Number, Number]) -> Digits:
        """As many as production's value needs, and more for a narrower interval."""
        return Digits.of([(self.logged[metric]["low"], self.logged[metric]["high"]), *intervals])

    def _doubt(self, policy: str) -> str:
        return "unsupported" if self.decision["verdicts"][policy] == "unsupported" else ""

    def _measure(self, metric: str) -> str:
        return f"Lift in {metric} per {self.per}"

    def _only_leaders(self) -> str:
        more = f" These are the {_LEADERS} leading candidates; the result file has them all."
        return more * (len(self.ranking) > _LEADERS)


def _exhibit(exhibit: Plain) -> Table:
    rows = sorted(exhibit["rows"], key=lambda row: -row.get("share", 0))
    largest = rows[0].get("share") or 1

    def heading(key: str) -> str:
        return key.replace("_", " ").capitalize()

    cells: list[dict[str, str | Share]] = [
        {
            heading(key): Share(f"{value:.1%}", value / largest) if key == "share" else brief(value)
            for key, value in row.items()
        }
        for row in rows
    ]
    words = [heading(key) for key, value in rows[0].items() if isinstance(value, str)]
    title = f"{heading(exhibit['kind'])} of {exhibit['estimator']}, for {exhibit['policy']}"
    return Table(cells, title, words)


def _name(kind: str, part: Plain) -> str:
    return f"{kind}/{part['estimator']}/{part['policy']}"


def _or_least(value: Number) -> float:
    return float("-inf") if value is None else value
