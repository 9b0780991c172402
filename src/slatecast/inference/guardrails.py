"""Guardrails: the metrics after the first, which a winner must not be shown to harm."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from slatecast.data.names import fold
from slatecast.errors import InputError, listed
from slatecast.inference.estimates import Answer
from slatecast.options import Guardrails
from slatecast.specs import number, parse

State = Literal["holds", "unclear", "broken"]

# A metric may be an expression with its own equals signs, so the rule is found from the end.
_GIVEN = re.compile(r"(.+)=([^=()]*(?:\([^()]*\))?\s*)", re.DOTALL)
_FORM = "Write METRIC=higher or METRIC=lower, with an optional margin: 'seconds=higher(margin=2%)'."


@dataclass(frozen=True)
class GuardrailCheck:
    """One guardrail, for one policy."""

    policy: str
    metric: str
    #: Which way is good: "higher", "lower", or "none" where that was not given.
    direction: str
    #: The harm that is tolerated, in the metric's unit.
    margin: float
    state: State
    #: Which way a metric without a direction has clearly moved, if it has.
    moved: Literal["up", "down"] | None = None


@dataclass(frozen=True)
class Guardrail:
    direction: str = "none"
    margin: float = 0.0
    #: Whether the margin is a percentage of production's value.
    relative: bool = False

    def __str__(self) -> str:
        if self.direction == "none":
            return self.direction
        return f"{self.direction}(margin={self.margin:g}{'%' * self.relative})"

    def check(
        self, answer: Answer, logged: float, to_veto: float, to_claim: float
    ) -> GuardrailCheck:
        """The quantile `to_veto` is that of one look, as a larger one would let harm through."""
        margin = self.margin * (abs(logged) / 100 if self.relative else 1.0)
        about = answer.policy, answer.question.setting.metric.name, self.direction, margin
        limit = margin + 1e-9 * abs(logged)  # rounding is no harm
        if self.direction == "none":
            low, high = answer.lift.interval(to_veto)
            moved: Literal["up", "down"] = "up" if low > limit else "down"
            return GuardrailCheck(*about, "unclear", moved if max(low, -high) > limit else None)
        sign = -1 if self.direction == "higher" else 1
        if min(sign * end for end in answer.lift.interval(to_veto)) > limit:
            return GuardrailCheck(*about, "broken")
        holds = max(sign * end for end in answer.lift.interval(to_claim)) <= limit
        return GuardrailCheck(*about, "holds" if holds else "unclear")


def resolve_guardrails(given: Guardrails, metrics: Sequence[str]) -> dict[str, Guardrail]:
    """A guardrail for each metric after the first."""
    if isinstance(given, Mapping):
        given = [f"{metric}={rule}" for metric, rule in given.items()]
    names, stated = {fold(name): name for name in metrics[1:]}, {}
    for text in [given] if isinstance(given, str) else map(str, given):
        match = _GIVEN.fullmatch(text)
        spec = parse(match[2]) if match else None
        if match is None or spec is None or spec.name not in ("higher", "lower", "none"):
            raise InputError(f"--guardrail {text!r} is not a guardrail.\n{_FORM}")
        if (name := names.get(fold(match[1]))) is None:
            raise InputError(
                f"--guardrail {text!r} names none of the guardrail metrics "
                f"({listed(metrics[1:]) or 'there are none'}).\n"
                f"{metrics[0]!r} decides. Add each other metric with --reward or --slate-reward."
            )
        if name in stated:
            raise InputError(f"--guardrail is given twice for {name!r}. Keep one.")
        stated[name] = spec.build(_guardrail, spec.name)
    return {name: stated.get(name, Guardrail()) for name in metrics[1:]}


def _guardrail(direction: str, margin: object = 0) -> Guardrail:
    text = str(margin).strip()
    rule = "a number from 0, or a percentage such as 2%"
    size = number(text.removesuffix("%"), "A margin", rule, lambda m: 0 <= m < math.inf)
    return Guardrail(direction, size, text.endswith("%"))
