"""Verdicts against production, the ranking, and which candidate deserves the A/B test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from slatecast.inference.comparisons import chances
from slatecast.inference.estimates import Answer
from slatecast.inference.evidence import CandidateEvidence, Verdict
from slatecast.inference.guardrails import GuardrailCheck
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.sentence import sentence
from slatecast.inference.sequential import level_of_one_look

#: The normal quantile for a power of 80%.
_POWER = 0.8416
#: A lift that needs more than so many times the log is as good as none.
_HOPELESS = 1_000
#: Fewer say next to nothing of how the policies' errors go together.
_FEWEST_CLUSTERS = 5


@dataclass(frozen=True)
class Decision:
    #: By value, with unsupported policies last.
    ranking: list[str]
    #: The best-ranked policy that beats production, leads its baseline and breaks no guardrail.
    winner: str | None
    verdicts: dict[str, Verdict]
    #: The decision in plain words.
    summary: str
    #: Each supported policy's chance of being best, second and third among the candidates.
    chances: dict[str, list[float]]
    #: For each unclear policy, about how many more requests would settle it. None if none would.
    more_requests: dict[str, int | None]
    guardrails: list[GuardrailCheck]


def verdict_quantile(jackknife: Jackknife, level: float, verdicts: int, sequential: bool) -> float:
    """With it, so many verdicts hold together (Bonferroni), and at every look if `sequential`."""
    each = 1 - (1 - level) / verdicts
    return jackknife.quantile(level_of_one_look(each, jackknife.requests) if sequential else each)


def ranked(candidates: Sequence[CandidateEvidence]) -> list[CandidateEvidence]:
    def place(each: CandidateEvidence) -> tuple[bool, float]:
        value = each.answer.value.value
        return bool(each.obstacle), -value if math.isfinite(value) else math.inf

    return sorted(candidates, key=place)


def decide(
    candidates: Sequence[CandidateEvidence], jackknife: Jackknife, quantile: float, seed: int
) -> Decision:
    ranking = ranked(candidates)
    verdicts = {each.policy: each.against_production(quantile) for each in ranking}
    winner = next((e for e in ranking if verdicts[e.policy] == "better" and e.may_win), None)
    judged = [each.answer for each in ranking if not each.obstacle]
    more_requests = {
        each.policy: _more_requests(each, quantile, jackknife.requests)
        for each in judged
        if verdicts[each.policy] == "unclear"
    }
    comparable = judged if jackknife.clusters >= _FEWEST_CLUSTERS else []
    by_metric = zip(*(each.guardrails for each in candidates), strict=True)
    return Decision(
        ranking=list(verdicts),
        winner=winner.policy if winner else None,
        verdicts=verdicts,
        summary=sentence(ranking, winner, more_requests, quantile),
        chances=chances(comparable, jackknife.quantile(0.95), seed),
        more_requests=more_requests,
        guardrails=[check for checks in by_metric for check in checks],
    )


def _more_requests(answer: Answer, quantile: float, requests: int) -> int | None:
    """Requests from new users that give an 80% chance of a verdict, if the lift is as estimated."""
    lift, account = answer.lift.value, answer.lift.accounts[-1]
    side = account.down if lift > 0 else account.up
    low, high = answer.lift.interval(quantile)
    noise = max(lift - low if lift > 0 else high - lift, side.unseen) - side.unseen
    # More of the same shrinks the noise, but not what the logger does not show.
    needed, gap = noise * (1 + _POWER / quantile), abs(lift) - side.unseen
    is_stuck = answer.is_unchecked or math.isinf(account.error)
    if is_stuck or not 0 < gap < needed < gap * math.sqrt(_HOPELESS):
        return None
    return math.ceil(float(f"{requests * ((needed / gap) ** 2 - 1):.2g}"))
