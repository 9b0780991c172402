"""Penalised weighted least squares, with priors from the evidence: Newton's step for any model.

A design's core columns are solved exactly. The others, which may be millions, are solved by
conjugate gradients, and their posterior variances come from the diagonal alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack

from slatecast.arrays import Floats, Ints, Mask

#: The variance that a group adds to a row's index, before any evidence.
_FIRST_VARIANCE = 0.1
#: The weight, in coefficients, of the belief that a lasting group is about as large as its noise.
_BELIEF = 0.5
#: Keeps the normal equations solvable where the rewards are an exact function of the columns.
_LEAST_NOISE = 1e-4
#: The most that a damped step moves the index of 99% of the rows.
_STRIDE = 2.0


class Design(ABC):
    """A linear map X from coefficients to the rows' indexes."""

    #: Each column's group, from 0. A group's coefficients share a prior variance.
    groups: Ints
    #: The columns whose products `gram` gives.
    core: Ints = np.arange(0)

    @abstractmethod
    def forward(self, coefficients: Floats) -> Floats: ...

    @abstractmethod
    def backward(self, values: Floats) -> Floats:
        """Xᵀ times a value for each row."""

    @abstractmethod
    def diagonal(self, weights: Floats) -> Floats:
        """Of XᵀWX."""

    def outer_diagonal(self, weights: Floats) -> Floats:
        """The same, outside the core."""
        return np.delete(self.diagonal(weights), self.core)

    def gram(self, weights: Floats) -> Floats:
        """XᵀWX, among the core columns."""
        return np.zeros((0, 0))

    def normal(self, weights: Floats, gram: Floats, is_many: bool) -> Callable[[Floats], Floats]:
        """XᵀWX times a vector, or if `is_many` a matrix."""
        return lambda values: self.backward((self.forward(values).T * weights).T)


@dataclass(frozen=True)
class Curvature:
    """XᵀWX, which is most of the work of a step, and changes little from one to the next."""

    design: Design
    weights: Floats
    gram: Floats

    @classmethod
    def of(cls, design: Design, weights: Floats) -> "Curvature":
        """`weights` are each row's information about its index: p(1 − p) for a logistic one."""
        return cls(design, weights, design.gram(weights))

    @cached_property
    def diagonal(self) -> Floats:
        core, size = self.design.core, len(self.design.groups)
        diagonal = np.empty(size)
        diagonal[core] = np.diag(self.gram)
        if len(core) < size:
            diagonal[np.delete(np.arange(size), core)] = self.design.outer_diagonal(self.weights)
        return diagonal

    def without(self, rows: Mask) -> "Curvature":
        gram = self.gram - self.design.gram(self.weights * rows)
        return Curvature(self.design, self.weights * ~rows, gram)


def is_stale(old: Floats, weights: Floats) -> bool:
    """Work on the rows' weights serves until 1% of them are off by a quarter."""
    return bool(np.mean(np.abs(weights - old) > 0.25 * old) > 0.01)


class Precision:
    """XᵀWX plus a penalty for each column: the inverse of the posterior's covariance."""

    def __init__(self, curvature: Curvature, penalties: Floats) -> None:
        self.curvature, self.penalties, self._core = curvature, penalties, curvature.design.core
        whole = curvature.gram.copy().T  # LAPACK works in place only in column order
        np.fill_diagonal(whole, np.diag(whole) + penalties[self._core])
        self._root = cholesky(whole, overwrite_a=True, check_finite=False)

    def variances(self) -> Floats:
        """The diagonal of the inverse."""
        variances = 1 / (self.curvature.diagonal + self.penalties)
        if len(self._core):
            inverse = lapack.dtrtri(self._root)[0]
            variances[self._core] = np.einsum("ij,ij->i", inverse, inverse)
        return variances

    def solve_core(self, values: Floats) -> Floats:
        """Among the core columns, with the others held fixed."""
        return np.asarray(cho_solve((self._root, False), values, check_finite=False))

    def solve(
        self, values: Floats, start: Floats | None = None, tolerance: float = 1e-4, steps: int = 100
    ) -> Floats:
        """The inverse times a vector, or a matrix: SciPy's conjugate gradients take only one.

        So `g @ solve(g)` is the posterior variance of `g @ coefficients`.
        """
        if len(self._core) == len(values):
            return self._roughly(values)
        of = self.curvature
        normal = of.design.normal(of.weights, of.gram, values.ndim > 1)

        def times(values: Floats) -> Floats:
            return normal(values) + (values.T * self.penalties).T

        solved = np.zeros_like(values) if start is None else start
        left = values if start is None else values - times(start)
        direction = rough = self._roughly(left)
        size, enough = _dots(left, rough), tolerance**2 * _dots(values, self._roughly(values))
        for _ in range(steps):
            if (size <= enough).all():
                break
            image = times(direction)
            length = size / (_dots(direction, image) + 1e-300)
            solved, left = solved + length * direction, left - length * image
            last, size = size, _dots(left, rough := self._roughly(left))
            direction = rough + size / (last + 1e-300) * direction
        return solved

    def _roughly(self, values: Floats) -> Floats:
        solved = (values.T / (self.curvature.diagonal + self.penalties)).T
        if len(self._core):
            solved[self._core] = self.solve_core(values[self._core])
        return solved


