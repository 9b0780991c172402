"""The delete-one-bucket jackknife, which gives any estimator a clustered standard error.

A statistic is an array of replicates: its value on the whole log, and then without each bucket.
Differences of such arrays are paired comparisons.
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators import reuse
from slatecast.estimators.forms import Estimator
from slatecast.estimators.terms import ONE, Layout, Term
from slatecast.inference.tally import Sums, Tally


class Jackknife:
    def __init__(self, tally: Tally, part: Sums | None = None) -> None:
        """`part` is a segment or a slot. It shares the whole log's pooled terms."""
        self.tally = tally
        self._sums = tally.sums if part is None else part
        counts = self._sums[None, ONE.name][""]
        self._used = np.flatnonzero(counts)
        self._requests = _replicates(counts[self._used])
        self.requests = round(self._requests[0])
        self.buckets = len(self._used)
        #: How many buckets of equal size would be as informative (Satterthwaite, 1946). A bucket's
        #: variance grows as its size if requests are independent, and as its square if they are
        #: alike: this takes the power halfway.
        self.clusters = float((counts**1.5).sum() ** 2 / (counts**3).sum())
        # Policies are taken in turn, so only the last one's means are kept.
        self._policy: str | None = None
        self._own: dict[str, Floats] = {}
        self._shared: dict[str, Floats] = {}

    def has(self, term: Term, policy: str) -> bool:
        return (policy, term.name) in self._sums

    def total(self, term: Term, policy: str) -> Floats:
        """A term's sum over all buckets."""
        return np.asarray(self._sums[policy, term.name][""].sum(axis=-1))

    def mean(self, term: Term, policy: str | None = None) -> Floats:
        """A term's mean over the requests."""
        if term.personal and policy != self._policy:
            self._policy, self._own = policy, {}
        kept = self._own if term.personal else self._shared
        if term.name not in kept:
            kept[term.name] = self._mean(term, policy if term.personal else None)
        return kept[term.name]

    def _mean(self, term: Term, policy: str | None) -> Floats:
        if term.readout:
            return term.readout.mean(*(self.mean(part, policy) for part in term.readout.terms))
        if term.layout is Layout.POOLED:
            return self.tally.sums[policy, term.name][""] / self.tally.profile.requests
        groups = self._sums[policy, term.name]
        sums = np.stack([groups[group] for group in sorted(groups)]) if term.group else groups[""]
        means = _replicates(sums.take(self._used, axis=-1)) / self._requests
        if policy is not None and (reused := self.reuse(policy)):
            means[..., 1:] += (means[..., 1:] - means[..., :1]) * (math.sqrt(1 + reused) - 1)
        return np.asarray(means)

    def reuse(self, policy: str) -> float:
        """The requests for each draw that they share. A policy's variances grow by this share."""
        keys = (None, reuse.OF_LOGGER.name), (policy, reuse.OF_POLICY.name)
        sketches = (self.tally.sums[key][""] for key in keys if key in self.tally.sums)
        return sum(float(each @ each) for each in sketches) / self.tally.profile.requests

    def whole(self, term: Term, policy: str | None = None) -> Floats:
        """A term's mean without its replicates."""
        mean = self.mean(term, policy)
        return mean if term.layout is Layout.POOLED else mean[..., 0]

    def value(self, estimator: Estimator, policy: str | None = None) -> Floats:
        return estimator.value(*(self.mean(term, policy) for term in estimator.terms))

    def influences(self, replicates: Floats) -> Floats:
        """What each bucket adds to the statistic. Their squares sum to its variance."""
        without = replicates[1:]
        return np.asarray((without.sum() / self.buckets - without) * (1 - 1 / self.buckets) ** 0.5)

    def error(self, replicates: Floats) -> float:
        """The standard error. Infinite where the statistic hangs on a single bucket."""
        influences = self.influences(replicates)
        error = math.sqrt(influences @ influences)
        return error if self.buckets > 1 and not math.isnan(error) else math.inf

    def quantile(self, level: float) -> float:
        """Student's t for a two-sided interval."""
        return _student(max(self.clusters - 1, 1.0), (1 + level) / 2)


@lru_cache(maxsize=64)
def _student(freedom: float, upper: float) -> float:
    if freedom < 30:
        from scipy.special import stdtrit

        return float(stdtrit(freedom, upper))
    # Fisher's expansion (Abramowitz and Stegun, 26.7.5) is right to four digits here. It spares
    # the import of scipy.special, which takes 0.15 s: over half as long as NumPy's and Polars'.
    z = NormalDist().inv_cdf(upper)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))


def _replicates(sums: Floats) -> Floats:
    """The total, then the total less each bucket: by addition, as a huge bucket won't cancel."""
    before = sums.cumsum(axis=-1)
    replicates = np.zeros((*sums.shape[:-1], sums.shape[-1] + 1))
    replicates[..., 0] = before[..., -1]
    replicates[..., 2:] = before[..., :-1]
    replicates[..., 1:-1] += sums[..., ::-1].cumsum(axis=-1)[..., -2::-1]
    return replicates
