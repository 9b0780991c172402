"""The estimators for rankings that rest on how users read them (docs/methods.md)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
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
from slatecast.models.clicks.curves import relative
from slatecast.models.clicks.learner import ClickLearner
from slatecast.models.learner import lowest_keys
from slatecast.policies.policy import UNKNOWN_LOGGER, Gives
from slatecast.specs import count

if TYPE_CHECKING:
    from slatecast.models.clicks.lifts import Lifts
    from slatecast.models.clicks.model import ClickModel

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
    _, corrected = ByClicks(_exposure(on), corrects_all=True).options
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


class SampleView(View):
    """A click model's sample, in place of a batch. Only terms that need `Need.SAMPLE` read it."""

    def __init__(self, learner: ClickLearner, model: "ClickModel", lifts: "Lifts") -> None:
        self.fitted, self._shared = {learner: model}, {learner: lifts}

    def turn_to(self, name: str) -> None:
        self._own, self.name = {}, name


@dataclass(frozen=True)
class ByClicks:
    """The click model's lift for one policy and metric, and a correction by its residuals.

    The model's sample stands for the log, unless the job estimates or weights groups of requests.
    """

    exposure: Exposure
    #: Whether the correction is by the residuals of all requests even so.
    corrects_all: bool = False

    @cached_property
    def options(self) -> tuple[Estimator, Estimator]:
        """The model alone, and with the whole correction."""
        lift = self._term("lift", self._own(lambda lifts: lifts.lift))
        errors = self._term("errors", self._own(lambda lifts: lifts.errors), layout=Layout.POOLED)
        never = self._term("never shown", self._own(lambda lifts: lifts.never_shown))
        moved = self._term("moved", self._moved, personal=False)
        curve = self._term("curve", self._curve, personal=False, layout=Layout.POOLED)
        weight, correction = self._correction()
        corrected = Estimator(
            (logged(self.exposure.on.metric).slate, lift, correction),
            lambda r, lift, step: r + lift + step,
            weight,
            CLICK_MODEL,
            modelled=True,
            normalised=True,
            exhibit=Exhibit("attention", (curve,), _curve_rows),
            reach=Reach(never, None if self.exposure.known else moved),
            assumptions=frozenset({Assumption.COMPETITION}),
            errors=errors,
        )
        assumed = corrected.assumptions | {Assumption.CLICK_MODEL}
        return replace(corrected, value=lambda r, lift, _: r + lift, assumptions=assumed), corrected

    @cached_property
    def _is_sampled(self) -> bool:
        inputs = self.exposure.on.inputs
        return not (inputs.has_groups or inputs.weight)

    def _correction(self) -> tuple[Term, Term]:
        """With its weight. Propensities of the shown slots alone are used as they are."""
        learner, logger = self.exposure.learner, self.exposure.on.logger
        is_marginal = logger.gives & {Gives.MARGINAL, Gives.FULL} == {Gives.MARGINAL}
        w = SLOT if is_marginal else self.exposure.weight()
        is_sampled = self._is_sampled and not self.corrects_all
        name, needs = f"residuals({is_sampled}) [{learner}]", frozenset({learner, Need.RANKING})
        compute = partial(self._residuals, is_sampled)
        residuals = Term(name, compute, needs, per_item=True, personal=False)
        weight = self.exposure.overall(w)
        name = f"{'whole ' * (is_sampled != self._is_sampled)}correction [{learner}]"
        correction = derive(name, lambda w, e: (w - 1) * e, w, residuals)
        if not (is_sampled and logger.spec == UNKNOWN_LOGGER):
            return weight, correction
        # With these from the sample too, the log is read only once. Saved tallies name the weight.
        return (
            replace(self._term("", self._own(lambda lifts: lifts.weight)), name=weight.name),
            self._term("correction", self._own(lambda lifts: lifts.correction)),
        )

    def _residuals(self, is_sampled: bool, view: View) -> Floats:
        """Those of a sample count for the others', which are 0."""
        from slatecast.models.clicks.model import FittedUnits

        learner, batch = self.exposure.learner, view.batch
        model: ClickModel = view.fitted[learner]
        share, residuals = model.share if is_sampled else 1.0, np.zeros(batch.index.shape)
        for some in lowest_keys(batch, last := int(share * 2**64)):
            sample = learner.described(some, model, is_valued=False)
            periods = model.periods.numbers(sample)
            pages, page = model.periods.split(sample.pages, sample.page[:, 0], periods)
            means = FittedUnits(model, sample.units).rewards(pages)[page]
            residuals[batch.keys <= last] = (sample.rewards.reshape(means.shape) - means) / share
        return residuals

    def _own(self, read: Callable[["Lifts"], Floats]) -> Callable[[View], Floats]:
        numbers = {name: number for number, name in enumerate(self.exposure.learner.policies)}
        return lambda view: read(self._lifts(view))[numbers[view.name]]

    def _moved(self, view: View) -> Floats:
        model: ClickModel = view.fitted[self.exposure.learner]
        return np.full(self._lifts(view).requests, float(model.is_identified))

    def _curve(self, view: View) -> Floats:
        """The attention in each place, the requests that fill it, and draws of the fit's error."""
        model: ClickModel = view.fitted[self.exposure.learner]
        parts, width = model.curves.of() * self._lifts(view).requests, model.shape.width
        if width is None:
            return parts
        # By [shelf, card, part], so that logs whose shelves differ in width add up.
        return np.pad(parts, ((0, -len(parts) % width), (0, 0))).reshape(-1, width, parts.shape[1])

    def _lifts(self, view: View) -> "Lifts":
        """All policies are valued at once, as they share their items."""
        from slatecast.models.clicks.lifts import Lifts

        model = view.fitted[learner := self.exposure.learner]
        return view.once(
            learner, lambda: Lifts.of(model, learner.described(view.batch, model, True))
        )

    def _term(self, name: str, compute: Callable[[View], Floats], **fields: Any) -> Term:
        learner = self.exposure.learner
        needs = frozenset({learner, Need.RANKING, *[Need.SAMPLE] * self._is_sampled})
        return Term(f"{name} [{learner}]", compute, needs, **fields)


def _curve_rows(fitted: object, pooled: Floats) -> list[dict[str, Any]]:
    width = pooled.shape[1]
    return [
        {"slot": place + 1, "attention": value, "error": error}
        | ({"shelf": place // width + 1, "card": place % width + 1} if pooled.ndim > 2 else {})
        for place, value, error in relative(pooled.reshape(-1, pooled.shape[-1]))
    ]
