"""What to tell the user about an answer, and whether the log supports it at all."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from slatecast.data.roles import Level
from slatecast.estimators.weights import PREFIX, SLATE, SLOT
from slatecast.inference.estimates import Answer
from slatecast.inference.health import COLLAPSED, TAIL
from slatecast.inference.jackknife import Jackknife
from slatecast.policies.policy import Gives

#: The share of a policy that may go unseen, or its weights be off by, before it matters.
_MATERIAL = 0.05
#: The share of a policy's items that a model may not stand in for.
_MOST = 0.5
_LOW_ESS = 100
#: The share of all weight that the tail may hold before it matters.
_HEAVY_TAIL = 0.5
_FEW_USERS = 20
#: So many requests for each shared draw widen an interval by a quarter.
_MUCH_REUSE = 0.56
#: So many errors from the estimate take in every plausible curve of attention.
_EVERY_CURVE = 3.0
ONE_ORDER = (
    "Production shows each query's items in one order, so the log cannot separate position "
    "bias from relevance. To settle it, give the curve with --position-bias, "
    "add the log of another release or A/B arm, or swap neighbours in some requests."
)
_FOR_WRONG_PROBABILITIES = (
    "Check how they were logged, and that --logger and --propensities describe them."
)


@dataclass(frozen=True)
class Finding:
    code: str
    #: What was found, and what to do.
    message: str
    #: Whether the log cannot answer for this policy.
    fatal: bool = False


def diagnose_log(jackknife: Jackknife) -> Iterator[Finding]:
    if jackknife.clusters < min(_FEW_USERS, jackknife.requests / 2):
        yield Finding(
            "few-users",
            f"The requests come from effectively {jackknife.clusters:.0f} users, so the "
            "intervals are rough. Log more users, and check that no robot or shared id dominates.",
        )


def diagnose(answer: Answer, tail: float | None, requests: int) -> Iterator[Finding]:
    health, value, modelled = answer.health, answer.value.value, answer.estimator.modelled
    if answer.beyond and answer.beyond > 1e-6:
        yield Finding(
            "no-overlap",
            f"Production can never show {answer.beyond:.2%} of what this policy would. "
            + _for_unshown(answer),
            fatal=answer.beyond >= _MATERIAL,
        )
    if (below := answer.denominator) and below.value.value <= 0:
        yield Finding(
            "no-value",
            f"This policy's estimate of {below.question.setting.metric.name} is not positive, so "
            "nothing can be divided by it. Collect more data, or leave out --per.",
            fatal=True,
        )
        return
    yield from _of_draws(answer)
    yield from _of_exposure(answer)
    if answer.estimator.reach and modelled:
        return
    if health is None:
        yield Finding(
            "unchecked-model",
            "This log gives no weights to check the model against. Log conditional propensities.",
        )
        return
    if answer.assumes:
        yield Finding(
            "unchecked-slates",
            f"The interval largely assumes {_assumed(answer)}, as whole-slate weights vary too "
            "much to check that. If items affect each other, collect more data, or explore more in "
            "production.",
        )
    if answer.is_unchecked:
        yield Finding(
            "unchecked-slates",
            "Marginal propensities cannot show whether items take rewards from each other, so the "
            "interval allows for that. Log conditional propensities, or give --candidates. If you "
            "know that items act alone, use --estimator slot-ips.",
        )
    if answer.refuted:
        yield Finding(
            "items-interact",
            "Items seem to affect each other: the estimates that ignore this differ from "
            "those that do not. The interval allows for that; more data would narrow it.",
        )
    if health.ess < min(_LOW_ESS, requests / 2):
        where = " in the worst slot" * (health.ess < health.pooled_ess)
        # The worst of many alike slots falls short by luck, and the interval allows for that.
        unlucky = health.pooled_ess >= COLLAPSED and not health.lopsided
        yield Finding(
            "low-ess",
            f"The effective sample size{where} is only {health.ess:,.1f} of {requests:,} requests. "
            + (_for_unshown(answer) if _is_unshown(answer) else _for_heavy_weights(answer)),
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
            "Production seldom or never shows part of this policy, or the probabilities are wrong. "
            + _for_unshown(answer)
            if low
            else f"The probabilities are wrong. {_FOR_WRONG_PROBABILITIES}"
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
            f"The weights are all zero, or overflow. {_for_unshown(answer)}",
            fatal=True,
        )
    elif not answer.scale.holds(value):
        yield Finding(
            "outside-reward-range",
            f"The estimate, {value:.4g}, is outside the possible {answer.scale.low:.4g} to "
            f"{answer.scale.high:.4g}. Prefer a normalised estimator, such as snips.",
        )


def _of_draws(answer: Answer) -> Iterator[Finding]:
    if answer.reuse > _MUCH_REUSE:
        yield Finding(
            "few-draws",
            f"Many requests share the same draws, so the interval is up to "
            f"{math.sqrt(1 + answer.reuse):.1f} times as wide. Replay more draws for each query, "
            "or draw anew for each request.",
        )
    if _is_drawn(answer) and answer.health and answer.health.missing > _MATERIAL / 5:
        yield Finding(
            "few-draws",
            f"The logger's draws lack about {answer.health.missing:.0%} of this policy, and the "
            "interval allows for that. More draws will help, unless a rule of production's forbids "
            "that part.",
        )


def _is_drawn(answer: Answer) -> bool:
    return Gives.DRAWN in answer.question.setting.logger.gives


def _of_exposure(answer: Answer) -> Iterator[Finding]:
    if (never := answer.never_shown or 0.0) >= 2 * _MATERIAL:
        yield Finding(
            "never-shown",
            f"{never:.0%} of this policy's exposure goes to items that production never showed for "
            "that query. Their clicks are predicted from features and scores, and the interval "
            "allows for that. To measure them, let production explore in its last slot.",
            fatal=never >= _MOST,
        )
    if answer.one_order:
        low, high = answer.lift.interval(_EVERY_CURVE)
        yield Finding(
            "one-order",
            ONE_ORDER,
            fatal=low < 0 < high
            and answer.lift.accounts[-1].error > 1e-9 * abs(answer.value.value),
        )


def obstacle(answer: Answer, requests: int) -> str | None:
    """Why the log cannot judge the policy, and what to do. None if it can."""
    fatal = [finding for finding in diagnose(answer, None, requests) if finding.fatal]
    if not fatal:
        return None
    said = fatal[0].message[0].lower() + fatal[0].message[1:]
    if fatal[0].code in ("never-shown", "one-order"):
        return said
    if answer.health and answer.health.excess >= _MATERIAL:
        wrong = "the weights average well above 1, so the probabilities are wrong"
        return f"{wrong}. {_FOR_WRONG_PROBABILITIES}"
    if _is_unshown(answer):
        return f"production seldom or never shows the same slates. {_for_unshown(answer)}"
    if fatal[0].code == "low-ess":
        return f"a few requests carry all the weight. {_for_heavy_weights(answer)}"
    return said


def collapsed(answer: Answer, requests: int) -> bool:
    """Whether the weights in a segment or a slot cannot judge its policy."""
    few = answer.health is not None and answer.health.ess < min(COLLAPSED, requests / 2)
    return few or any(finding.fatal for finding in diagnose(answer, None, requests))


def _is_unshown(answer: Answer) -> bool:
    """Whether production lacks part of the policy, so that logging longer is no remedy."""
    lacks = -answer.health.excess if answer.health else 0.0
    return max(answer.beyond or 0.0, lacks) >= _MATERIAL


def _for_unshown(answer: Answer) -> str:
    setting = answer.question.setting
    explore = "Let production explore more, for example by shuffling its top few items"
    if _is_drawn(answer):
        return f"Replay more draws. If they still lack it: {explore.lower()}."
    if setting.metric.level is not Level.SUM or answer.estimator.reach:
        return f"{explore}."
    needs = "" if setting.inputs.candidates else " and --candidates FILE"
    return f"{explore}, or evaluate by a click model with --logger unknown{needs}."


def _for_heavy_weights(answer: Answer) -> str:
    lighter = answer.estimator.weight is SLATE and answer.question.spec != "auto"
    remedy = "Collect more data, or let production explore more."
    return remedy + " On slates of several items, --estimator 'auto' needs less." * lighter


def _assumed(answer: Answer) -> str:
    weight = next(iter(answer.estimator.references), answer.estimator).weight
    if weight is SLOT:
        return "that an item's reward depends on its own slot alone"
    if weight is PREFIX:
        return "that no item's reward depends on the slots below it"
    return "that a slate's mean reward, or a model's error in it, is a sum over its slots"
