"""What to tell the user about an answer, and whether the log supports it at all."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from slatecast.estimators.weights import PREFIX, SLOT
from slatecast.inference.estimates import Answer
from slatecast.inference.health import COLLAPSED, TAIL
from slatecast.inference.jackknife import Jackknife

#: The share of a policy that may go unseen, or its weights be off by, before it matters.
_MATERIAL = 0.05
#: The share of a policy's items that a model may not stand in for.
_MOST = 0.5
_LOW_ESS = 100
#: The share of all weight that the tail may hold before it matters.
_HEAVY_TAIL = 0.5
_FEW_USERS = 20


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    #: Whether the log cannot answer for this policy.
    fatal: bool = False


def diagnose_log(jackknife: Jackknife) -> Iterator[Finding]:
    if jackknife.clusters < min(_FEW_USERS, jackknife.requests / 2):
        yield Finding(
            "few-users",
            f"The requests come from the worth of about {jackknife.clusters:.0f} users, so the "
            "intervals are rough. Log more users, and check that no robot or shared id dominates.",
        )


def diagnose(answer: Answer, tail: float | None, requests: int) -> Iterator[Finding]:
    health, value, modelled = answer.health, answer.value.value, answer.estimator.modelled
    if answer.beyond and answer.beyond > 1e-6:
        yield Finding(
            "no-overlap",
            f"The logger can never show {answer.beyond:.2%} of what this policy would. "
            "Add exploration in production, or restrict the policy to what is shown.",
            fatal=answer.beyond >= _MATERIAL,
        )
    if health is None:
        yield Finding(
            "unchecked-model",
            "This log gives no weights to check the model against. Log conditional propensities.",
        )
        return
    if answer.assumes:
        yield Finding(
            "unchecked-slates",
            f"Slate weights are too heavy to check this, so the interval assumes {_assumed(answer)}"
            ". Where items affect each other, collect more data, or explore more in production.",
        )
    if answer.refuted:
        yield Finding(
            "items-interact",
            "Fuller weights contradict what the estimate assumes of a slate, so items seem to "
            "affect each other. Go by the interval, which covers both; more data would narrow it.",
        )
    if health.ess < min(_LOW_ESS, requests / 2):
        whose = "worst slot's " * (health.ess < health.pooled_ess)
        # The worst of many alike slots falls short by luck, and the interval allows for that.
        unlucky = health.pooled_ess >= COLLAPSED and not health.lopsided
        yield Finding(
            "low-ess",
            f"The {whose}weights leave the worth of {health.ess:,.1f} of {requests:,} requests. "
            "Collect more data, or explore more in production.",
            fatal=health.ess < COLLAPSED and not (modelled or unlucky),
        )
    elif tail is not None and tail > _HEAVY_TAIL:
        yield Finding(
            "heavy-tail",
            f"The heaviest {TAIL:.0%} of requests hold {tail:.0%} of the weight. Check their "
            "propensities, and see whether the ranking holds across caps with --estimator ncis.",
        )
    if abs(health.excess) > _MATERIAL / 5:
        low = health.excess < 0
        cause = (
            "The log lacks slates that this policy would show, or the probabilities are wrong. "
            "Check them, and explore more in production."
            if low
            else "The probabilities are wrong: check their logging, --logger and --propensities."
        )
        # A model can stand in for weights too heavy to have been seen, not for sound ones.
        heavy = low and modelled and health.pooled_ess < requests / 10 and health.absent < _MOST
        yield Finding(
            "mean-weight",
            f"The mean weight is {health.mean_weight:.3g}, and should be near 1. {cause}",
            fatal=abs(health.excess) >= _MATERIAL and not heavy,
        )
    if not math.isfinite(value):
        yield Finding(
            "no-value",
            "The weights are all zero, or overflow. Try an estimator with weights for each slot.",
            fatal=True,
        )
    elif not answer.scale.holds(value):
        yield Finding(
            "outside-reward-range",
            f"The estimate, {value:.4g}, is outside the possible {answer.scale.low:.4g} to "
            f"{answer.scale.high:.4g}. Prefer a normalised estimator, such as snips.",
        )


def collapsed(answer: Answer, requests: int) -> bool:
    """Whether the weights in a segment or a slot cannot judge its policy."""
    few = answer.health is not None and answer.health.ess < min(COLLAPSED, requests / 2)
    return few or any(finding.fatal for finding in diagnose(answer, None, requests))


def _assumed(answer: Answer) -> str:
    weight = (answer.estimator.unbiased_reference or answer.estimator).weight
    if weight is SLOT:
        return "that an item's reward depends on its own slot alone"
    if weight is PREFIX:
        return "that no item's reward depends on the slots below it"
    return "that a slate's mean reward, or a model's error in it, is a sum over its slots"
