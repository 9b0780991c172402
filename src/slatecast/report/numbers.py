"""Numbers as people read them, on a page or in a terminal."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from slatecast.errors import listed

Number = float | None


@dataclass(frozen=True)
class Digits:
    """Writes all the numbers of one metric to the same place."""

    decimals: int

    @classmethod
    def of(cls, intervals: Iterable[tuple[Number, Number]]) -> "Digits":
        """Enough for two digits of the narrowest interval."""
        widths = [high - low for low, high in intervals if low is not None and high is not None]
        narrowest = min((width for width in widths if 1e-9 < width < math.inf), default=0.01)
        return cls(max(1 - math.floor(math.log10(narrowest)), 0))

    def number(self, value: Number, sign: str = "") -> str:
        if value is None:
            return "?"
        return f"{value:{sign}.3g}" if abs(value) >= 1e7 else f"{value:{sign}z.{self.decimals}f}"

    def span(self, low: Number, high: Number, sign: str = "") -> str:
        return f"{self.number(low, sign)} to {self.number(high, sign)}"

    def ranged(self, value: Number, low: Number, high: Number, sign: str = "") -> str:
        return f"{self.number(value, sign)} ({self.span(low, high, sign)})"


def chance(share: float) -> str:
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def brief(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.3g}"
    return "" if value is None else str(value)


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
