"""Bayesian regression, linear or logistic, with a prior variance for each group of columns."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
from scipy.special import expit

from slatecast.arrays import Floats, Ints, Mask
from slatecast.models.folds import FOLDS, cross_fit
from slatecast.models.ridge import Curvature, Design, Posterior, is_stale, newton_step


class Family(Enum):
    #: Linear. Standardise the outcomes.
    NORMAL = auto()
    #: Logistic, for outcomes of 0 or 1.
    BINOMIAL = auto()
    #: Logistic, for any outcomes from 0 to 1, with the noise estimated.
    QUASI_BINOMIAL = auto()

    def mean(self, index: Floats) -> Floats:
        return index if self is Family.NORMAL else np.asarray(expit(index))

    def slope(self, mean: Floats) -> Floats:
        return np.ones_like(mean) if self is Family.NORMAL else mean * (1 - mean) + 1e-9


@dataclass
class Glm:
    design: Design
    y: Floats
    family: Family
    offset: Floats | float = 0.0
    #: Importance weights, with a mean of 1. Uneven ones add noise.
    weights: Floats | None = None
    #: Of the last step.
    curvature: Curvature | None = field(default=None, init=False)

    def index(self, coefficients: Floats) -> Floats:
        return self.offset + self.design.forward(coefficients)

    def fit(self, steps: int = 6, start: Posterior | None = None, updates: int = 1) -> Posterior:
        """Newton's steps, each with so many `updates` of the priors."""
        posterior = start or Posterior.before(self.design, self._sizes)
        for step in range(steps):
            residuals, curvature = self._expansion(posterior)
            misfit, inflation = None, np.ones(1)
            if self.family is not Family.BINOMIAL:
                dispersion = float(self._sizes @ residuals**2 / curvature.weights.sum())
                misfit = dispersion * len(self.y), len(self.y)
                if not (start or step):
                    posterior = replace(posterior, noise=max(dispersion, 1e-9))
            if self.weights is not None:
                noisy = self.design.diagonal(curvature.weights * self.weights)
                inflation = (noisy + 1e-9) / (curvature.diagonal + 1e-9)
            posterior = newton_step(
                posterior,
                curvature,
                self._sizes * residuals,
                updates=updates,
                damped=self.family is not Family.NORMAL,
                misfit=misfit,
                inflation=inflation,
            )
        return posterior

    def cross_fit(self, posterior: Posterior, folds: Ints, count: int = FOLDS) -> Floats:
        """Coefficients by [column, fold]: one step from `posterior`, without the fold's rows."""
        residuals, curvature = self._expansion(posterior)
        return cross_step(posterior, curvature, self._sizes * residuals, folds, count)

    @cached_property
    def _sizes(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def _expansion(self, posterior: Posterior) -> tuple[Floats, Curvature]:
        mean = self.family.mean(self.index(posterior.coefficients))
        weights, last = self._sizes * self.family.slope(mean), self.curvature
        # Only a core's products cost enough to be worth keeping.
        if last is None or not last.gram.size or is_stale(last.weights, weights):
            last = self.curvature = Curvature.of(self.design, weights)
        return self.y - mean, last


def cross_step(
    posterior: Posterior, curvature: Curvature, scores: Floats, folds: Ints, count: int = FOLDS
) -> Floats:
    """As `Glm.cross_fit`, for any likelihood. The folds share the priors."""

    def step(_: int, rows: Mask) -> Floats:
        precision = posterior.precision(curvature.without(~rows))
        pull = precision.penalties * posterior.coefficients
        gradient = curvature.design.backward(scores * rows) - pull
        return posterior.coefficients + precision.solve(gradient, tolerance=1e-3, steps=30)

    return np.column_stack(cross_fit(folds, step, count=count))
