"""The evidence on one candidate: against production, against its baseline, and on guardrails."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from slatecast.inference.estimates import Answer
from slatecast.inference.guardrails import GuardrailCheck

Verdict = Literal["better", "worse", "unclear", "unsupported"]

#: Two values that differ by less than this share are equal.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class CandidateEvidence:
    """What the log says of one policy, by the deciding metric and estimator."""

    answer: Answer
    #: Why the log cannot judge it, and what to do. None if it can.
    obstacle: str | None = None
    guardrails: Sequence[GuardrailCheck] = ()
    baseline: "CandidateEvidence | None" = None
    #: Whether the baseline is production's own score, without production's exploration.
    is_greedy_baseline: bool = False

    @property
    def policy(self) -> str:
        return self.answer.policy

    @property
    def lead(self) -> float:
        """Its value less its baseline's."""
        assert self.baseline is not None
        return self.answer.value.value - self.baseline.answer.value.value

    @property
    def is_ahead(self) -> bool:
        """Of its baseline, if it has one."""
        if self.baseline is None:
            return True
        return not self.baseline.obstacle and self._verdict(self.lead, self.lead) == "better"

    @property
    def harms(self) -> list[str]:
        return [check.metric for check in self.guardrails if check.state == "broken"]

    @property
    def may_win(self) -> bool:
        return self.is_ahead and not self.harms

    def against_production(self, quantile: float) -> Verdict:
        if self.obstacle:
            return "unsupported"
        return self._verdict(*self.answer.lift.interval(quantile))

    def against_baseline(self, quantile: float) -> Verdict:
        assert self.baseline is not None
        if self.obstacle or self.baseline.obstacle:
            return "unsupported"
        return self._verdict(*self.answer.lift.less(self.baseline.answer.lift, quantile))

    def _verdict(self, low: float, high: float) -> Verdict:
        rounding = _ROUNDING * abs(self.answer.value.value)
        return "better" if low > rounding else "worse" if high < -rounding else "unclear"
