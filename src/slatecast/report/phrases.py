"""What a page and the terminal both say of a result."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from slatecast.errors import listed
from slatecast.report.numbers import Digits, chance

#: Segments, slots and classes are shown for so many of the leading candidates.
LEADERS = 3
ESS = "ESS is the effective sample size, in requests."
BASELINE = (
    "Lead is the difference from the baseline, and a winner's must be above 0. Where production "
    "explores, the default baseline is production without the exploration."
)
TAU_AND_REGRET = (
    "τ is 1 for the same order, and about 0 for an unrelated one.",
    "Regret is what the top pick lost online, against the best.",
)
ATTENTION = (
    "Attention is how often the same item is clicked in a slot, relative to the first slot. "
    "It is estimated from items that appeared in different slots for one query."
)
_MOST_NAMED = 8
#: A figure in a message. Digits in a name or in quotes are none.
_FIGURE = re.compile(r"(?<![\w'.,-])(-?\d(?:[\d,]*\d)?(?:\.\d+)?)(?![\w'])")


def named(names: Sequence[str]) -> str:
    """As in "a, b and c"."""
    *first, last = names
    if len(names) > _MOST_NAMED:
        first, last = first[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"
    return f"{', '.join(first)} and {last}" if first else last


def merged(warnings: Iterable[Mapping[str, Any]]) -> Iterator[tuple[list[str], Mapping[str, Any]]]:
    """Each warning once, with its policies. A figure that differs among them becomes a range."""
    alike = defaultdict(list)
    for each in warnings:
        # One about the whole log stands alone.
        words = _FIGURE.split(each["message"])[::2] if each["policy"] else [each["message"]]
        alike[each["code"], each["estimator"], *words].append(each)
    for group in alike.values():
        pieces = zip(*(_FIGURE.split(each["message"]) for each in group), strict=True)
        policies = [*dict.fromkeys(each["policy"] for each in group if each["policy"])]
        yield policies, {**group[0], "message": "".join(map(_range, pieces))}


def _range(figures: Sequence[str]) -> str:
    if len(set(figures)) == 1:
        return figures[0]
    low, *_, high = sorted(figures, key=lambda figure: float(figure.replace(",", "")))
    return f"{low}\N{EN DASH}{high}"


def confirmation(test: Mapping[str, Any]) -> str:
    return (
        f"To confirm it with {test['power']:.0%} power, an A/B test needs about "
        f"{test['requests_per_arm']:,} requests in each arm, or "
        f"{test['requests_per_arm_at_low']:,} if the lift is at the low end of its interval."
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
    stricter = "Verdicts are stricter than the intervals, to allow for"
    return f"{stricter} {' and for '.join(extras)}." * bool(extras)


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


def attention_rows(slots: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    names = ("shelf", "card") if slots[0].get("card") is not None else ("slot",)
    return [
        {name.title(): str(each[name]) for name in names}
        | {"Attention": _ranged(each["attention"], each)}
        for each in slots
    ]


def slot_name(slot: Mapping[str, Any]) -> str:
    if slot.get("card") is None:
        return f"slot {slot['slot']}"
    return f"card {slot['card']} of shelf {slot['shelf']}"


def habit_rows(found: Mapping[str, Any]) -> list[dict[str, str]]:
    return [
        {"Effect": each["name"], "Estimate": _ranged(each["value"], each)}
        | {"Detected": "yes" if each["found"] else "no"}
        for each in found["behaviour"]
    ]


def habit_notes(found: Mapping[str, Any]) -> list[str]:
    return [f"{each['name']}: {each['measure']}." for each in found["behaviour"]]


def _ranged(value: float, ends: Mapping[str, float]) -> str:
    return f"{value:.2f} ({ends['low']:.2f} to {ends['high']:.2f})"
