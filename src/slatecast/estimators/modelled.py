"""The estimators that use a reward model."""

from dataclasses import replace

from slatecast.data.roles import Level
from slatecast.estimators import rewards
from slatecast.estimators.forms import (
    Choice,
    Estimator,
    corrected,
    mean,
    weighted,
)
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
from slatecast.models.rewards import reward_learner
from slatecast.policies.policy import Gives


@estimator
def dm(on: Setting, model: object = None, predictions: object = None) -> Choice:
    """The model alone. A doubly robust estimate keeps its interval honest about the model."""
    expected, residual = _model(on, model, predictions)
    direct = replace(mean(expected), modelled=True)

    def checked(w: Term) -> Estimator:
        return replace(direct, weight=w, witness=corrected(expected, weighted(w, residual)))

    whole = checked(SLATE)
    if (steady := _steady_weight(on)) is None:
        return Choice((whole, direct))
    # The first that the log has weights for.
    return Choice((replace(checked(steady), sounder=whole.witness), checked(steady), whole, direct))


@estimator
def dr(on: Setting, model: object = None, predictions: object = None) -> Estimator:
    return _doubly_robust(SLATE, on, model, predictions)


@estimator
def pi_dr(on: Setting, model: object = None, predictions: object = None) -> Estimator:
    return _doubly_robust(pseudo_inverse(on), on, model, predictions)


@estimator
def cascade_dr(on: Setting, model: object = None, predictions: object = None) -> Estimator:
    """Kiyohara et al. (2022). With a model of each item's reward, its sum telescopes to this."""
    return _doubly_robust(PREFIX, on, model, predictions)


def _model(on: Setting, model: object, predictions: object) -> tuple[Term, Reward]:
    """The model's mean under the policy, and its residuals."""
    predicted, expected = rewards.modelled(reward_learner(on.inputs, on.metric, model, predictions))
    return expected, logged(on.metric) - predicted


def _doubly_robust(w: Term, on: Setting, model: object, predictions: object) -> Estimator:
    expected, residual = _model(on, model, predictions)
    return corrected(expected, weighted(w, residual))


def _steady_weight(on: Setting) -> Term | None:
    if on.metric.level is Level.SUM:
        return SLOT if on.both_give(Gives.MARGINAL) else PREFIX
    return pseudo_inverse(on) if has_cheap_pseudo_inverse(on) else None
