"""The sections on how far to trust the estimators."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from statistics import NormalDist

from slatecast.estimators.clicks import CLICK_MODEL
from slatecast.report.blocks import (
    BarCell,
    Block,
    ChartPanel,
    Forest,
    Panels,
    Plain,
    Section,
    TableBlock,
)
from slatecast.report.evaluation.assumptions import assumed_in
from slatecast.report.evaluation.indexed_result import ESS, LEADERS, IndexedResult
from slatecast.report.wording import Number, brief, named

#: By heading: an estimate's key, and its format.
_DIAGNOSTICS = {
    "ESS": ("ess", ",.0f"),
    "Mean weight": ("mean_weight", ".3g"),
    "On the top 1%": ("tail_weight", ".0%"),
    "Unseen": ("missing_weight", ".0%"),
    "No overlap": ("no_overlap", ".1%"),
    "Never shown": ("never_shown", ".0%"),
}
_NEVER = "Never shown is the share of exposure on items that production never showed for the query."


def values(view: IndexedResult, estimator: str, truth: Mapping[str, float]) -> Section:
    """Each candidate's value by one estimator, and then production's."""
    estimates, digits = view.ranked(view.metric, estimator), view.digits[view.metric]
    methods = defaultdict(list)
    for each in estimates:
        methods[each["method"]].append(each["policy"])
    by_clicks = [*methods] == [CLICK_MODEL]

    def row(label: str, policy: str, of: Plain) -> dict[str, str]:
        value = {f"Value ({view.interval})": digits.ranged(of["value"], of["low"], of["high"])}
        return (
            {"Policy": label} | ({"Truth": digits.number(truth[policy])} if truth else {}) | value
        )

    cells = _diagnostics(estimates, ["ESS", "Mean weight"] * (not by_clicks) + ["Never shown"])
    rows = [row(e["policy"], e["policy"], e) | c for e, c in zip(estimates, cells, strict=True)]
    rows.append(row("(production)", "production", view.logged[view.metric]))
    title = f"{view.metric} per {view.units[view.metric]}, by {estimator}"
    notes = [_NEVER if by_clicks else ESS] * (estimator == view.estimator)
    if len(methods) > 1:
        said = "; ".join(f"{method} for {named(policies)}" for method, policies in methods.items())
        notes.append(f"The method is {said}.")
    elif estimator not in methods:
        title += f" ({estimates[0]['method']})"
    notes += assumed_in(method for method in methods if method != estimator)
    return Section("values", title, " ".join(notes), [TableBlock(rows)])


def _diagnostics(estimates: Sequence[Plain], headings: Iterable[str]) -> list[dict[str, str]]:
    """A row for each estimate, of the columns that any of them has."""
    columns = [(heading, *_DIAGNOSTICS[heading]) for heading in headings]
    columns = [each for each in columns if any(e.get(each[1]) is not None for e in estimates)]
    return [
        {name: "?" if e.get(key) is None else format(e[key], style) for name, key, style in columns}
        for e in estimates
    ]


def curve(view: IndexedResult) -> Section:
    fitted = (each for each in view.result["exhibits"] if each["kind"] == "attention")
    quantile = NormalDist().inv_cdf((1 + view.result["options"]["level"]) / 2)
    slots = [
        {**row, "low": row["attention"] / reach, "high": row["attention"] * reach}
        for each in islice(fitted, 1)
        for row in each["rows"]
        for reach in [math.exp(min(quantile * row["error"], 50))]
    ]
    panels = Panels([ChartPanel("attention/All requests", slots)])
    lead = "How often an item is clicked in each slot, relative to the first."
    return Section("curve", "Attention by slot", lead, [panels] * bool(slots))


def agreement(view: IndexedResult) -> Section:
    logged = view.logged[view.metric]
    rows = [
        replace(
            view.lift(each := view.estimates[view.metric, estimator, policy], logged),
            label=estimator,
            group=policy,
            detail=each["method"] * (each["method"] != estimator),
            notes=view.notes(policy, estimator) * (estimator != view.estimator),
        )
        for policy in view.ranking
        for estimator in view.estimators
    ]
    judged = [policy for policy in view.ranking if not view.doubt(policy)] or view.ranking
    picks = {
        max(judged, key=lambda p: _or_least(view.estimates[view.metric, estimator, p]["value"]))
        for estimator in view.estimators
    }
    lead = f"Each makes other assumptions, and only {view.estimator} decides."
    if len(judged) > 1:
        same = "All put the same candidate first."
        lead += f" {same if len(picks) == 1 else 'They differ on which candidate is first.'}"
    blocks = [Forest("agreement", view.measure(view.metric), rows)]
    title = "Do the estimators agree?"
    return Section("agreement", title, lead, blocks * (len(view.estimators) > 1))


def paths(view: IndexedResult) -> Section:
    panels = []
    for each in view.leading(view.result["paths"]):
        knob = "β" if each["knob"] == "beta" else each["knob"]
        caption = f"{each['estimator']} chose {knob} = {each['chosen']:g}."
        ranks = sorted({point["rank"] for point in each["points"]} - {None})
        if ranks and len(view.ranking) > 1:
            span = f"{ranks[0]} to {ranks[-1]}" if ranks[1:] else f"always {ranks[0]}"
            caption += f" Rank: {span}."
        data = {**each, "knob": knob, "production": view.logged[view.metric]["value"]}
        panels.append(_panel("path", each, data, caption))
    lead = (
        "A cap on weights, or LIPS's β, trades bias against noise. Each chart has the estimate "
        "and its interval at every setting. The ring marks the one chosen, and the dashed line "
        "is production."
    )
    return Section("paths", "Does the setting matter?", lead, [Panels(panels)] * bool(panels))


def weights(view: IndexedResult) -> Section:
    histograms = view.leading(view.result["weights"])
    panels = [
        _panel("weights", each, each, f"Weights of {each['estimator']}.")
        for each in sorted(histograms, key=lambda each: each["estimator"] != view.estimator)
    ]
    estimates = view.ranked(view.metric)
    is_chosen = any(each["method"] != view.estimator for each in estimates)
    rows = [
        {"Candidate": each["policy"]} | ({"Method": each["method"]} if is_chosen else {}) | cells
        for each, cells in zip(estimates, _diagnostics(estimates, _DIAGNOSTICS), strict=True)
    ]
    lead = (
        "A request weighs more where the candidate would show its slate more often than "
        "production did. The bars give the share of requests, and the line that of the weight. "
        "A line far to the right of the bars means that a few requests carry the estimate."
    )
    note = (
        f"{ESS} The mean weight should be near 1. On the top 1% is the weight that the "
        "heaviest requests hold. Unseen is the share of the candidate's slates that the log "
        "lacks, and No overlap the share that production can never show."
    )
    table = TableBlock(rows, f"Diagnostics of {view.estimator}", ["Method"], note)
    blocks: list[Block] = [Panels(panels, LEADERS), table]
    return Section("weights", "Weights", lead, blocks * bool(panels))


def exhibits(view: IndexedResult) -> Section:
    shown = [each for each in view.leading(view.result["exhibits"]) if each["rows"]]
    shown = [each for each in shown if each["kind"] != "attention"]
    classes = [each for each in shown if each["kind"] == "classes"]
    several = len(classes) > len(view.ranking)
    panels = [
        _panel("classes", each, each["rows"], f"Classes of {each['estimator']}." * several)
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
    blocks: list[Block] = [Panels(panels, LEADERS), *tables]
    return Section("exhibits", "What the LIPS classes contain", lead, blocks)


def _exhibit(exhibit: Plain) -> TableBlock:
    rows = sorted(exhibit["rows"], key=lambda row: -row.get("share", 0))
    largest = rows[0].get("share") or 1

    def heading(key: str) -> str:
        return key.replace("_", " ").capitalize()

    cells: list[dict[str, str | BarCell]] = [
        {
            heading(key): BarCell(f"{value:.1%}", value / largest)
            if key == "share"
            else brief(value)
            for key, value in row.items()
        }
        for row in rows
    ]
    words = [heading(key) for key, value in rows[0].items() if isinstance(value, str)]
    title = f"{heading(exhibit['kind'])} of {exhibit['estimator']}, for {exhibit['policy']}"
    return TableBlock(cells, title, words)


def _panel(chart: str, part: Plain, data: object, caption: str) -> ChartPanel:
    return ChartPanel(
        f"{chart}/{part['estimator']}/{part['policy']}", data, part["policy"], caption
    )


def _or_least(value: Number) -> float:
    return float("-inf") if value is None else value
