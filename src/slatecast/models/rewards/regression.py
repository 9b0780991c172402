"""The regression on the chosen effects: its coefficients for each fold, and its own error."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from slatecast.arrays import Floats, Ints, Keys
from slatecast.data.keys import mix
from slatecast.models.encoding import UNSEEN, Matrix
from slatecast.models.folds import user_folds
from slatecast.models.glm import Family
from slatecast.models.rewards.bend import Bend
from slatecast.models.rewards.effects import Effect
from slatecast.models.rewards.search import Selected, search
from slatecast.models.rewards.slates import EncodedSlates, FactorKind, crossed

#: Draws of the model's error.
ERRORS = 256
#: Users are pooled into so many for the bootstrap.
_CLUSTERS = 2_048
#: Items that the logger passed over differ as a class by at least this share of one item's spread.
_TOGETHER = 0.1


@dataclass(frozen=True)
class FittedEffect:
    effect: Effect
    kept: Ints
    #: By [kept column, fold].
    coefficients: Floats
    #: In the core, draws of their error by [kept column, draw]. Outside it, their deviations.
    errors: Floats
    #: The prior's, by which a column without a coefficient errs.
    deviation: float
    #: How far the values that the sample lacks are taken to err together, as one value would.
    together: float

    def index(self, left: Matrix, right: Floats, blend: Floats) -> Floats:
        """`left` and `right` are the effect's factors, and `blend` is each fold's share."""
        table = np.zeros(left.shape[1] * right.shape[1])
        table[self.kept] = self.coefficients @ blend
        return np.asarray(np.einsum("ij,ij->i", left @ table.reshape(left.shape[1], -1), right))

    def error(self, left: Matrix, right: Floats, slopes: Floats) -> Floats:
        """Draws of the error in the rows' total prediction."""
        gradient, is_core = crossed(left, right, slopes), self.errors.ndim == 2
        own, apart = gradient[self.kept], gradient * self.deviation
        apart.reshape(left.shape[1], -1)[UNSEEN] *= self.together
        apart[self.kept] = 0 if is_core else own * self.errors
        # Each column that errs apart from the others adds to one draw, with a sign.
        columns = np.flatnonzero(apart)
        draw, sign = np.divmod(mix(columns.astype(np.uint64)) % (2 * ERRORS), 2)
        sketch = np.bincount(draw.astype(np.int64), apart[columns] * (2.0 * sign - 1), ERRORS)
        return np.asarray(ERRORS**0.5 * sketch + (own @ self.errors if is_core else 0))


@dataclass(frozen=True)
class Regression:
    family: Family
    #: A reward is `origin` plus `unit` times the family's mean.
    origin: float
    unit: float
    effects: list[FittedEffect]
    bend: Bend

    @classmethod
    def of(
        cls, slates: EncodedSlates, y: Floats, clusters: Keys, count: int, seed: int
    ) -> "Regression":
        """With `count` folds."""
        family, origin, unit = Family.BINOMIAL, y.min(), np.ptp(y)
        if not np.isin(y, (origin, y.max())).all():
            family, origin, unit = Family.NORMAL, y.mean(), unit * ((y - origin) / unit).std()
        # Rounding makes the targets, and so every choice in the search, the same in any unit.
        fit = search(slates, ((y - origin) / unit).round(6), family)
        folds, matrix, rng = user_folds(clusters, count), fit.matrix, np.random.default_rng(seed)
        coefficients = fit.glm.cross_fit(fit.posterior, folds, count)
        index = matrix.forward(coefficients)[np.arange(len(y)), folds]
        errors = _errors(fit, fit.glm.y - family.mean(index), clusters, rng)
        parts = fit.chosen, matrix.split(coefficients), matrix.split(fit.posterior.variances**0.5)
        effects = [
            FittedEffect(
                each.effect,
                each.kept,
                own,
                errors[each.places] if each.places[0] >= 0 else deviations,
                each.prior**0.5,
                _together(slates, each.effect),
            )
            for each, own, deviations in zip(*parts, strict=True)
        ]
        bend = Bend.of(index, fit.glm.y, family, rng.normal(size=ERRORS))
        return cls(family, float(origin), float(unit), effects, bend)

    @property
    def looks_above(self) -> bool:
        """Whether an item's reward depends on the other items."""
        return any(each.effect.left.above for each in self.effects)

    def index(self, slates: EncodedSlates, fold: int) -> Floats:
        """For each row, by the fit without this fold."""
        blend = np.eye(self.effects[0].coefficients.shape[1])[fold]
        parts = (each.index(*each.effect.factors(slates), blend) for each in self.effects)
        return self.bend(np.asarray(sum(parts)))

    def reward(self, index: Floats) -> Floats:
        return self.origin + self.unit * self.family.mean(index)

    def rewards_and_errors(
        self, slates: EncodedSlates, counts: Floats | float = 1.0
    ) -> tuple[Floats, Floats]:
        """For each row by the mean of the folds' fits, and draws of the error in their total.

        That has each row `counts` times.
        """
        count = self.effects[0].coefficients.shape[1]
        factors = [(each, *each.effect.factors(slates)) for each in self.effects]
        blend = np.full(count, 1 / count)
        index = np.asarray(sum(each.index(left, right, blend) for each, left, right in factors))
        means = self.family.mean(self.bend(index))
        slopes = self.family.slope(means) * counts
        errors = sum(each.error(left, right, slopes) for each, left, right in factors)
        errors += slopes @ self.bend.shape(index) * self.bend.errors
        return self.origin + self.unit * means, self.unit * np.asarray(errors)


def _errors(fit: Selected, residuals: Floats, clusters: Keys, rng: np.random.Generator) -> Floats:
    """Draws of the error in the core's coefficients, by [column, draw].

    They are a wild bootstrap of the users' held-out residuals, plus draws from the prior. So they
    allow for returning users, unequal noise, and what shrinkage hides.
    """
    assert fit.glm.curvature is not None
    precision = fit.posterior.precision(fit.glm.curvature)
    cells = user_folds(clusters, _CLUSTERS), np.arange(len(residuals))
    scores = fit.matrix.core_sums(sparse.csr_array((residuals, cells)))
    noise = scores.T @ rng.choice([-1.0, 1.0], (len(scores), ERRORS))
    deviations = np.sqrt(fit.posterior.noise * precision.penalties[fit.matrix.core])
    return precision.solve_core(noise + deviations[:, None] * rng.normal(size=noise.shape))


def _together(slates: EncodedSlates, effect: Effect) -> float:
    """Values that were never shown share a code, and may be a single item that a policy favours.

    But where most are shown once, as a search's documents are, the rest are many and their errors
    cancel. So this is the share of shown values that recur (Good, 1953).
    """
    if effect.left.kind is not FactorKind.CODE or effect.other:
        return 1.0
    codes = slates.items.codes[:, effect.left.column or 0]
    return max(1 - float(np.sum(np.bincount(codes) == 1)) / len(codes), _TOGETHER)
