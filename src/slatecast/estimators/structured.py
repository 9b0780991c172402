"""`auto` with a candidates table: a structured model, and shrunken corrections by weights."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slatecast.arrays import Floats
from slatecast.data.roles import Level
from slatecast.estimators.forms import Estimator, Reading, normalised
from slatecast.estimators.needs import Setting
from slatecast.estimators.rewards import Reward, logged
from slatecast.estimators.shrinking import SLIGHT, effective, shrink, toward
from slatecast.estimators.terms import ITEMS, ONE, Layout, Term, View, by_slot, derive
from slatecast.estimators.weights import PREFIX, SLATE, SLOT
from slatecast.models.features import Features
from slatecast.models.structured.learner import Structured
from slatecast.policies.policy import Gives

if TYPE_CHECKING:
    from slatecast.models.structured.model import Model, Predictions

#: The model's bias is expected to be these shares of the lift that it finds, and of the spread of
#: its predictions and of its residuals. They were set on other worlds than those in docs/auto.md.
_OF_LIFT, _OF_SIGNAL, _OF_NOISE = 0.1, 0.05, 0.02
#: How much of that bias may lie where slot weights cannot see it.
_BEYOND_SLOTS = 0.5
#: Slot weights are capped at this multiple of √n, so the cap's bias vanishes (Ionides, 2008).
_CAP = 1.0
_CUT = 2.0
#: The correlation between the model's biases in two slots.
_ALIKE = 0.5
#: The part of the bias that is spread evenly over the slots, whichever seem to matter.
_EVEN = 0.1


@dataclass(frozen=True)
class Corrected:
    """The terms for one policy and metric. They are all 0 if the log is too small for a model."""

    on: Setting

    @cached_property
    def learner(self) -> Structured:
        return Structured(Features.of(self.on.inputs), self.on.metric)

    def _predictions(self, view: View) -> "Predictions | None":
        model: Model | None = view.fitted[self.learner]
        return view.once(self.learner, lambda: model.on(view.batch)) if model else None

    def _term(self, name: str, compute: Callable[[View], Floats], **fields: Any) -> Term:
        return Term(f"{name} [{self.learner}]", compute, frozenset({self.learner}), **fields)

    @cached_property
    def residual(self) -> Reward:
        def held_out(view: View) -> Floats:
            model = self._predictions(view)
            return model.held_out() if model else np.zeros((view.batch.size, 1))

        item = self._term("held out", held_out, per_item=True, personal=False)
        slate = self._term("held-out slate", lambda view: view[item].sum(axis=1), personal=False)
        return logged(self.on.metric) - Reward(slate, item)

    def _lift(self, view: View) -> tuple[Floats, Floats]:
        """Over the logger, or over the logged slate if the logger is not known in full."""
        if (model := self._predictions(view)) is None:
            return np.zeros(view.batch.size), np.zeros(1)
        key = self.learner, "expected"
        before = view.once(key, lambda: model.expected(view.logger.distribution))
        after = view.once(key, lambda: model.expected(view.policy.distribution), personal=True)
        return after[0] - before[0], after[1] - before[1]

    @cached_property
    def lift(self) -> Term:
        return self._term("lift", lambda view: self._lift(view)[0])

    @cached_property
    def errors(self) -> Term:
        return self._term("errors", lambda view: self._lift(view)[1], layout=Layout.POOLED)

    @cached_property
    def direct(self) -> Estimator:
        terms = logged(self.on.metric).slate, self.lift
        return Estimator(terms, np.add, None, modelled=True, normalised=True)

    def _by_slot(self, w: Term) -> tuple[Term, ...]:
        """Under capped weights, each slot's correction, mean square and mean. Then the distance."""

        def cut(view: View) -> Floats:
            model = view.fitted[self.learner]
            return np.minimum(view[w], _CAP * model.requests**0.5 if model else 1.0) - 1

        excess = replace(
            self._term(f"{w.name} less 1", cut, per_item=True), needs=w.needs | {self.learner}
        )
        e = self.residual.item
        if self.on.metric.level is not Level.SUM:
            e = derive(f"column {e.name}", lambda e: e[:, None], self.residual.slate, per_item=True)
        correction = derive(f"{excess.name} times {e.name}", np.multiply, excess, e)
        distance = derive(f"distance {excess.name}", lambda x: np.maximum(-x, 0), excess)
        return by_slot(correction), by_slot(excess * excess), by_slot(e * e), excess, distance

    def _fully(self, w: Term) -> Estimator:
        """Doubly robust, with normalised weights."""
        e, direct = self.residual, self.direct
        weighted = normalised(w, e)
        return replace(
            weighted,
            terms=(*direct.terms, e.slate, *weighted.terms),
            value=lambda r, lift, e, *means: r + lift - e + weighted.value(*means),
        )

    @cached_property
    def rungs(self) -> dict[str, Estimator]:
        """What to tally for each kind of weight, the steadiest first."""
        weights = {"slot": SLOT} if self.on.both_give(Gives.MARGINAL) else {}
        weights |= {"prefix": PREFIX} if self.on.metric.level is Level.SUM else {}
        rungs = {
            name: self._fully(w)
            for name, w in (weights | {"slate": SLATE}).items()
            if w is not SLOT
        }
        shared = (*self.direct.terms, self.errors, self.residual.slate, ONE * ONE)
        if "slot" in weights:
            rungs = {"slot": Estimator((*self._by_slot(SLOT), *shared), np.add, SLOT)} | rungs
        return {
            name: replace(
                rung,
                method=f"model, {name} weights",
                modelled=True,
                witness=Estimator((*shared, _distance(rung.weight)), np.add, None),
            )
            for name, rung in rungs.items()
        }

    def conclude(self, allowed: Sequence[str], reading: Reading, model: "Model") -> Estimator:
        rungs = {name: rung for name, rung in self.rungs.items() if rung.method in allowed}
        steadiest, n = next(iter(rungs.values())), reading.requests
        errors = reading.mean(self.errors)
        own = float(np.sqrt(np.mean(errors**2)))
        spread = reading.error(reading.mean(self.residual.slate)) * n**0.5
        # What the model gets wrong is taken to be a share of what it finds, and of what it leaves.
        found = model.signal * spread / np.hypot(model.signal, spread)
        scale = float(np.hypot(_OF_SIGNAL * found, _OF_NOISE * spread))
        w = steadiest.weight
        distance = float(
            reading.mean(_distance(w))[0] / reading.mean(ITEMS if w and w.per_item else ONE)[0]
        )
        lift = float(reading.mean(self.lift)[0]) * spread / np.hypot(model.signal, spread)
        bias = float(
            np.linalg.norm([distance * scale, _OF_LIFT * lift, own * (1 - model.trained) ** 0.5])
        )

        current, taken, doubt, kept = self.direct, {}, 0.0, 1.0
        if rungs.pop("slot", None):
            current, taken["slot"], doubt, cut = self._slot_step(reading, model, bias)
            doubt += (_CUT * cut * scale) ** 2
            bias *= _BEYOND_SLOTS
            if self.on.metric.level is Level.SUM or reading.longest == 1:
                kept = 1 - (taken["slot"] * (1 - cut)) ** 2
        if reading.longest == 1 and taken:
            rungs, bias = {}, 0.0
        left = bias**2
        for name, rung in rungs.items():
            current, shrunk = toward(
                current, rung, reading, bias=np.sqrt(left + doubt), spread=spread
            )
            taken[name], left, doubt = float(shrunk.shares[0]), 0.0, shrunk.doubt
            kept *= 1 - taken[name] ** 2
        # Policies share the model's draws of its error. What it may have missed is each one's own.
        missed = np.random.default_rng(zlib.crc32(reading.policy.encode())).normal(size=len(errors))
        estimator = _doubted(current, errors * kept**0.5, missed * (left + doubt) ** 0.5)
        estimator = replace(estimator, weight=w, method=_method(taken), witness=None)
        # Where weights are heavy the model's doubt stands in for the allowance for unseen ones.
        heavy = effective(steadiest, reading)[0] < n / 10
        return replace(estimator, witness=replace(estimator, weight=ONE)) if heavy else estimator

    def _slot_step(
        self, reading: Reading, model: "Model", bias: float
    ) -> tuple[Estimator, float, float, float]:
        correction, *others = self._by_slot(SLOT)
        steps = reading.mean(correction)
        squares, spreads, excess, _ = (reading.mean(term)[..., 0] for term in others)
        seen = np.array([reading.error(step) for step in steps]) ** 2
        noise = np.maximum(seen, squares * spreads / reading.requests)
        shares = model.shares[np.minimum(np.arange(len(steps)), len(model.shares) - 1)]
        sizes = np.sqrt((1 - _EVEN) * shares + _EVEN / len(steps))
        prior = np.outer(sizes, sizes) * (_ALIKE + (1 - _ALIKE) * np.eye(len(steps)))
        shrunk = shrink(steps[:, 0], noise, prior * bias**2 / prior.sum())
        taken = shrunk.shares
        moved = replace(
            self.direct,
            terms=(*self.direct.terms, correction),
            value=lambda r, lift, steps: r + lift + taken @ steps,
        )
        cut = max(-float(excess / reading.mean(ITEMS)[0]), 0.0)
        share = float(np.clip(taken @ sizes / sizes.sum(), 0, 1))
        return moved, share, shrunk.doubt + float(taken**2 @ (noise - seen)), cut


def _method(taken: dict[str, float]) -> str:
    """The fullest correction that is mostly taken, or else the first."""
    name = [next(iter(taken)), *(name for name, share in taken.items() if share > 0.5)][-1]
    return f"model + {taken[name]:.0%} {name} dr"


def _distance(w: Term | None) -> Term:
    """Its mean is the total variation between the policies, however heavy the weights."""
    assert w is not None
    return derive(f"shortfall of {w.name}", lambda w: np.maximum(1 - w, 0), w)


def _doubted(estimator: Estimator, *errors: Floats) -> Estimator:
    """With errors that no request shows: each replicate of the jackknife takes one draw of them."""
    draws = np.sum(errors, axis=0)
    variance = sum(float(np.mean(each**2)) for each in errors)

    def value(*means: Floats) -> Floats:
        replicates = estimator.value(*means)
        shifts = np.resize(draws, len(replicates) - 1)
        shifts -= shifts.mean()
        return replicates + np.append(0, shifts * np.sqrt(variance / (shifts @ shifts or 1.0)))

    return replace(estimator, value=value)
