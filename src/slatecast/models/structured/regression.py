"""Bayesian regression, linear or logistic, with a prior variance for each group of columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.special import expit

from slatecast.arrays import Floats, Ints, Mask
from slatecast.models.structured.slates import Matrix, Sparse

#: Keeps the normal equations solvable where the rewards are an exact function of the columns.
_LEAST_NOISE = 1e-4
_UPDATES = 5
#: The weight, in coefficients, of the belief that a lasting group is about as large as its noise.
_BELIEF = 0.5


@dataclass(frozen=True)
class Columns:
    """Dense columns and then sparse ones."""

    dense: Floats
    rest: Sparse

    @classmethod
    def of(cls, blocks: Sequence[Matrix]) -> "Columns":
        """The dense blocks must come first."""
        dense = [block for block in blocks if isinstance(block, np.ndarray)]
        rest = [block for block in blocks if not isinstance(block, np.ndarray)]
        return cls(np.hstack(dense), sparse.hstack(rest, format="csr"))

    def __getitem__(self, rows: Mask) -> "Columns":
        return Columns(self.dense[rows], self.rest[rows])

    def __matmul__(self, coefficients: Floats) -> Floats:
        split = self.dense.shape[1]
        return np.asarray(self.dense @ coefficients[:split] + self.rest @ coefficients[split:])

    def sums(self, values: Floats) -> Floats:
        return np.concatenate([self.dense.T @ values, self.rest.T @ values])

    def gram(self, weights: Floats) -> Floats:
        root = np.sqrt(weights)
        dense, rest = self.dense * root[:, None], sparse.diags_array(root) @ self.rest
        across = rest.T @ dense
        return np.block([[dense.T @ dense, across.T], [across, (rest.T @ rest).toarray()]])


@dataclass(frozen=True)
class Link:
    """Rewards are 0 or 1 if `logistic`, and otherwise standardised."""

    logistic: bool

    def mean(self, index: Floats) -> Floats:
        return np.asarray(expit(index)) if self.logistic else index

    def slope(self, mean: Floats) -> Floats:
        return mean * (1 - mean) + 1e-9 if self.logistic else np.ones_like(mean)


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

    @cached_property
    def fitted(self) -> Floats:
        return self.link.mean(self.x @ self.coefficients)

    @property
    def _penalties(self) -> Floats:
        return np.asarray(self.noise / self.variances[self.groups])

    def improved(self, lasting: Mask) -> "Regression":
        """One Newton step, with the variances that maximise the evidence (MacKay, 1992).

        The variances of `lasting` groups are kept from vanishing.
        """
        gram = self.x.gram(self.link.slope(self.fitted))
        gradient = self.x.sums(self.y - self.fitted)
        squares = float(((self.y - self.fitted) ** 2).sum())
        variances, noise, groups = self.variances, self.noise, self.groups
        # A coefficient's squared standard error, had the group the residuals to itself.
        faint = np.bincount(groups) / np.bincount(groups, np.diag(gram))
        for _ in range(_UPDATES):
            penalties = noise / variances[groups]
            root = lapack.dtrtri(lapack.dpotrf(gram + np.diag(penalties), overwrite_a=True)[0])[0]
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
                noise = max(left / max(len(self.y) - freedom.sum(), 1.0), _LEAST_NOISE)
        if self.link.logistic:  # a full step overshoots where rewards are rare
            step /= max(float(np.quantile(np.abs(self.x @ step), 0.99)) / 2, 1.0)
        coefficients = self.coefficients + step
        return replace(
            self, variances=variances, coefficients=coefficients, noise=noise, freedom=freedom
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
        grams = [self.x[own].gram(slopes[own]) for own in masks]
        whole, pull = sum(grams) + np.diag(self._penalties), self._penalties * self.coefficients
        steps = [
            cho_solve(cho_factor(whole - gram), self.x.sums(residuals * ~own) - pull)
            for gram, own in zip(grams, masks, strict=True)
        ]
        coefficients = self.coefficients[:, None] + np.column_stack(steps)
        index = (self.x @ coefficients)[np.arange(len(folds)), folds]
        held = self.y - self.link.mean(index)
        users = sparse.csr_array((held, (clusters, np.arange(len(held)))))
        scores = np.hstack([np.asarray(users @ self.x.dense), (users @ self.x.rest).toarray()])
        noise = scores.T @ rng.choice([-1.0, 1.0], (len(scores), draws))
        prior = np.sqrt(self.noise * self._penalties)[:, None] * rng.normal(size=noise.shape)
        return coefficients, index, cho_solve(cho_factor(whole), noise + prior)
