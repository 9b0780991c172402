"""`auto` with a candidates table: a structured model, and shrunken corrections by weights."""

import math
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.roles import Level
from slatecast.estimators.forms import Estimator, Reading, count, normalised
from slatecast.estimators.needs import Setting
from slatecast.estimators.rewards import Reward, logged
from slatecast.estimators.shrinkage import effective, shrink, toward, with_errors
from slatecast.estimators.terms import ITEMS, ONE, Layout, Term, View, by_slot, derive
from slatecast.estimators.weights import PREFIX, SLATE, SLOT
from slatecast.models.features import Features
from slatecast.models.rewards.learner import RegressionLearner
from slatecast.models.rewards.summary import ModelSummary
from slatecast.policies.policy import Chances, Gives

if TYPE_CHECKING:
    from slatecast.models.rewards.model import BatchPredictions, SlateModel

#: The model's bias is expected to be these shares of the lift that it finds, and of the spread of
#: its predictions and of its residuals.
_OF_LIFT, _OF_SIGNAL, _OF_NOISE = 0.12, 0.17, 0.015
#: A model of one item's reward has less to get wrong than a model of a slate's.
_FOR_ITEMS = 0.4
#: As much again may lie where slot weights cannot see it. For item rewards that is only what
#: items take from each other, which is expected to be this share of the lift.
_BETWEEN_ITEMS = 0.05
#: The correlation between the biases in two slots, and the share of the bias that is spread
#: evenly over the slots, whichever seem to matter.
_ALIKE, _EVEN = 0.5, 0.1
#: Weights are mild, or heavy, when more or less than this share of the requests is effective.
_MILD, _HEAVY = 0.25, 0.1


