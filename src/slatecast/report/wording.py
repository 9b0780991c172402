"""Numbers and names as people read them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Number = float | None
PLACES = "Best", "Second", "Third"
_MOST_NAMED = 8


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


def named(names: Sequence[str]) -> str:
    """As in "a, b and c"."""
    *first, last = names
    if len(names) > _MOST_NAMED:
        first, last = first[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"
    return f"{', '.join(first)} and {last}" if first else last


def slot_name(slot: Mapping[str, Any]) -> str:
    if slot.get("card") is None:
        return f"slot {slot['slot']}"
    return f"card {slot['card']} of shelf {slot['shelf']}"
