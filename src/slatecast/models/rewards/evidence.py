"""How strongly the residuals of a fit speak for an effect that it lacks."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from slatecast.arrays import Floats
from slatecast.models.encoding import Matrix
from slatecast.models.matrix import CACHED_ROWS, squared
from slatecast.models.rewards.effects import Effect, products
from slatecast.models.rewards.slates import EncodedSlates, crossed

#: Up to so many dense columns are made orthogonal to be judged. Others are taken to be so.
_ROTATED = 48
#: Prior variances to try, as multiples of a typical coefficient's squared standard error.
_RATIOS = 2.0 ** np.arange(-5, 12)[:, None]


class Evidence(NamedTuple):
    #: The best log Bayes factor, and the prior variance that gives it.
    strength: float
    variance: float
    #: How many values the effect's columns hold.
    size: int


@dataclass(frozen=True)
class Judge:
    slates: EncodedSlates
    #: The rows' weights in the fit.
    weights: Floats
    _known: dict[Effect, tuple[Floats, Floats | None]] = field(default_factory=dict, init=False)

    def __call__(self, effect: Effect, residuals: Floats, noise: float) -> Evidence:
        left, right = effect.factors(self.slates)
        if effect not in self._known:
            self._known[effect] = self._information(left, right)
        information, axes = self._known[effect]
        if not (seen := information > 1e-9 * information.max()).any():
            return Evidence(0.0, 0.0, 0)
        scores = crossed(left, right, residuals).ravel()
        scores = scores if axes is None else scores @ axes
        scores, information = scores[seen] / noise, information[seen] / noise
        variances = _RATIOS / information.mean()
        spreads = 1 + variances * information
        factors = (variances * scores**2 / spreads - np.log(spreads)).sum(axis=1) / 2
        best = factors.argmax()
        return Evidence(float(factors[best]), float(variances[best, 0]), left.size * right.shape[1])

    def _information(self, left: Matrix, right: Floats) -> tuple[Floats, Floats | None]:
        """Along each column, or along the axes that come with it."""
        width = left.shape[1] * right.shape[1]
        if not isinstance(left, np.ndarray) or width > _ROTATED:
            return crossed(squared(left), right * right, self.weights).ravel(), None
        gram, roots = np.zeros((width, width)), np.sqrt(self.weights)[:, None]
        for start in range(0, len(left), CACHED_ROWS):
            rows = slice(start, start + CACHED_ROWS)
            columns = products(left[rows], right[rows] * roots[rows])
            gram += columns.T @ columns
        return np.linalg.eigh(gram)
