"""Bayesian regression, linear or logistic, with a prior variance for each group of columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.special import expit

from slatecast.arrays import Floats, Ints, Mask
from slatecast.models.structured.columns import Columns

#: Keeps the normal equations solvable where the rewards are an exact function of the columns.
_LEAST_NOISE = 1e-4
_UPDATES = 5
#: The weight, in coefficients, of the belief that a lasting group is about as large as its noise.
_BELIEF = 0.5


def stale(old: Floats, weights: Floats) -> bool:
    """Work on the rows' weights serves until 1% of them are off by a quarter."""
    return bool(np.mean(np.abs(weights / old - 1) > 0.25) > 0.01)


@dataclass(frozen=True)
class Link:
    """Rewards are 0 or 1 if `logistic`, and otherwise standardised."""

    logistic: bool

    def mean(self, index: Floats) -> Floats:
        return np.asarray(expit(index)) if self.logistic else index

    def slope(self, mean: Floats) -> Floats:
        return mean * (1 - mean) + 1e-9 if self.logistic else np.ones_like(mean)


@dataclass(frozen=True)
class Curvature:
    """XᵀWX, which is most of the work of a fit, and changes little from one to the next."""

    weights: Floats
    gram: Floats
    #: Where each of a regression's columns is in `gram`, or -1.
    places: Ints


@dataclass(frozen=True)
class Regression:
    x: Columns
    y: Floats
    link: Link
    #: Each column's group. Group 0 is the intercept, whose variance is left as it is.
    groups: Ints
    variances: Floats
    coefficients: Floats
    noise: float
    #: How many of each group's coefficients the data determines.
    freedom: Floats | None = None
    curvature: Curvature | None = None

    @cached_property
    def fitted(self) -> Floats:
        return self.link.mean(self.x @ self.coefficients)

    @property
    def _penalties(self) -> Floats:
        return np.asarray(self.noise / self.variances[self.groups])

    def _curved(self) -> Curvature:
        weights, old = self.link.slope(self.fitted), self.curvature
        places = np.arange(len(self.groups))
        if old is None or stale(old.weights, weights):
            return Curvature(weights, self.x.gram(weights), places)
        gram, known = old.gram[np.ix_(old.places, old.places)], old.places >= 0
        if not known.all():
            gram = np.where(np.outer(known, known), gram, self.x.gram(old.weights, known))
        return Curvature(old.weights, gram, places)

    def improved(self, lasting: Mask) -> "Regression":
        """One Newton step, with the variances that maximise the evidence (MacKay, 1992).

        The variances of `lasting` groups are kept from vanishing.
        """
        curvature = self._curved()
        gram, gradient = curvature.gram, self.x.sums(self.y - self.fitted)
        squares = float(((self.y - self.fitted) ** 2).sum())
        variances, noise, groups = self.variances, self.noise, self.groups
        # A coefficient's squared standard error, had the group the residuals to itself.
        faint = np.bincount(groups) / np.bincount(groups, np.diag(gram))
        for _ in range(_UPDATES):
            penalties = noise / variances[groups]
            whole = gram.copy().T  # LAPACK works in place only in column order
            np.fill_diagonal(whole, np.diag(gram) + penalties)
            root = lapack.dtrtri(lapack.dpotrf(whole, overwrite_a=True)[0], overwrite_c=True)[0]
            step = root @ ((gradient - penalties * self.coefficients) @ root)
            freedom = np.bincount(groups, 1 - penalties * np.einsum("ij,ij->i", root, root)).clip(
                1e-9
            )
            sizes, belief = np.bincount(groups, (self.coefficients + step) ** 2), _BELIEF * lasting
            updated = (sizes + belief * noise * faint) / (freedom + belief)
            variances = np.append(
                variances[0], updated.clip(1e-6 * noise * faint, 1e6 * noise * faint)[1:]
            )
            if not self.link.logistic:
                left = squares - step @ (2 * gradient - gram @ step)
                noise = max(float(left / max(len(self.y) - freedom.sum(), 1.0)), _LEAST_NOISE)
        if self.link.logistic:  # a full step overshoots where rewards are rare
            step /= max(float(np.quantile(np.abs(self.x @ step), 0.99)) / 2, 1.0)
        coefficients = self.coefficients + step
        return Regression(
            self.x, self.y, self.link, groups, variances, coefficients, noise, freedom, curvature
        )

    def cross_fitted(
        self, folds: Ints, count: int, clusters: Ints, draws: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Coefficients without each fold, each row's held-out index, and draws of their error.

        The draws are a wild bootstrap of the users' held-out residuals, plus draws from the
        prior. So they allow for returning users, unequal noise, and what shrinkage hides.
        """
        slopes, residuals = self.link.slope(self.fitted), self.y - self.fitted
        masks = [folds == fold for fold in range(count)]
        grams = [self.x.gram(slopes * own) for own in masks]
        whole, pull = sum(grams) + np.diag(self._penalties), self._penalties * self.coefficients
        steps = [
            cho_solve(cho_factor(whole - gram), self.x.sums(residuals * ~own) - pull)
            for gram, own in zip(grams, masks, strict=True)
        ]
        coefficients = self.coefficients[:, None] + np.column_stack(steps)
        index = (self.x @ coefficients)[np.arange(len(folds)), folds]
        held = self.y - self.link.mean(index)
        users = sparse.csr_array((held, (clusters, np.arange(len(held)))))
        scores = self.x.sums(users)
        noise = scores.T @ rng.choice([-1.0, 1.0], (len(scores), draws))
        prior = np.sqrt(self.noise * self._penalties)[:, None] * rng.normal(size=noise.shape)
        return coefficients, index, cho_solve(cho_factor(whole), noise + prior)
