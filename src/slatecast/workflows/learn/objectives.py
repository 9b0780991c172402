"""The estimates that training can maximise, built from the estimators' own forms.

Forms use only arithmetic, so they run on JAX's arrays as they do on a tally's means.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from slatecast.estimators.forms import Estimator, corrected, normalised, weighted
from slatecast.estimators.rewards import Reward
from slatecast.estimators.terms import ITEMS, ONE, Term, View

if TYPE_CHECKING:
    from slatecast.models.ranker.ascent import Outcomes


class _Values(dict[Term, Any]):
    """Stands in for a `View`: it is given the plain terms, and derives the others."""

    def __missing__(self, term: Term) -> Any:
        return term.compute(cast(View, self))

    def given(self, values: Any) -> Term:
        term = Term(str(len(self)), lambda view: values, per_item=values.ndim == 2)
        self[term] = values
        return term


@dataclass(frozen=True)
class Objective:
    method: str
    cap: float
    #: Whether each item has a reward of its own.
    per_item: bool
    #: Whether only the product of a slate's weights means anything.
    whole: bool

    def __call__(self, on: "Outcomes") -> tuple[list[Any], Callable[..., Any]]:
        values = _Values({ONE: on.shown[:, 0], ITEMS: on.shown.sum(axis=1)})
        estimator = self._estimator(on, values)
        totals = [values[t].sum(axis=1) if t.per_item else values[t] for t in estimator.terms]
        return totals, estimator.value

    def _estimator(self, on: "Outcomes", values: _Values) -> Estimator:
        def total(items: Any) -> Any:
            return items.sum(axis=1) if self.per_item else items[:, 0]

        def reward(items: Any) -> Reward:
            return Reward(values.given(total(items)), values.given(items))

        capped = on.weight.clip(max=self.cap)
        slate = (on.weight + 1 - on.shown).prod(axis=1).clip(max=self.cap)
        pseudo_inverse = (capped - on.shown).sum(axis=1) + 1
        if self.method == "ncis":
            weight = capped if self.per_item and not self.whole else slate
            return normalised(values.given(weight), reward(on.reward))
        if self.method == "pi":
            # Uncentred, a policy would gain just by moving toward what was logged.
            centred = on.reward - on.shown * on.reward.sum() / on.shown.sum()
            return weighted(values.given(pseudo_inverse), reward(centred))
        weight = slate if self.whole else capped if self.per_item else pseudo_inverse
        expected = total(on.predicted) + (on.expected - on.predicted).sum(axis=1)
        residual = reward(on.reward) - reward(on.predicted)
        return corrected(values.given(expected), weighted(values.given(weight), residual))
