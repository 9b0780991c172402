"""Verdicts that hold at every look: an asymptotic confidence sequence (Waudby-Smith et al., 2024).

Their normal mixture is sharp near one size of log, which must be chosen beforehand. A mean of such
mixtures is a martingale too, so this one averages over every order of magnitude.
"""

import math

import numpy as np

#: The numbers of requests that the mixtures suit.
_SIZES = 10.0 ** np.arange(1, 8)


def level_of_one_look(level: float, requests: int) -> float:
    """Intervals at this level, taken at any number of looks, hold all together at `level`."""
    shares = requests / (requests + _SIZES)
    # At z errors from the truth, the martingale is mean(√(1 − share)·exp(share·z²/2)). By Ville's
    # inequality, the chance that it ever reaches 1 / (1 − level) is at most 1 − level.
    logs = np.log(_SIZES / (requests + _SIZES)) / 2 + math.log((1 - level) / len(_SIZES))
    half_square = float((-logs / shares).min())
    for _ in range(20):  # Newton's method, from above the root of a convex function
        parts = np.exp(logs + shares * half_square)
        half_square -= math.log(parts.sum()) * parts.sum() / (shares @ parts)
    return min(math.erf(math.sqrt(half_square)), 1 - 1e-15)
