"""The page of a validation: did the offline order agree with the A/B tests?"""

import math
from collections.abc import Mapping
from functools import partial

from slatecast.errors import printable
from slatecast.report import charts
from slatecast.report.blocks import ChartPanel, Note, Page, Panels, Plain, Section, TableBlock
from slatecast.report.numbers import Digits, Number, brief
from slatecast.report.phrases import TAU_AND_REGRET, agreements, reservations
from slatecast.report.provenance import provenance

_TAU = Digits(2)


def page(validation: Plain) -> Page:
    estimators, online = validation["estimators"], validation["online"]
    first, pairs = estimators[0], math.comb(len(online), 2)
    compared = {each["estimator"]: _compared(each["offline"], online) for each in estimators}
    panels = [
        ChartPanel(
            f"{draw.__name__}/{name}",
            title,
            f"By {name}." * (name != "offline"),
            partial(draw, rows),
        )
        for name, rows in compared.items()
        for draw, title in ((charts.scatter, "Values"), (charts.ranks, "Ranks"))
    ]
    policies = [
        {"Policy": row["policy"], "Online rank": str(row["online_rank"])}
        | {"Offline rank": str(row["offline_rank"]), "Online": f"{row['online']:.4g}"}
        | {"Offline": "?" if row["offline"] is None else f"{row['offline']:.4g}"}
        for row in compared[first["estimator"]]
    ]
    lead = (
        "If offline agreed with online, the dots would rise from left to right, and no lines "
        "would cross. Policies are numbered by their online rank."
    )
    sections = [
        Section(
            "comparison", "Offline against online", lead, [Panels(panels), TableBlock(policies)]
        ),
        Section(
            "estimators",
            "Agreement of each estimator",
            " ".join([*TAU_AND_REGRET, "The online values are taken as exact."]),
            [TableBlock(agreements(validation), words=["Top pick"])],
        ),
        provenance({key: validation[key] for key in ("version", "inputs", "level")}),
    ]
    best = "was the best online" if first["regret"] == 0 else "was not the best online"
    wrong = len(first["wrong_pairs"])
    order = f"{wrong:,} of {pairs:,} pairs {'was' if wrong == 1 else 'were'} in the wrong order"
    if first["kendall_tau"] is None:
        order = "one side gives every policy the same value"
    tau, low = first["kendall_tau"] or 0, first["tau_low"]
    return Page(
        kind="Validation against A/B tests",
        headline=f"The offline top pick, {first['top_pick']}, {best}, and {order}.",
        tone="worse" if tau < 0 else "better" if tau > 0 and not first["regret"] else "unclear",
        tiles=[
            (
                "Kendall's τ",
                _TAU.number(first["kendall_tau"]),
                "no interval" if low is None else _TAU.span(low, first["tau_high"]),
            ),
            ("Regret", brief(first["regret"]), "lost online by the top pick"),
            ("Policies", f"{len(online):,}", "tested both ways"),
        ],
        notes=[Note(text) for text in reservations(validation)],
        sections=sections,
    )


def _compared(offline: Mapping[str, Number], online: Mapping[str, float]) -> list[Plain]:
    """In online order. Ties share a rank, but each has its own line of the chart."""
    rows: dict[str, dict[str, object]] = {policy: {"policy": policy} for policy in online}
    order = list(online)
    for side, values in (("online", online), ("offline", offline)):
        keys = {p: float("inf") if value is None else -value for p, value in values.items()}
        order, ranks = sorted(order, key=keys.__getitem__), dict[float, int]()
        for line, policy in enumerate(order, 1):
            rank = ranks.setdefault(keys[policy], line)
            rows[policy] |= {side: values[policy], f"{side}_rank": rank, f"{side}_line": line}
    return [
        rows[policy] | {"label": f"{rows[policy]['online_rank']}. {printable(policy)}"}
        for policy in sorted(online, key=lambda policy: -online[policy])
    ]
