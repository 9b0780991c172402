"""Rewards, and what a reward model leaves of them."""

from dataclasses import dataclass

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.roles import Level, Metric
from slatecast.estimators.needs import Need
from slatecast.estimators.terms import Term, View
from slatecast.models.learner import Predictions
from slatecast.models.rewards.learner import GivenPredictions, RewardLearner


@dataclass(frozen=True)
class Reward:
    slate: Term
    item: Term

    def like(self, weight: Term) -> Term:
        """At the level at which `weight` applies."""
        return self.item if weight.per_item else self.slate

    def __sub__(self, other: "Reward") -> "Reward":
        return Reward(self.slate - other.slate, self.item - other.item)


def logged(metric: Metric) -> Reward:
    slate = Term(f"reward[{metric.name}]", lambda view: view.batch.reward(metric), personal=False)

    def item(view: View) -> Floats:
        return (
            view.batch.numbers(metric.field) if metric.level is Level.SUM else view[slate][:, None]
        )

    needs = frozenset({Need.ITEM_REWARD})
    return Reward(slate, Term(f"item {slate.name}", item, needs, per_item=True, personal=False))


def modelled(learner: RewardLearner | GivenPredictions) -> tuple[Reward, Term]:
    """A model's predictions for the logged slates, and their mean under the policy."""

    def predictions(view: View) -> Predictions:
        return view.once(learner, lambda: learner.on(view.fitted[learner], view.batch))

    def expected(view: View) -> Floats:
        assert view.policy.distribution is not None
        return predictions(view).expected(view.policy.distribution)

    name, needs = f"prediction[{learner}]", frozenset({learner})
    item = Term(
        f"item {name}",
        lambda view: predictions(view).shown(),
        needs,
        per_item=True,
        personal=False,
    )
    slate = Term(name, lambda view: np.asarray(view[item].sum(axis=1)), needs, personal=False)
    return Reward(slate, item), Term(f"expected {name}", expected, needs | {Need.FULL})
