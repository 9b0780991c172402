"""Cross-fitting: no request is predicted by a fit that saw its user."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.models.learner import Report

T = TypeVar("T")

FOLDS = 5


def user_folds(clusters: Keys, count: int = FOLDS) -> Ints:
    return (clusters % np.uint64(count)).astype(np.int64)


def validation_rows(clusters: Keys) -> Mask:
    """A fifth of the users of every fold, for a fit that has to choose where to stop."""
    return np.asarray(user_folds(clusters // np.uint64(FOLDS)) == 0)


def cross_fit(
    folds: Ints, fit: Callable[[int, Mask], T], report: Report | None = None, count: int = FOLDS
) -> list[T]:
    """For each fold, `fit` of its number and the rows outside it."""
    fits = []
    for fold in range(count):
        fits.append(fit(fold, folds != fold))
        if report:
            report(fold + 1, count)
    return fits


def held_out(fits: Sequence[T], folds: Ints, predict: Callable[[T, Ints], Floats]) -> Floats:
    """For each row, what `predict` makes of it with the fit of its own fold."""
    members = [np.flatnonzero(folds == fold) for fold in range(len(fits))]
    parts = [predict(fit, rows) for fit, rows in zip(fits, members, strict=True) if len(rows)]
    values = np.empty((len(folds), *parts[0].shape[1:]))
    values[np.concatenate(members)] = np.concatenate(parts)
    return values
