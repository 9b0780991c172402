"""The reward model's estimates for `auto`: alone, calibrated, and corrected by weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators.assumptions import BY_PAIRS, BY_PREFIXES, BY_SLOTS, BY_SUMS, Assumption
from slatecast.estimators.forms import Estimator, normalised
from slatecast.estimators.needs import Setting
from slatecast.estimators.rewards import Reward, logged
from slatecast.estimators.terms import Layout, Term, View, by_slot, derive
from slatecast.estimators.weights import PREFIX, SLATE, SLOT
from slatecast.models.features import Features
from slatecast.models.rewards.learner import RegressionLearner
from slatecast.policies.policy import Chances, Gives

if TYPE_CHECKING:
    from slatecast.models.rewards.model import BatchPredictions, SlateModel

REWARD_MODEL = "reward model"
#: The regression looks for effects of pairs of slots, and so need not assume that there are none.
_SEARCHED = {Assumption.PAIRS}
#: Its own error leaves out that it chose its effects and priors on the same rewards.
_CHOSEN = 1.25


@dataclass(frozen=True)
class Corrected:
    """For one policy and metric. The model's terms are 0 if the log is too small for one."""

    on: Setting

    @cached_property
    def learner(self) -> RegressionLearner:
        return RegressionLearner.of(Features.of(self.on.inputs), self.on.metric)

    def options(self, lighter: Sequence[Estimator]) -> list[Estimator]:
        """The model alone comes with each weight, to report the first that the log allows."""
        items, marginals = self.on.has_item_rewards, self.on.both_give(Gives.MARGINAL)
        by_slots = BY_SLOTS - _SEARCHED if items else BY_PAIRS
        drs = [self._by_slots().assuming(REWARD_MODEL, by_slots)] * marginals
        drs += [self._by(PREFIX).assuming("cascade-dr", BY_PREFIXES)] * (items and not marginals)
        drs += [self._by(SLATE).named("dr")]
        assumed = by_slots | {Assumption.SLOPE, Assumption.REWARD_MODEL}
        direct = replace(self._direct, errors=self._errors).assuming(REWARD_MODEL, assumed)
        models = [replace(direct, weight=dr.weight) for dr in drs]
        if Gives.FULL in self.on.logger.gives:
            models.append(self._calibrated(models[0]))
        sums = (o for o in lighter if o.assumptions & BY_SLOTS == BY_SUMS and not o.kept)
        return [*models, *drs, *map(self._like, sums)]

    @cached_property
    def _direct(self) -> Estimator:
        terms = logged(self.on.metric).slate, self._lift
        return Estimator(terms, np.add, None, modelled=True, normalised=True)

    def _calibrated(self, model: Estimator) -> Estimator:
        """The lift, times the slope of a slate's reward on its prediction.

        Only the logger's own draws move `luck`, so the slope is causal. It is near 0 where items
        just take rewards from each other, and is far steadier than any weights that show that.
        """

        def usual(view: View) -> Floats:
            model, logger = self._predictions(view), view.logger.distribution
            return model.expected(logger) if model and logger else np.zeros(view.batch.size)

        def value(r: Floats, lift: Floats, q: Floats, luck: Floats, *products: Floats) -> Floats:
            with_reward, with_prediction = products
            return np.asarray(r + lift * (with_reward - luck * r) / (with_prediction - luck * q))

        r, q = logged(self.on.metric).slate, self._held_out.slate
        luck = q - self._term("held-out usual", usual, personal=False)
        terms = *model.terms, q, luck, luck * r, luck * q
        assumed = model.assumptions - {Assumption.SLOPE, Assumption.ABOVE, Assumption.BELOW}
        return replace(model, terms=terms, value=value, assumptions=assumed)

    def _by(self, w: Term) -> Estimator:
        weighted = normalised(w, self._residual)
        return replace(
            self._direct,
            terms=(*self._direct.terms, self._residual.slate, *weighted.terms),
            value=lambda r, lift, e, *means: r + lift - e + weighted.value(*means),
            weight=w,
        )

    def _like(self, plain: Estimator) -> Estimator:
        """With its weight on the residuals. That may average near 0, so it is not normalised."""
        w, e = plain.weight, self._residual.slate
        assert w is not None
        return replace(
            self._direct,
            terms=(*self._direct.terms, w * e, w, e),
            value=lambda r, lift, we, w, e: r + lift + we - w * e,
            weight=w,
        ).assuming(plain.method, plain.assumptions - _SEARCHED)

    def _by_slots(self) -> Estimator:
        """Weights are capped at √n, so the cap's bias vanishes with the noise (Ionides, 2008)."""

        def less_one(view: View) -> Floats:
            model = view.fitted[self.learner]
            return np.minimum(view[SLOT], math.sqrt(model.requests) if model else 1.0) - 1

        excess = self._term("excess", less_one, per_item=True)
        excess, e = replace(excess, needs=excess.needs | SLOT.needs), self._residual.item
        if not self.on.has_item_rewards:
            e = derive(f"column {e.name}", lambda e: e[:, None], self._residual.slate)
        steps = derive(f"{excess.name} times {e.name}", np.multiply, excess, e)
        return replace(
            self._direct,
            terms=(*self._direct.terms, by_slot(steps)),
            value=lambda r, lift, steps: r + lift + steps.sum(axis=0),
            weight=SLOT,
        )

    @cached_property
    def _residual(self) -> Reward:
        return logged(self.on.metric) - self._held_out

    @cached_property
    def _held_out(self) -> Reward:
        def held_out(view: View) -> Floats:
            model = self._predictions(view)
            return model.shown() if model else np.zeros((view.batch.size, 1))

        item = self._term("held out", held_out, per_item=True, personal=False)
        slate = self._term("held-out slate", lambda view: view[item].sum(axis=1), personal=False)
        return Reward(slate, item)

    @cached_property
    def _lift(self) -> Term:
        return self._term("lift", lambda view: self._gain(view)[0])

    @cached_property
    def _errors(self) -> Term:
        return self._term("errors", lambda v: _CHOSEN * self._gain(v)[1], layout=Layout.POOLED)

    def _gain(self, view: View) -> tuple[Floats, Floats]:
        """Over the logger, or over the logged slate if the logger is not known in full."""
        before = self._expected(view, view.logger, personal=False)
        after = self._expected(view, view.policy, personal=True)
        return after[0] - before[0], after[1] - before[1]

    def _expected(self, view: View, policy: Chances, personal: bool) -> tuple[Floats, Floats]:
        if (model := self._predictions(view)) is None:
            return np.zeros(view.batch.size), np.zeros(1)
        key = self.learner, "expected"
        return view.once(key, lambda: model.expected_and_errors(policy.distribution), personal)

    def _predictions(self, view: View) -> "BatchPredictions | None":
        model: SlateModel | None = view.fitted[self.learner]
        if model is None:
            return None
        return view.once(self.learner, lambda: self.learner.on(model, view.batch))

    def _term(self, name: str, compute: Callable[[View], Floats], **fields: Any) -> Term:
        return Term(f"{name} [{self.learner}]", compute, frozenset({self.learner}), **fields)
