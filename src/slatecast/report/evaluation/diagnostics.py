"""The sections on how far to trust the estimators."""

import math
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import NormalDist

from slatecast.report import attention, charts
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
from slatecast.report.evaluation.view import IndexedResult
from slatecast.report.numbers import Number, brief
from slatecast.report.phrases import ESS, LEADERS


def curve(view: IndexedResult) -> Section:
    fitted = (each for each in view.result["exhibits"] if each["kind"] == "attention")
    quantile = NormalDist().inv_cdf((1 + view.result["options"]["level"]) / 2)
    slots = [
        {**row, "low": row["attention"] / reach, "high": row["attention"] * reach}
        for each in islice(fitted, 1)
        for row in each["rows"]
        for reach in [math.exp(min(quantile * row["error"], 50))]
    ]
    panels = Panels([replace(attention.panel(attention.ALL, slots), title="")])
    lead = "How often an item is clicked in each slot, relative to the first."
    return Section("curve", "Attention by slot", lead, [panels] * bool(slots))


def agreement(view: IndexedResult) -> Section:
    rows = [
        view.lift(
            each := view.estimates[view.metric, estimator, policy],
            view.logged[view.metric],
            label=estimator,
            group=policy,
            detail=each["method"] * (each["method"] != estimator),
            state=view.doubt(policy),
            notes=view.warnings[policy, estimator] * (estimator != view.estimator),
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
        draw = partial(charts.path, each, knob, view.logged[view.metric]["value"])
        panels.append(ChartPanel(_name("path", each), each["policy"], caption, draw))
    lead = (
        "A cap on weights, or LIPS's β, trades bias against noise. Each chart has the estimate "
        "and its interval at every setting. The ring marks the one chosen, and the dashed line "
        "is production."
    )
    return Section("paths", "Does the setting matter?", lead, [Panels(panels)] * bool(panels))


def weights(view: IndexedResult) -> Section:
    panels = [
        ChartPanel(
            _name("weights", each),
            each["policy"],
            f"Weights of {each['estimator']}.",
            partial(charts.weights, each),
        )
        for each in sorted(
            view.leading(view.result["weights"]),
            key=lambda w: w["estimator"] != view.estimator,
        )
    ]
    columns = {
        "ESS": ("ess", ",.0f"),
        "Mean weight": ("mean_weight", ".3g"),
        "On the top 1%": ("tail_weight", ".0%"),
        "Unseen": ("missing_weight", ".0%"),
        "No overlap": ("no_overlap", ".1%"),
        "Never shown": ("never_shown", ".1%"),
    }
    estimates = view.ranked(view.metric)
    is_chosen = any(each["method"] != view.estimator for each in estimates)
    rows = [
        {"Candidate": each["policy"]}
        | ({"Method": each["method"]} if is_chosen else {})
        | {
            heading: "?" if each.get(key) is None else format(each[key], style)
            for heading, (key, style) in columns.items()
            if any(other.get(key) is not None for other in estimates)
        }
        for each in estimates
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
    panels = [
        ChartPanel(
            _name("classes", each),
            each["policy"],
            f"Classes of {each['estimator']}." * (len(classes) > len(view.ranking)),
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


def _name(kind: str, part: Plain) -> str:
    return f"{kind}/{part['estimator']}/{part['policy']}"


def _or_least(value: Number) -> float:
    return float("-inf") if value is None else value
