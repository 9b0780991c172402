"""How well an estimator's weights hold up."""

import math
from dataclasses import dataclass

from slatecast.estimators.forms import Estimator
from slatecast.inference.jackknife import Jackknife

#: The level at which a mean weight is taken to differ from 1, which it is in expectation.
_SURE = 0.999


@dataclass(frozen=True)
class Health:
    #: The effective sample size, in requests.
    ess: float
    mean_weight: float
    #: How far the mean weight is from 1, past what chance explains. Negative when below.
    excess: float

    @classmethod
    def of(cls, estimator: Estimator, policy: str, jackknife: Jackknife) -> "Health | None":
        if estimator.weight is None:
            return None
        w, squares, count = (jackknife.mean(term, policy) for term in estimator.weight_terms)
        mean = float(w[0] / count[0])
        ess = float(jackknife.tally.profile.requests * mean**2 * count[0] / squares[0])
        chance = jackknife.quantile(_SURE) * jackknife.error(w / count)
        excess = math.copysign(max(abs(mean - 1) - chance, 0), mean - 1)
        return cls(ess if math.isfinite(ess) else 0.0, mean, excess if math.isfinite(mean) else 0.0)
