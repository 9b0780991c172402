"""The estimators for rankings that rest on how users read them (docs/methods.md)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators.assumptions import Assumption
from slatecast.estimators.exposure import Exposure
from slatecast.estimators.forms import Choice, Estimator, Exhibit, Reach, Rule
from slatecast.estimators.needs import Need, Setting
from slatecast.estimators.registry import estimator
from slatecast.estimators.rewards import logged
from slatecast.estimators.terms import Layout, Term, View, derive
from slatecast.estimators.weights import SLOT
from slatecast.policies.policy import Gives
from slatecast.specs import count

if TYPE_CHECKING:
    from slatecast.models.clicks.model import ClickModel, Valued

CLICK_MODEL = "click model"
_POSITION = "that a slot's attention does not depend on the items in the slate"


@estimator(f"weights each item by the attention that it gets, and assumes {_POSITION}.")
def pbm(on: Setting) -> Choice:
    """Li et al. (2018)."""
    return _by_position(on, math.inf)


@estimator(f"weights each item by its attention in nearby slots, and assumes {_POSITION}.")
def interpol(on: Setting, window: object = 1) -> Choice:
    """Buchholz et al. (2022), with each slot's chance weighted by its attention."""
    return _by_position(on, count(window, "window", least=0))


@estimator(
    "corrects a model of how users read the list with weights for each item's attention. It "
    "assumes that the model has the right curve of attention."
)
def click_dr(on: Setting) -> Choice:
    """Oosterhuis (2023)."""
    _, corrected = ByClicks(_exposure(on)).options
    return Choice((corrected.named("click-dr"),), Rule.COMBINED)


def by_clicks(on: Setting) -> Choice:
    return Choice(ByClicks(_exposure(on)).options, Rule.COMBINED)


def _exposure(on: Setting) -> Exposure:
    if Gives.FULL not in on.policy.gives:  # lists bring their own items
        on.inputs.need_candidates("Evaluating a ranking from clicks alone")
    return Exposure(on)


def _by_position(on: Setting, window: float) -> Choice:
    exposure = _exposure(on)
    w = exposure.weight(window)
    plain = Estimator(
        (w * logged(on.metric).item,), lambda wr: wr, exposure.overall(w), reach=Reach()
    )
    if exposure.known:
        return Choice((plain,))
    # A fitted curve has errors, and users may not keep to one. The click model allows for both.
    model, _ = both = ByClicks(exposure).options
    return Choice((replace(plain, references=both, reach=model.reach, exhibit=model.exhibit),))


@dataclass(frozen=True)
class ByClicks:
    """The click model's lift for one policy and metric, and a correction by its residuals."""

    exposure: Exposure

    @cached_property
    def options(self) -> tuple[Estimator, Estimator]:
        """The model alone, and with the whole correction."""
        never = self._term("never shown", self._never_shown)
        moved = self._term("moved", self._moved, personal=False)
        curve = self._term("curve", self._curve, personal=False, layout=Layout.POOLED)
        corrected = Estimator(
            (logged(self.exposure.on.metric).slate, self._lift, self._correction),
            lambda r, lift, step: r + lift + step,
            self.exposure.overall(self._weight),
            CLICK_MODEL,
            modelled=True,
            normalised=True,
            exhibit=Exhibit("attention", (curve,), _curve_rows),
            reach=Reach(never, None if self.exposure.known else moved),
            assumptions=frozenset({Assumption.COMPETITION}),
            errors=self._errors,
        )
        assumed = corrected.assumptions | {Assumption.CLICK_MODEL}
        return replace(corrected, value=lambda r, lift, _: r + lift, assumptions=assumed), corrected

    @cached_property
    def _weight(self) -> Term:
        """Propensities that give only the shown slots' chances are used as they are."""
        gives = self.exposure.on.logger.gives
        return (
            SLOT
            if gives & {Gives.MARGINAL, Gives.FULL} == {Gives.MARGINAL}
            else self.exposure.weight()
        )

    @cached_property
    def _lift(self) -> Term:
        return self._term("lift", lambda view: self._valued(view).lifts[view.name])

    @cached_property
    def _errors(self) -> Term:
        return self._term("errors", lambda v: self._valued(v).errors[v.name], layout=Layout.POOLED)

    @cached_property
    def _correction(self) -> Term:
        predicted = self._term(
            "predicted", lambda v: self._valued(v).logged, per_item=True, personal=False
        )
        residual = logged(self.exposure.on.metric).item - predicted
        name = f"correction [{self.exposure.learner}]"
        return derive(name, lambda w, e: (w - 1) * e, self._weight, residual)

    def _never_shown(self, view: View) -> Floats:
        return self._valued(view).never[view.name]

    def _moved(self, view: View) -> Floats:
        return np.full(view.batch.size, view.fitted[self.exposure.learner].moved)

    def _curve(self, view: View) -> Floats:
        """The attention in each place, the requests that fill it, and draws of the fit's error."""
        model: ClickModel = view.fitted[self.exposure.learner]
        parts, width = model.curves.of() * view.batch.size, model.shape.width
        if width is None:
            return parts
        # By [shelf, card, part], so that logs whose shelves differ in width add up.
        return np.pad(parts, ((0, -len(parts) % width), (0, 0))).reshape(-1, width, parts.shape[1])

    def _valued(self, view: View) -> "Valued":
        """All policies are valued at once, as they share their items."""
        learner = self.exposure.learner
        return view.once(learner, lambda: learner.valued(view.fitted[learner], view.batch))

    def _term(self, name: str, compute: Any, **fields: Any) -> Term:
        learner = self.exposure.learner
        return Term(f"{name} [{learner}]", compute, frozenset({learner, Need.RANKING}), **fields)


def _curve_rows(fitted: object, pooled: Floats) -> list[dict[str, Any]]:
    from slatecast.models.clicks.model import relative

    width = pooled.shape[1]
    return [
        {"slot": place + 1, "attention": value, "error": error}
        | ({"shelf": place // width + 1, "card": place % width + 1} if pooled.ndim > 2 else {})
        for place, value, error in relative(pooled.reshape(-1, pooled.shape[-1]))
    ]
