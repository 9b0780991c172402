"""Steps from a steady, biased estimate toward a noisy, unbiased one, taken as far as is shown."""

import math
from dataclasses import replace

import numpy as np

from slatecast.arrays import Floats
from slatecast.estimators.forms import Estimator, Reading

#: A bias is about its expected size, or now and then several times that.
_SIZES, _CHANCES = np.array([0.7, 2.0, 6.0, 20.0]), np.array([0.75, 0.21, 0.039, 0.001])
#: The shares of a slate's slots that may matter.
_MATTERING = np.array([0.25, 0.5, 0.9, 0.999])[:, None, None]
#: An effective sample size as small as this is likely to be twice the weights' true one.
_SHAKY = 100
#: Less than this share of a step is not worth taking.
_SLIGHT = 0.02


def shrink(step: Floats, noise: Floats, prior: Floats) -> tuple[Floats, float]:
    """How much of each part of a step to take, and the variance of the bias that is then left.

    `step` measures the parts of a bias, with variances `noise`. `prior` is their covariance, up
    to one of `_SIZES`.
    """
    unit = float(np.trace(prior))
    if not (0 < unit < np.inf and np.isfinite(step + noise).all()):
        return np.zeros(len(step)), unit if unit > 0 else 0.0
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
    return mean, unit * float(chances @ (left + ((shares - mean) @ step) ** 2))


def effective(estimator: Estimator, reading: Reading) -> tuple[float, float]:
    """The effective sample size of its weights, and their mean."""
    w, squares, count = (float(reading.mean(term)[0]) for term in estimator.weight_terms)
    ess = reading.requests * w * w / (squares * count) if 0 < squares < np.inf else 0.0
    return ess, w / count


def toward(
    current: Estimator, target: Estimator, reading: Reading, bias: float, spread: float
) -> tuple[Estimator, float, float]:
    """`current`, moved toward `target`; the share of the way; and the variance of the rest.

    `bias` is the expected size of the gap between their means, and `spread` the standard
    deviation of what `target` weights.
    """
    step = reading.value(target) - reading.value(current)
    ess, mean = effective(target, reading)
    # The jackknife cannot see large weights that met no reward, or that never turned up.
    floor = math.inf
    if ess:
        floor = spread**2 * (
            (1 / ess - 1 / reading.requests) * (1 + _SHAKY / ess) + (1 - mean) ** 2
        )
    noise = max(reading.error(step) ** 2, floor)
    shares, doubt = shrink(step[:1], np.array([noise]), np.array([[bias**2]]))
    share, split = float(shares[0]), len(current.terms)
    if share < _SLIGHT:
        return current, 0.0, doubt

    def value(*means: Floats) -> Floats:
        return (1 - share) * current.value(*means[:split]) + share * target.value(*means[split:])

    moved = replace(current, terms=(*current.terms, *target.terms), value=value)
    return moved, share, doubt + share**2 * (noise - reading.error(step) ** 2)


def mattering(lifts: Floats, noise: Floats) -> Floats:
    """The chance that each slot matters, from its lift and that lift's variance.

    Some share of the slots have lifts scattered around one value, and the others have none.
    Both that share and that value are averaged over.
    """
    usual = np.abs(lifts).max() * np.linspace(-1, 1, 40)[:, None]

    def density(mean: Floats, variance: Floats) -> Floats:
        return np.asarray(-((lifts - mean) ** 2 / variance + np.log(variance)) / 2)

    some = np.log(_MATTERING) + density(usual, noise + usual**2 / 4)
    either = np.logaddexp(some, np.log1p(-_MATTERING) + density(0 * lifts, noise))
    logs = either.sum(axis=2)
    chances = np.exp(logs - logs.max())
    return np.asarray(np.einsum("ij,ijk->k", chances / chances.sum(), np.exp(some - either)))


def with_errors(estimator: Estimator, *errors: Floats) -> Estimator:
    """With errors that no request shows: each replicate of the jackknife takes one draw of them."""
    draws, variance = np.sum(errors, axis=0), np.mean(np.square(errors), axis=1).sum()

    def value(*means: Floats) -> Floats:
        replicates = estimator.value(*means)
        shifts = np.resize(draws, len(replicates) - 1)
        shifts -= shifts.mean()
        shifts *= np.sqrt(variance / (shifts @ shifts or 1.0))
        return np.asarray(replicates + np.append(0.0, shifts))

    return replace(estimator, value=value)
