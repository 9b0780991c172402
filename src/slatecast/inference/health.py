"""How well an estimator's weights hold up."""

import math
from dataclasses import dataclass

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators.forms import Estimator
from slatecast.estimators.sizes import EDGES, histogram
from slatecast.inference.intervals import Uncertain
from slatecast.inference.jackknife import Jackknife

#: The level at which a mean weight is taken to differ from 1, which it is in expectation.
_SURE = 0.999
#: The share of requests that make up the tail.
TAIL = 0.01
_CENTRES = np.append((EDGES[:-1] + EDGES[1:]) / 2, EDGES[-1])


@dataclass(frozen=True)
class Health:
    #: The effective sample size, in requests.
    ess: float
    mean_weight: float
    #: How far the mean weight is from 1, past what chance explains. Negative when below.
    excess: float
    #: The share of the policy that the sample is taken not to have seen.
    missing: float

    @classmethod
    def of(cls, estimator: Estimator, policy: str, jackknife: Jackknife) -> "Health | None":
        if estimator.weight is None:
            return None
        w, squares, count = (jackknife.mean(term, policy) for term in estimator.weight_terms)
        weights = Uncertain.of(w / count, jackknife)
        mean = weights.value
        ess = float(jackknife.requests * (w[0] / squares[0]) * mean)
        if not math.isfinite(mean):
            return cls(0.0, mean, 0.0, 1.0)
        low, high = weights.interval(jackknife.quantile(_SURE))
        excess = max(low - 1, 0.0) + min(high - 1, 0.0)
        # A shortfall within two standard errors is noise that the interval has already, and one
        # of four counts in full. Between them it is phased in, so that widths do not jump.
        short, noise = min(max(1 - mean, 0.0), 1.0), weights.up.chance(weights.error, 2.0)
        believed = min(max(short / noise - 1, 0.0), 1.0) if noise else 1.0
        return cls(ess if math.isfinite(ess) else 0.0, mean, excess, short * believed)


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
