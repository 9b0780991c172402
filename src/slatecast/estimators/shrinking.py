"""Steps from a steady, biased estimate toward a noisy, unbiased one, taken as far as is shown."""

from dataclasses import dataclass, replace

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators.forms import Estimator, Reading

#: A bias is about its expected size, or now and then several times that.
_SIZES, _CHANCES = np.array([0.7, 2.0, 6.0, 20.0]), np.array([0.75, 0.21, 0.035, 0.005])
#: A step that is taken to within this share counts as not taken, or as taken in full.
SLIGHT = 0.02


@dataclass(frozen=True)
class Shrunk:
    #: How much of each part of the step to take.
    shares: Floats
    #: The variance of the bias that is left.
    doubt: float


def shrink(step: Floats, noise: Floats, prior: Floats) -> Shrunk:
    """The posterior of a bias whose parts are measured by `step`, with variances `noise`.

    `prior` is the parts' covariance, up to one of `_SIZES`.
    """
    unit = float(np.trace(prior))
    if not (0 < unit < np.inf and np.isfinite(step + noise).all()):
        return Shrunk(np.zeros(len(step)), unit if unit > 0 else 0.0)
    step, noise = step / unit**0.5, noise / unit + 1e-12
    priors = _SIZES[:, None, None] ** 2 * prior / unit
    totals = priors + np.diag(noise)
    precisions = np.linalg.inv(totals)
    logs = np.log(_CHANCES) - (precisions @ step @ step + np.linalg.slogdet(totals)[1]) / 2
    chances = np.exp(logs - logs.max())
    chances /= chances.sum()
    shares = np.einsum("kij,kjl->ki", precisions, priors)
    mean = chances @ shares
    left = np.einsum("ki,kij,kj->k", 1 - shares, priors, 1 - shares)
    return Shrunk(mean, unit * float(chances @ (left + ((shares - mean) @ step) ** 2)))


def effective(estimator: Estimator, reading: Reading) -> tuple[float, float]:
    """The effective sample size of its weights, and their mean."""
    w, squares, count = (float(reading.mean(term)[0]) for term in estimator.weight_terms)
    ess = reading.requests * w * w / (squares * count) if 0 < squares < np.inf else 0.0
    return ess, w / count


def toward(
    current: Estimator, target: Estimator, reading: Reading, *, bias: float, spread: float
) -> tuple[Estimator, Shrunk]:
    """`current`, moved toward `target` by as much as the log supports.

    `bias` is the expected size of the gap between their means, and `spread` the standard
    deviation of what `target` weights.
    """
    step = reading.value(target) - reading.value(current)
    ess, mean = effective(target, reading)
    # The jackknife cannot see large weights that met no reward, or that never turned up.
    floor = (
        spread**2 * (max(1 / ess - 1 / reading.requests, 0) + (1 - mean) ** 2) if ess else np.inf
    )
    noise = max(reading.error(step) ** 2, floor)
    shrunk = shrink(step[:1], np.array([noise]), np.array([[bias**2]]))
    share, split = float(shrunk.shares[0]), len(current.terms)
    if share < SLIGHT:
        return current, replace(shrunk, shares=np.zeros(1))

    def value(*means: Floats) -> Floats:
        return (1 - share) * current.value(*means[:split]) + share * target.value(*means[split:])

    unseen = share**2 * (noise - reading.error(step) ** 2)
    moved = replace(current, terms=(*current.terms, *target.terms), value=value)
    return moved, replace(shrunk, doubt=shrunk.doubt + unseen)
