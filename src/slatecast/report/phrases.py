"""What a page and the terminal both say of a result."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from slatecast.errors import listed
from slatecast.report.numbers import Digits, chance

#: Segments, slots and classes are shown for so many of the leading candidates.
LEADERS = 3
ESS = "ESS is the effective sample size, in requests."
BASELINE = (
    "Lead is the value less the baseline's, and a winner's must be above 0. Where production "
    "explores around a score, the default baseline is that score without the exploring."
)
TAU_AND_REGRET = (
    "τ is 1 for the same order, and about 0 for an unrelated one.",
    "Regret is what the top pick lost online, against the best.",
)


def winner_first(ranking: Iterable[str], winner: str | None) -> list[str]:
    """The winner leads even where guardrails veto many above it."""
    return sorted(ranking, key=lambda policy: policy != winner)


def guardrail_rule(metric: str, direction: str, margin: float) -> str:
    if direction == "none":
        return f"{metric}: no direction was given, so it cannot hold or veto"
    return f"{metric}: {direction} is better, with a margin of {margin:.3g}"


def guardrail_state(check: Mapping[str, Any]) -> str:
    return f"moved {check['moved']}" if check.get("moved") else str(check["state"])


def verdict_scope(candidates: int, options: Mapping[str, Any]) -> str:
    """What verdicts allow for and the intervals beside them do not, as a sentence."""
    extras = ["the number of candidates"] * (candidates > 1)
    extras += ["looking again as the log grows"] * bool(options.get("sequential"))
    return f"Verdicts also allow for {' and for '.join(extras)}." * bool(extras)


def agreements(validation: Mapping[str, Any]) -> list[dict[str, str]]:
    """A row for each estimator of a validation."""
    digits, pairs = Digits(2), math.comb(len(validation["online"]), 2)
    return [
        {
            "Estimator": each["estimator"],
            f"Kendall's τ ({100 * validation['level']:g}%)": digits.number(each["kendall_tau"])
            if each["tau_low"] is None
            else digits.ranged(each["kendall_tau"], each["tau_low"], each["tau_high"]),
            "Spearman": digits.number(each["spearman"]),
            "Top pick": each["top_pick"],
            "Regret": f"{each['regret']:.3g}",
            "Wrong pairs": f"{len(each['wrong_pairs'])} of {pairs}",
        }
        for each in validation["estimators"]
    ]


def reservations(validation: Mapping[str, Any]) -> list[str]:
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


def attention_rows(found: Mapping[str, Any]) -> list[dict[str, str]]:
    """A row for each slot of a `position-bias` result, with a column for each curve."""
    curves = {"Attention": found["slots"]}
    curves |= {f"{each['column']} = {each['label']}": each["slots"] for each in found["contexts"]}
    names = ("shelf", "card") if found["slots"][0].get("card") is not None else ("slot",)
    rows = {
        each["slot"]: {name.title(): str(each[name]) for name in names} | dict.fromkeys(curves, "")
        for each in found["slots"]
    }
    for heading, slots in curves.items():
        for each in slots:
            rows[each["slot"]][heading] = _ranged(each["attention"], each)
    return [*rows.values()]


def slot_name(slot: Mapping[str, Any]) -> str:
    if slot.get("card") is None:
        return f"slot {slot['slot']}"
    return f"card {slot['card']} of shelf {slot['shelf']}"


def habit_rows(found: Mapping[str, Any]) -> list[dict[str, str]]:
    return [
        {"Habit": each["name"], "Value": _ranged(each["value"], each)}
        | {"Found": "yes" if each["found"] else "no", "Measure": each["measure"]}
        for each in found["behaviour"]
    ]


def _ranged(value: float, ends: Mapping[str, float]) -> str:
    return f"{value:.2f} ({ends['low']:.2f} to {ends['high']:.2f})"
