"""Cross-fitting: no request is predicted by a fit that saw its user."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from slatecast.arrays import Floats, Ints, Keys, Mask

T = TypeVar("T")

FOLDS = 5


def user_folds(clusters: Keys, count: int = FOLDS) -> Ints:
    return (clusters % np.uint64(count)).astype(np.int64)


def validation_rows(clusters: Keys) -> Mask:
    """A fifth of the users of every fold, for a fit that has to choose where to stop."""
    return np.asarray(user_folds(clusters // np.uint64(FOLDS)) == 0)


def cross_fit(
    folds: Ints, fit: Callable[[Mask], T], report: Callable[[int, int], object] | None = None
) -> list[T]:
    """For each fold, `fit` of the rows outside it."""
    fits = []
    for fold in range(FOLDS):
        fits.append(fit(folds != fold))
        if report:
            report(fold + 1, FOLDS)
    return fits


def held_out(fits: Sequence[T], folds: Ints, predict: Callable[[T, Ints], Floats]) -> Floats:
    """For each row, what `predict` makes of it with the fit of its own fold."""
    values = np.empty(len(folds))
    for fold, fit in enumerate(fits):
        if len(rows := np.flatnonzero(folds == fold)):
            values[rows] = predict(fit, rows)
    return values