def _dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("i...,i...->...", a, b))


@dataclass(frozen=True)
class Posterior:
    #: By column: the mean, the variance, and the share of the prior's that the data has removed.
    coefficients: Floats
    variances: Floats
    freedom: Floats
    #: By group: the prior variance, whether it is left as it is, and whether it may not vanish.
    priors: Floats
    fixed: Mask
    lasting: Mask
    #: The dispersion: 1 for a true likelihood.
    noise: float = 1.0

    @classmethod
    def before(cls, design: Design, weights: Floats) -> "Posterior":
        """The prior, in which every group counts alike. `weights` are those of the rows."""
        spreads = np.bincount(design.groups, design.diagonal(weights)) / weights.sum()
        priors, zeros = _FIRST_VARIANCE / np.maximum(spreads, 1e-3), np.zeros(len(design.groups))
        none = np.zeros(len(priors), dtype=bool)
        return cls(zeros, priors[design.groups], zeros, priors, none, none)

    def evidence(self) -> Floats:
        """Each coefficient's log Bayes factor against 0, were the others known."""
        return (self.coefficients**2 / self.variances + np.log1p(1e-12 - self.freedom)) / 2

    def precision(self, curvature: Curvature) -> Precision:
        """In units of `noise`."""
        return Precision(curvature, self.noise / self.priors[curvature.design.groups])


def newton_step(
    last: Posterior,
    curvature: Curvature,
    scores: Floats,
    *,
    updates: int = 1,
    damped: bool = True,
    misfit: tuple[float, float] | None = None,
    inflation: Floats | float = 1.0,
) -> Posterior:
    """One step, with `updates` of the priors toward the greatest evidence (MacKay, 1992).

    `scores` are the slopes of the log likelihood in each row's index, such as y − p. A full step
    overshoots where rewards are rare, unless it is `damped`. With `misfit`, the sum of squared
    Pearson residuals and their number, the noise is estimated too. `inflation` is how much
    noisier each coefficient is than the curvature says.
    """
    design, groups = curvature.design, curvature.design.groups
    gradient, priors, noise, step = design.backward(scores), last.priors, last.noise, None
    # A coefficient's squared standard error, had its group the residuals to itself.
    faint = (np.bincount(groups) + 1e-9) / (np.bincount(groups, curvature.diagonal) + 1e-9)
    belief = _BELIEF * last.lasting
    for _ in range(max(updates, 1)):
        penalties = noise * inflation / priors[groups]
        precision = Precision(curvature, penalties)
        step = precision.solve(gradient - penalties * last.coefficients, step, 1e-2, 12)
        reached, left = last.coefficients + step, penalties * precision.variances()
        variances, freedom = left * priors[groups], (1 - left).clip(0)
        if updates:
            sizes = np.bincount(groups, reached**2) + belief * noise * faint
            found = sizes / (np.bincount(groups, freedom) + belief).clip(1e-9)
            priors = np.where(last.fixed, priors, found.clip(*np.outer([1e-6, 1e6], noise * faint)))
        if misfit:
            squares, count = misfit[0] - step @ (gradient + penalties * reached), misfit[1]
            noise = max(float(squares / max(count - freedom.sum(), count / 10)), _LEAST_NOISE)
    assert step is not None
    if damped and (moves := np.abs(design.forward(step))).max() > _STRIDE:
        step /= max(float(np.quantile(moves, 0.99)) / _STRIDE, 1.0)
    moved = replace(last, coefficients=last.coefficients + step, priors=priors, noise=noise)
    return replace(moved, variances=variances, freedom=freedom)
