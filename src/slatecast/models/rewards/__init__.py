"""Reward models, by what users give as `model=` or `predictions=`."""

from dataclasses import replace

from slatecast.data.fields import Kind
from slatecast.data.inputs import Inputs
from slatecast.data.roles import Metric
from slatecast.errors import InputError
from slatecast.models.features import Features
from slatecast.models.learner import Learner, RewardModel
from slatecast.models.rewards.crossfit import CrossFit
from slatecast.models.rewards.given import Given
from slatecast.models.rewards.regressors import MLP, Regressor


def reward_learner(
    inputs: Inputs, metric: Metric, model: object, predictions: object
) -> Learner[RewardModel]:
    if inputs.candidates is None:
        raise InputError(
            "A reward model needs every item that a policy could show, and a log holds only "
            "those that were shown.\nList them with --candidates FILE (one `item` column will do "
            "for `uniform`), or use an estimator without a model, such as snips."
        )
    if predictions is None:
        shared = inputs.candidates.request is None and not inputs.unshare
        regressor, features = Regressor.of(model), Features.of(inputs)
        if regressor.name == MLP and not inputs.feature_patterns:
            # As published. Given policies' scores, it extrapolates wildly to a candidate's slates.
            features = replace(features, item=features.item[:1])
        return CrossFit(features, metric, regressor, shared)
    if model is not None:
        raise InputError("model= and predictions= each give the reward model. Keep one.")
    if not isinstance(predictions, str):
        raise InputError("predictions= takes a name. Add them to the candidates table as a column.")
    return Given(inputs.offered(predictions, Kind.SCORE, "predictions="))
