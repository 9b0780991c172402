"""The delete-one-bucket jackknife, which gives any estimator a clustered standard error.

A statistic is an array of replicates: its value on the whole log, and then without each bucket.
Differences of such arrays are paired comparisons.
"""

import math
from statistics import NormalDist

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators.forms import Estimator
from slatecast.estimators.terms import ONE, Layout, Term
from slatecast.inference.tally import Tally


class Jackknife:
    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        counts = tally.sums[None, ONE.name][""]
        self._used = counts > 0
        self._requests = _replicates(counts[self._used])
        self.buckets = int(self._used.sum())

    def mean(self, term: Term, policy: str | None = None) -> Floats:
        """A term's mean over the requests."""
        groups = self.tally.sums[policy if term.personal else None, term.name]
        if term.layout is Layout.POOLED:
            return np.asarray(groups[""] / self._requests[0])
        sums = np.stack([groups[group] for group in sorted(groups)]) if term.group else groups[""]
        return _replicates(sums[..., self._used]) / self._requests

    def whole(self, term: Term, policy: str | None = None) -> Floats:
        """A term's mean without its replicates."""
        mean = self.mean(term, policy)
        return mean if term.layout is Layout.POOLED else mean[..., 0]

    def value(self, estimator: Estimator, policy: str | None = None) -> Floats:
        return estimator.value(*(self.mean(term, policy) for term in estimator.terms))

    def error(self, replicates: Floats) -> float:
        """The standard error. Infinite where the statistic hangs on a single bucket."""
        error = math.sqrt((self.buckets - 1) * replicates[1:].var())
        return error if self.buckets > 1 and not math.isnan(error) else math.inf

    def quantile(self, level: float) -> float:
        """Student's t for a two-sided interval."""
        freedom, upper = max(self.buckets - 1, 1), (1 + level) / 2
        if freedom < 100:
            from scipy.special import stdtrit

            return float(stdtrit(freedom, upper))
        # Fisher's expansion is right to five digits here, and importing SciPy takes longer
        # than evaluating a small log.
        z = NormalDist().inv_cdf(upper)
        return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)


def _replicates(sums: Floats) -> Floats:
    """The total, then the total less each bucket: by addition, as a huge bucket won't cancel."""
    before = np.cumsum(sums, axis=-1)
    replicates = np.zeros((*sums.shape[:-1], sums.shape[-1] + 1))
    replicates[..., 0] = before[..., -1]
    replicates[..., 2:] = before[..., :-1]
    replicates[..., 1:-1] += np.cumsum(sums[..., ::-1], axis=-1)[..., -2::-1]
    return replicates
