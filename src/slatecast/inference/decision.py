"""Verdicts against production, and the ranking."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from slatecast.inference.estimates import Answer
from slatecast.inference.jackknife import Jackknife

Verdict = Literal["better", "worse", "unclear", "unsupported"]


@dataclass(frozen=True)
class Decision:
    #: By value, with unsupported policies last.
    ranking: list[str]
    #: The best-ranked policy that is better than production.
    winner: str | None
    verdicts: dict[str, Verdict]


def decide(
    answers: Sequence[Answer], unsupported: Collection[str], jackknife: Jackknife, level: float
) -> Decision:
    """`answers` has one for each policy. The level holds for all their verdicts together."""
    quantile = jackknife.quantile(1 - (1 - level) / len(answers))

    def verdict(answer: Answer) -> Verdict:
        if answer.question.policy in unsupported:
            return "unsupported"
        low, high = answer.lift.interval(quantile)
        rounding = 1e-9 * abs(answer.value.value)
        return "better" if low > rounding else "worse" if high < -rounding else "unclear"

    def rank(answer: Answer) -> tuple[bool, float]:
        value = answer.value.value
        return answer.question.policy in unsupported, -value if math.isfinite(value) else math.inf

    verdicts = {answer.question.policy: verdict(answer) for answer in sorted(answers, key=rank)}
    winner = next((policy for policy, said in verdicts.items() if said == "better"), None)
    return Decision(list(verdicts), winner, verdicts)
