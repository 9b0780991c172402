"""The health of an estimator's weights: effective sample size, mean, and what they miss."""

import math
from dataclasses import dataclass, replace

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators.forms import Estimator
from slatecast.estimators.sizes import EDGES, SlotMoments, histogram
from slatecast.estimators.terms import ITEMS
from slatecast.estimators.weights import PREFIX, SLOT
from slatecast.inference.intervals import Uncertain
from slatecast.inference.jackknife import Jackknife

#: The level at which a mean weight is taken to differ from 1, which it is in expectation.
_SURE = 0.999
#: Sound weights average more than this in at most one log of so many, however heavy (Markov).
_IMPOSSIBLE = 100
#: Fewer effective requests than this say next to nothing.
COLLAPSED = 10
#: The mean squares of a slot's weight up to which it is mild, and from which it is heavy.
_MILD, _HEAVY = 1.5, 3.0
#: A slot that a smaller share of the requests have does not speak for the log.
_RARE_SLOT = 0.05
#: The share of requests that make up the tail.
TAIL = 0.01
_CENTRES = np.append((EDGES[:-1] + EDGES[1:]) / 2, EDGES[-1])


@dataclass(frozen=True)
class Health:
    #: The effective sample size, in requests. For item weights it is the worst slot's.
    ess: float
    #: The same, with all slots' weights taken together.
    pooled_ess: float
    mean_weight: float
    #: How far the mean weight is from 1, past what chance explains. Negative when below.
    excess: float
    #: The share of the policy that the sample is taken not to have seen.
    missing: float
    #: The share that it may not have seen: the shortfall and one standard error.
    ceiling: float
    #: The mean square of one slot's weight, which is 1 for the logger itself.
    heaviness: float
    #: The share of the policy's items that the log clearly lacks in their slots. A model has then
    #: nothing to go by, as it has where only their combinations are missing.
    absent: float = 0.0
    #: Whether one slot holds most of the squared weight.
    lopsided: bool = True

    @classmethod
    def of(cls, estimator: Estimator, policy: str, jackknife: Jackknife) -> "Health | None":
        if (weight := estimator.weight) is None:
            return None
        w, squares, count = (jackknife.mean(term, policy) for term in estimator.weight_terms)
        weights, requests = Uncertain.of(w / count, jackknife), jackknife.requests
        mean = weights.value
        if not math.isfinite(mean):
            return cls(0.0, 0.0, mean, 0.0, 1.0, 1.0, math.inf)
        ess = float(requests * (w[0] / squares[0]) * mean)
        ess = ess if math.isfinite(ess) else 0.0
        low, high = weights.interval(jackknife.quantile(_SURE))
        excess = max(low - 1, 0.0) + min(high - 1, 0.0)
        excess = max(excess, mean - 1) if mean > _IMPOSSIBLE else excess
        missing = float(_lacking(mean, weights.up.chance(weights.error, 2.0)))
        # A slate's weight is taken for a product of alike ones, a slot each.
        slots = 1.0 if weight.per_item else float(jackknife.whole(ITEMS))
        heaviness = (requests / ess) ** (1 / slots) if ess else math.inf
        pooled = cls(ess, ess, mean, excess, missing, 1 - mean + weights.error, heaviness)
        if excess < 0 and (weight is SLOT or jackknife.tally.profile.longest == 1):
            pooled = replace(pooled, absent=min(-2 * excess, 1 - mean))  # so as not to jump
        if weight.per_item and jackknife.has(moments := SlotMoments.of(weight), policy):
            return pooled._by_slot(jackknife.total(moments, policy), requests, weight is PREFIX)
        return pooled

    def _by_slot(self, moments: Floats, requests: int, prefixes: bool) -> "Health":
        """Sound slots must not hide a collapsed one, nor a surplus in one a lack in another."""
        counts, sums, squares = moments[:, moments[0] > 0]
        if len(counts) == 1:
            return self
        means, shares = sums / counts, counts / counts.sum()
        errors = np.sqrt(np.maximum(squares / counts - means**2, 0) / counts)
        effective = np.nan_to_num(means * (sums / squares))
        per_slot = effective ** (1 / np.arange(1, len(counts) + 1)) if prefixes else effective
        common = counts >= _RARE_SLOT * counts.max()
        return replace(
            self,
            ess=requests * float(effective[common].min()),
            missing=max(self.missing, float(shares @ _lacking(means, 2 * errors))),
            ceiling=max(self.ceiling, float((shares * (1 - means + errors)).max())),
            heaviness=float(1 / per_slot[common].min()),
            absent=float(_lacking(means[0], 3 * errors[0])) if prefixes else self.absent,
            lopsided=bool(2 * squares.max() > squares.sum()),
        )

    @property
    def doubted(self) -> float:
        """The share that may be unseen. Mild weights are trusted to have no tail beyond them."""
        heavy = min((self.heaviness - _MILD) / (_HEAVY - _MILD), 1.0)
        return heavy * min(max(self.ceiling, 0.0), 1.0) if heavy > 0 else 0.0


def _lacking(means: Floats | float, noise: Floats | float) -> Floats:
    """A shortfall is phased in from `noise` to twice that, so that widths do not jump."""
    size = np.minimum(np.maximum(1 - means, 0.0), 1.0)
    return np.asarray(size * np.fmin(np.maximum(np.divide(size, noise) - 1, 0.0), 1.0))


@dataclass(frozen=True)
class Sizes:
    """The shares of the requests, and of their weight, in each bin of `EDGES`."""

    requests: Floats
    weight: Floats

    @classmethod
    def of(cls, estimator: Estimator, policy: str, jackknife: Jackknife) -> "Sizes | None":
        if estimator.weight is None:
            return None
        requests = jackknife.mean(histogram(estimator.weight), policy)
        weight = requests * _CENTRES
        weight[0] = 0  # these may be anything down to 0
        return cls(requests, weight / (weight.sum() or 1.0))

    @property
    def tail(self) -> float:
        """The share of all weight that the heaviest `TAIL` of the requests hold."""
        requests, weight = (np.append(0, x[::-1].cumsum()) for x in (self.requests, self.weight))
        return float(np.interp(TAIL, requests, weight))
