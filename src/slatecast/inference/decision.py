"""Verdicts against production, the ranking, and which candidate deserves the A/B test."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from slatecast.inference.comparisons import chances
from slatecast.inference.estimates import Answer
from slatecast.inference.guardrails import Check
from slatecast.inference.jackknife import Jackknife

Verdict = Literal["better", "worse", "unclear", "unsupported"]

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
    #: The best-ranked policy that is better than production and breaks no guardrail.
    winner: str | None
    verdicts: dict[str, Verdict]
    #: One plain sentence.
    summary: str
    #: Each supported policy's chance of being best, second and third among the candidates.
    chances: dict[str, list[float]]
    #: For each unclear policy, about how many more requests would settle it. None if none would.
    more_requests: dict[str, int | None]
    guardrails: list[Check]


def ranked(answers: Sequence[Answer], unsupported: Collection[str] = ()) -> list[Answer]:
    def place(answer: Answer) -> tuple[bool, float]:
        value = answer.value.value
        return answer.policy in unsupported, -value if math.isfinite(value) else math.inf

    return sorted(answers, key=place)


def decide(
    answers: Sequence[Answer],
    unsupported: Collection[str],
    checks: Sequence[Check],
    jackknife: Jackknife,
    level: float,
    seed: int,
) -> Decision:
    """`answers` has one for each policy. The level holds for all their verdicts together."""
    answers = ranked(answers, unsupported)
    quantile = jackknife.quantile(1 - (1 - level) / len(answers))  # Bonferroni
    supported = [a for a in answers if a.policy not in unsupported]
    verdicts: dict[str, Verdict] = {a.policy: "unsupported" for a in answers}
    verdicts |= {a.policy: _verdict(a, quantile) for a in supported}
    unclear = [a for a in supported if verdicts[a.policy] == "unclear"]
    comparable = supported if jackknife.clusters >= _FEWEST_CLUSTERS else []
    vetoed = {check.policy for check in checks if check.state == "broken"}
    decision = Decision(
        ranking=list(verdicts),
        winner=next(
            (p for p, said in verdicts.items() if said == "better" and p not in vetoed), None
        ),
        verdicts=verdicts,
        summary="",
        chances=chances(comparable, jackknife.quantile(0.95), seed),
        more_requests={a.policy: _more(a, quantile, jackknife.requests) for a in unclear},
        guardrails=list(checks),
    )
    summary = _summary(decision, answers)
    # A signal that the logger had and the fit lacks can make any winner, and no figure shows it.
    if decision.winner and answers[0].question.setting.logger.spec == "estimated":
        summary = f"If production used nothing beyond the given context and features, {summary}"
    return replace(decision, summary=summary)


def _verdict(answer: Answer, quantile: float) -> Verdict:
    low, high = answer.lift.interval(quantile)
    rounding = 1e-9 * abs(answer.value.value)
    return "better" if low > rounding else "worse" if high < -rounding else "unclear"


def _more(answer: Answer, quantile: float, requests: int) -> int | None:
    """Requests from new users that give an 80% chance of a verdict, if the lift is as estimated."""
    lift, account = answer.lift.value, answer.lift.accounts[-1]
    side = account.down if lift > 0 else account.up
    low, high = answer.lift.interval(quantile)
    noise = max(lift - low if lift > 0 else high - lift, side.unseen) - side.unseen
    # More of the same shrinks the noise, but not what the logger does not show.
    needed, gap = noise * (1 + _POWER / quantile), abs(lift) - side.unseen
    if math.isinf(account.error) or not 0 < gap < needed < gap * math.sqrt(_HOPELESS):
        return None
    return math.ceil(float(f"{requests * ((needed / gap) ** 2 - 1):.2g}"))


def _summary(decision: Decision, answers: Sequence[Answer]) -> str:
    winner, verdicts = decision.winner, decision.verdicts

    def guardrails(policy: str, state: str) -> str:
        checks = (c for c in decision.guardrails if c.policy == policy and c.state == state)
        return " and ".join(check.metric for check in checks)

    # The best-ranked policy that is better is either the winner, or was vetoed.
    first = next((policy for policy, said in verdicts.items() if said == "better"), None)
    if winner is not None and first is not None:
        won = next(a for a in answers if a.policy == winner)
        lift, logged = won.lift.value, won.value.value - won.lift.value
        by = f"{float(f'{100 * lift / logged:.2g}'):g}%" if logged > lift / 10 else f"{lift:.2g}"
        words = f"{winner} beats production by about {by} and deserves the A/B test"
        if doubts := guardrails(winner, "unclear"):
            words += f", which should watch {doubts} for harm that the log cannot rule out"
        if first != winner:
            words += f"; {first} ranks higher but harms {guardrails(first, 'broken')}"
        elif verdicts[top := decision.ranking[0]] == "unclear" and not guardrails(top, "broken"):
            words += f"; {top} may be better still, but the log cannot tell"
        return f"{words}."
    if first is not None:
        harms = guardrails(first, "broken")
        return f"There is no winner: {first} beats production but harms {harms}."
    if set(verdicts.values()) == {"unsupported"}:
        return "This log cannot judge any candidate: production must explore more, or log longer."
    for hope in answers:
        more = decision.more_requests.get(hope.policy)
        if more and hope.lift.value > 0 and not guardrails(hope.policy, "broken"):
            return (
                f"No candidate is clearly better than production yet: {hope.policy} may be, "
                f"and about {more:,} more requests would settle it."
            )
    if set(verdicts.values()) == {"worse"}:
        return "Every candidate is worse than production."
    return "No candidate is clearly better than production."
