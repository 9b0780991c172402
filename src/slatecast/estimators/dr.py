"""The estimators that use a reward model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from slatecast.data.roles import Level
from slatecast.errors import InputError
from slatecast.estimators import rewards
from slatecast.estimators.assumptions import BY_PAIRS, CASCADE
from slatecast.estimators.forms import Choice, Estimator, doubly_robust, mean
from slatecast.estimators.needs import Setting
from slatecast.estimators.registry import estimator
from slatecast.estimators.rewards import Reward, logged
from slatecast.estimators.terms import Term
from slatecast.estimators.weights import (
    PREFIX,
    SLATE,
    SLOT,
    has_cheap_pseudo_inverse,
    pseudo_inverse,
)
from slatecast.models.rewards.learner import reward_learner
from slatecast.policies.policy import Gives


@estimator("assumes that its model of the reward is right, even for slates that were not shown.")
def dm(on: Setting, model: object = None, predictions: object = None) -> Choice:
    """The model alone. A doubly robust estimate keeps its interval honest about the model."""
    expected, residual = model_terms(on, model, predictions)
    direct = replace(mean(expected), modelled=True)

    checks = references(on, partial(doubly_robust, expected=expected, residual=residual))
    # The first that the log has weights for.
    kept = [checks, checks[:1], checks[1:]] if len(checks) > 1 else [checks]
    return Choice((*(replace(direct, weight=c[0].weight, references=c) for c in kept), direct))


@estimator(
    "corrects a model of the reward with weights of whole slates, so the model may be wrong."
)
def dr(on: Setting, model: object = None, predictions: object = None) -> Estimator:
    return doubly_robust(SLATE, *model_terms(on, model, predictions))


@estimator("assumes that the errors of its reward model are a sum of one part for each slot.")
def pi_dr(on: Setting, model: object = None, predictions: object = None) -> Estimator:
    return doubly_robust(pseudo_inverse(on), *model_terms(on, model, predictions))


@estimator(CASCADE)
def cascade_dr(on: Setting, model: object = None, predictions: object = None) -> Estimator:
    """Kiyohara et al. (2022). With a model of each item's reward, its sum telescopes to this."""
    return doubly_robust(PREFIX, *model_terms(on, model, predictions))


def model_terms(on: Setting, model: object, predictions: object) -> tuple[Term, Reward]:
    """The model's mean under the policy, and its residuals."""
    if on.inputs.candidates is None and Gives.FULL not in on.policy.gives:
        raise InputError(
            "A reward model needs every item that a policy could show, and a log holds only "
            "those that were shown.\nList them with --candidates FILE (one `item` column will do "
            "for `uniform`), or use an estimator without a model, such as snips."
        )
    predicted, expected = rewards.modelled(reward_learner(on.inputs, on.metric, model, predictions))
    return expected, logged(on.metric) - predicted


def references(on: Setting, form: Callable[[Term], Estimator]) -> tuple[Estimator, ...]:
    """By weights that owe nothing to a model, so show its bias: lighter ones, and the slate's."""
    if on.metric.level is Level.SUM:
        lighter = SLOT if on.both_give(Gives.MARGINAL) else PREFIX
    elif has_cheap_pseudo_inverse(on):
        lighter = pseudo_inverse(on)
    else:
        return (form(SLATE),)
    return replace(form(lighter), assumptions=BY_PAIRS), form(SLATE)