@dataclass(frozen=True)
class Corrected:
    """For one policy and metric. The model's terms are 0 if the log is too small for one."""

    on: Setting

    @cached_property
    def learner(self) -> RegressionLearner:
        return RegressionLearner.of(Features.of(self.on.inputs), self.on.metric)

    @cached_property
    def rungs(self) -> dict[str, Estimator]:
        """The model under each full correction, from the steadiest weights to the slate's."""
        rungs = [self._slot_rung] if self.on.both_give(Gives.MARGINAL) else []
        rungs += [self._rung(PREFIX, "prefix dr")] if self.on.metric.level is Level.SUM else []
        return {rung.method: rung for rung in (*rungs, self._rung(SLATE, "slate dr"))}

    @property
    def options(self) -> list[Estimator]:
        """The rungs, with all else that `conclude` reads."""
        shared = self._errors, self._luck, self._residual.slate, ONE * ONE
        return [
            replace(rung, terms=(*rung.terms, *shared, _shortfall(rung)))
            for rung in self.rungs.values()
        ]

    def conclude(
        self, allowed: Collection[str], reading: Reading, model: ModelSummary
    ) -> Estimator:
        """`allowed` names the rungs that the log has weights for."""
        rungs = [rung for name, rung in self.rungs.items() if name in allowed]
        rungs = rungs[:1] if reading.longest == 1 else rungs
        errors, n = reading.mean(self._errors), reading.requests
        spread = reading.error(reading.mean(self._residual.slate)) * math.sqrt(n)
        shortfall = _shortfall(rungs[0])
        distance = float(reading.mean(shortfall)[0] / reading.mean(count(shortfall))[0])
        by_slots_alone = self.on.metric.level is Level.SUM or reading.longest == 1
        bias = self._expected_bias(reading, model, distance, spread)
        bias *= _FOR_ITEMS if by_slots_alone else 1.0
        # `doubt` is the variance of the bias that is left, and `kept` the share of the model's
        # own error that no correction has replaced with its noise.
        current, taken, doubt, kept = self._direct, {}, bias**2, 1.0
        for rung in rungs:
            if rung.weight is SLOT:
                current, share, doubt = self._slot_step(reading, model, bias)
                beyond = _BETWEEN_ITEMS * reading.mean(self._lift)[0] if by_slots_alone else bias
                doubt += beyond**2 if reading.longest > 1 else 0.0
            else:
                current, share, doubt = toward(current, rung, reading, math.sqrt(doubt), spread)
            taken[rung.method] = share
            kept *= 1 - share**2 if rung.weight is not SLOT or by_slots_alone else 1.0

        # Near the logger, luck in the logged slates cancels from the lift. Far away it is noise.
        steadied, far = current, min(2 * distance, 1.0)
        current = replace(
            steadied,
            terms=(self._luck, *steadied.terms),
            value=lambda luck, *means: steadied.value(*means) - far * luck,
        )
        # Policies share the model's draws of its error. What it missed is each one's own.
        missed = np.random.default_rng(zlib.crc32(reading.policy.encode())).normal(size=len(errors))
        estimator = with_errors(current, errors * math.sqrt(kept), missed * math.sqrt(doubt))
        name = [rungs[0].method, *(name for name, share in taken.items() if share > 0.5)][-1]
        method = f"model + {taken[name]:.0%} {name}"
        estimator = replace(estimator, weight=rungs[0].weight, method=method)

        shares = [effective(rung, reading)[0] / n for rung in rungs]
        mild = [rung for rung, share in zip(rungs, shares, strict=True) if share > _MILD]
        if mild and (by_slots_alone or mild[-1].weight is SLATE):
            return replace(estimator, unbiased_reference=mild[-1])
        if shares[0] < _HEAVY:  # the doubt stands in for the allowance for unseen weights
            return replace(estimator, unbiased_reference=replace(estimator, weight=ONE))
        return estimator

    def _expected_bias(
        self, reading: Reading, model: ModelSummary, distance: float, spread: float
    ) -> float:
        """It grows with the distance from the logger, and with what is left unexplained."""
        unexplained = spread / math.hypot(model.signal, spread)
        return math.hypot(
            _OF_LIFT * unexplained * reading.mean(self._lift)[0],
            _OF_SIGNAL * unexplained**2 * distance * model.signal,
            _OF_NOISE * distance * spread,
            # Requests outside the training sample can correct the model's own error too.
            math.sqrt(np.mean(reading.mean(self._errors) ** 2) * (1 - model.trained)),
        )

    def _slot_step(
        self, reading: Reading, model: ModelSummary, bias: float
    ) -> tuple[Estimator, float, float]:
        """As `toward`, with a share for each slot: more where the model finds more."""
        rung = self._slot_rung
        steps, squares, spreads, excess = map(reading.mean, rung.terms[2:])
        seen = np.array([reading.error(step) for step in steps]) ** 2
        noise = np.maximum(seen, squares[:, 0] * spreads[:, 0] / reading.requests)
        shares = model.shares[np.minimum(np.arange(len(steps)), len(model.shares) - 1)]
        sizes = np.sqrt((1 - _EVEN) * shares + _EVEN / len(steps))
        prior = np.outer(sizes, sizes) * (_ALIKE + (1 - _ALIKE) * np.eye(len(steps)))
        taken, doubt = shrink(steps[:, 0], noise, prior * bias**2 / prior.sum())
        moved = replace(rung, value=lambda r, lift, steps, *_: r + lift + taken @ steps)
        # The share of the policy that is past the cap, or unseen, rests on the model alone.
        cut = max(-float(excess[0] / reading.mean(ITEMS)[0]), 0.0)
        doubt += float(taken**2 @ (noise - seen)) + (2 * cut * bias) ** 2
        return moved, (1 - cut) * float(np.clip(taken @ sizes / sizes.sum(), 0, 1)), doubt

    @cached_property
    def _direct(self) -> Estimator:
        terms = logged(self.on.metric).slate, self._lift
        return Estimator(terms, np.add, None, modelled=True, normalised=True)

    def _rung(self, w: Term, method: str) -> Estimator:
        direct, weighted = self._direct, normalised(w, self._residual)
        return replace(
            direct,
            terms=(*direct.terms, self._residual.slate, *weighted.terms),
            value=lambda r, lift, e, *means: r + lift - e + weighted.value(*means),
            weight=w,
            method=method,
        )

    @cached_property
    def _slot_rung(self) -> Estimator:
        """Weights are capped at √n, so the cap's bias vanishes with the noise (Ionides, 2008)."""

        def less_one(view: View) -> Floats:
            model = view.fitted[self.learner]
            return np.minimum(view[SLOT], math.sqrt(model.requests) if model else 1.0) - 1

        excess = self._term("excess", less_one, per_item=True)
        excess, e = replace(excess, needs=excess.needs | SLOT.needs), self._residual.item
        if self.on.metric.level is not Level.SUM:
            e = derive(f"column {e.name}", lambda e: e[:, None], self._residual.slate)
        steps = derive(f"{excess.name} times {e.name}", np.multiply, excess, e)
        return replace(
            self._direct,
            terms=(*self._direct.terms, *map(by_slot, (steps, excess * excess, e * e)), excess),
            value=lambda r, lift, steps, *_: r + lift + steps.sum(axis=0),
            weight=SLOT,
            method="slot dr",
        )

    @cached_property
    def _residual(self) -> Reward:
        return logged(self.on.metric) - self._held_out

    @cached_property
    def _luck(self) -> Term:
        """How much better the logged slate seems than the logger's usual one. Its mean is 0."""
        return self._held_out.slate - self._term(
            "usual", lambda v: self._usual(v)[0], personal=False
        )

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
        return self._term("errors", lambda view: self._gain(view)[1], layout=Layout.POOLED)

    def _gain(self, view: View) -> tuple[Floats, Floats]:
        before, after = self._usual(view), self._expected(view, view.policy, personal=True)
        return after[0] - before[0], after[1] - before[1]

    def _usual(self, view: View) -> tuple[Floats, Floats]:
        """Under the logger, or for the logged slate if the logger is not known in full."""
        return self._expected(view, view.logger, personal=False)

    def _expected(self, view: View, policy: Chances, personal: bool) -> tuple[Floats, Floats]:
        if (model := self._predictions(view)) is None:
            return np.zeros(view.batch.size), np.zeros(1)
        key = self.learner, "expected"
        return view.once(key, lambda: model.expected_and_errors(policy.distribution), personal)

    def _predictions(self, view: View) -> "BatchPredictions | None":
        model: SlateModel | None = view.fitted[self.learner]
        return model and view.once(self.learner, lambda: self.learner.on(model, view.batch))

    def _term(self, name: str, compute: Callable[[View], Floats], **fields: Any) -> Term:
        return Term(f"{name} [{self.learner}]", compute, frozenset({self.learner}), **fields)


def _shortfall(rung: Estimator) -> Term:
    """Its mean is the total variation between the policies, however heavy the weights."""
    assert rung.weight is not None
    return derive(f"shortfall of {rung.weight.name}", lambda w: np.maximum(1 - w, 0), rung.weight)
