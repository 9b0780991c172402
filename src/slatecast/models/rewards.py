"""Reward models, by what users give as `model=` or `predictions=`."""

from slatecast.data.inputs import Inputs
from slatecast.data.roles import Metric
from slatecast.models.learner import Learner, RewardModel


def reward_learner(
    inputs: Inputs, metric: Metric, model: object, predictions: object
) -> Learner[RewardModel]:
    raise NotImplementedError
