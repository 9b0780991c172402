"""The page of a validation: did the offline order agree with the A/B tests?"""

import math
from collections.abc import Mapping

from slatecast.errors import listed, printable
from slatecast.report.blocks import ChartPanel, Note, Page, Panels, Plain, Section, TableBlock
from slatecast.report.provenance import provenance
from slatecast.report.wording import Digits, Number, brief, chance

_TAU, _MOST_PAIRS = Digits(2), 15


def page(validation: Plain) -> Page:
    estimators, online = validation["estimators"], validation["online"]
    first, pairs = estimators[0], math.comb(len(online), 2)
    compared = {each["estimator"]: _compared(each["offline"], online) for each in estimators}
    panels = [
        ChartPanel(f"{chart}/{name}", rows, title, f"By {name}." * (name != "offline"))
        for name, rows in compared.items()
        for chart, title in (("scatter", "Values"), ("ranks", "Ranks"))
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
    blocks = Panels(panels), TableBlock(policies)
    comparison = Section("comparison", "Offline against online", lead, blocks)
    agreement, notes = _agreement(validation), [*map(Note, _reservations(validation))]
    best = "was the best online" if first["regret"] == 0 else "was not the best online"
    wrong = len(first["wrong_pairs"])
    order = f"{wrong:,} of {pairs:,} pairs {'was' if wrong == 1 else 'were'} in the wrong order"
    if first["kendall_tau"] is None:
        order = "one side gives every policy the same value"
    tau, low = first["kendall_tau"] or 0, first["tau_low"]
    headline = f"The offline top pick, {first['top_pick']}, {best}, and {order}."
    return Page(
        kind="Validation against A/B tests",
        headline=headline,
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
        notes=notes,
        sections=[comparison, agreement, provenance(validation)],
        printed=[
            Note(f"{len(online):,} policies, ranked offline and online."),
            agreement,
            *notes,
            Note(headline),
        ],
    )


def _agreement(validation: Plain) -> Section:
    estimators, pairs = validation["estimators"], math.comb(len(validation["online"]), 2)
    rows = [
        {
            "Estimator": each["estimator"],
            f"Kendall's τ ({100 * validation['level']:g}%)": _TAU.number(each["kendall_tau"])
            if each["tau_low"] is None
            else _TAU.ranged(each["kendall_tau"], each["tau_low"], each["tau_high"]),
            "Spearman": _TAU.number(each["spearman"]),
            "Top pick": each["top_pick"],
            "Regret": f"{each['regret']:.3g}",
            "Wrong pairs": f"{len(each['wrong_pairs'])} of {pairs}",
        }
        for each in estimators
    ]
    said = [f"{validation['best_estimator']} agreed best with the A/B tests."] * (len(rows) > 1)
    if wrong := [f"{ahead} above {behind}" for ahead, behind in validation["wrong_pairs"]]:
        said.append(f"Wrongly ordered by {validation['estimator']}: {listed(wrong, _MOST_PAIRS)}.")
    lead = (
        "τ is 1 for the same order, and about 0 for an unrelated one. Regret is what the top pick "
        "lost online, against the best. The online values are taken as exact."
    )
    table = TableBlock(rows, words=["Top pick"], note=" ".join(said))
    return Section("estimators", "Agreement of each estimator", lead, [table])


def _reservations(validation: Plain) -> list[str]:
    """What limits a validation, in sentences."""
    said, tau, p = [], validation["kendall_tau"], validation["p_value"]
    if tau and p and p > 1 - validation["level"]:
        said.append(
            f"Unrelated orders of {len(validation['online'])} policies give so strong a τ "
            f"{chance(p)} of the time, so it shows little."
        )
    for side in ("offline", "online"):
        if names := validation[f"{side}_only"]:
            said.append(f"Left out, as they are only {side}: {listed(names)}.")
    is_result = validation["estimator"] != "offline"
    if is_result and validation["online_only"] and "production" not in validation["online"]:
        said.append("If one of them is the logger, call it 'production' to compare it too.")
    return said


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
