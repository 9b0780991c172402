"""Reward regression: a fit to the log as it is, and then a weighted fit of what that left.

Rewards are scaled to [0, 1] and fitted through a logistic link, by quasi-likelihood. Each block
of W has a prior variance that the evidence sets (MacKay, 1992), so nothing is tuned on held-out
rows. Where the first fit is unbiased, the second finds no evidence and leaves it alone.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, logit

from slatecast.arrays import Floats, Ints, Mask
from slatecast.models.ranker.basis import Basis

_ROUNDS, _STEPS = 6, 12
#: The variance that each block adds to the log odds, before any evidence.
_FIRST_VARIANCE = 0.1
#: The most that one of Newton's steps may move the log odds, in root mean square.
_STRIDE = 1.0


@dataclass(frozen=True)
class Rows:
    """Shown items. Those of a request are adjacent."""

    basis: Basis
    #: The basis of each distinct item in a slot, and of each request.
    items: "sparse.csr_array[np.float32]"
    contexts: Floats
    #: For each row, its place among those.
    item: Ints
    request: Ints
    #: A slate's reward is repeated on its rows.
    reward: Floats
    per_item: bool
    #: Capped, toward the uniform policy. None for an unweighted fit.
    weight: Floats | None

    def take(self, requests: Mask) -> "Rows":
        kept = requests[self.request]
        weight = None if self.weight is None else self.weight[kept]
        columns = self.item[kept], self.request[kept], self.reward[kept]
        return Rows(self.basis, self.items, self.contexts, *columns, self.per_item, weight)

    @property
    def starts(self) -> Ints:
        """The first row of each reward."""
        return np.flatnonzero((np.diff(self.request, prepend=-1) != 0) | self.per_item)


@dataclass(frozen=True)
class Fit:
    #: W, by [item term, context term].
    coefficients: Floats
    #: The prior standard deviation of each.
    deviations: Floats
    #: The log of the Bayes factor in favour of items mattering at all.
    evidence: float
    #: The log odds of each row's reward.
    odds: Floats


class Design:
    """The linear map from W to a sum of scores over each run of rows."""

    def __init__(self, rows: Rows, starts: Ints) -> None:
        self.shape, self.items = rows.basis.shape, rows.items
        width = self.shape[1]
        cells = (rows.item * width).astype(np.int32)[:, None] + np.arange(width, dtype=np.int32)
        offsets = (np.append(starts, len(rows.item)) * width).astype(np.int32)
        self.cells = sparse.csr_array(
            (rows.contexts[rows.request].ravel(), cells.ravel(), offsets),
            (len(starts), self.items.shape[0] * width),
        )

    def forward(self, coefficients: Floats) -> Floats:
        by_item = self.items @ coefficients.astype(np.float32).reshape(self.shape)
        return np.asarray(self.cells @ by_item.ravel(), dtype=np.float64)

    def backward(self, values: Floats) -> Floats:
        by_item = (self.cells.T @ values.astype(np.float32)).reshape(-1, self.shape[1])
        return np.asarray(self.items.T @ by_item, dtype=np.float64).ravel()

    def squared(self) -> "Design":
        """With each entry squared, to give the diagonal of a normal matrix."""
        other = object.__new__(Design)
        other.shape = self.shape
        other.items, other.cells = (
            sparse.csr_array((m.data**2, m.indices, m.indptr), m.shape)
            for m in (self.items, self.cells)
        )
        return other


def unit(rewards: Floats) -> Floats:
    return (rewards - rewards.min()) / (np.ptp(rewards) or 1.0)


def regress(rows: Rows) -> Fit:
    y, starts = unit(rows.reward), rows.starts
    if not y.any():
        return Fit(*np.zeros((2, *rows.basis.shape)), 0.0, y)
    design, ones = Design(rows, starts), np.ones(len(starts))
    plain = _fit(design, rows.basis, y[starts], ones, logit(y[starts].mean()) * ones)
    odds = np.repeat(plain.odds, np.diff(starts, append=len(y)))
    if rows.weight is None:
        return Fit(plain.coefficients, plain.deviations, plain.evidence, odds)
    # Slot by slot, with the other slots held at the first fit, so that a slate's reward needs
    # only each slot's own weight and not their product.
    design = design if rows.per_item else Design(rows, np.arange(len(y)))
    change = _fit(design, rows.basis, y, rows.weight / rows.weight.mean(), odds)
    return Fit(
        plain.coefficients + change.coefficients,
        np.hypot(plain.deviations, change.deviations),
        max(plain.evidence, change.evidence),
        change.odds,
    )


def _fit(design: Design, basis: Basis, y: Floats, weight: Floats, odds: Floats) -> Fit:
    """Newton's steps from `odds`, each followed by an update of the priors."""
    blocks = basis.item.groups[:, None] * (basis.context.groups[-1] + 1) + basis.context.groups
    blocks, squares = blocks.ravel(), design.squared()
    spreads = np.bincount(blocks, squares.backward(weight)) / len(y)
    variances = (_FIRST_VARIANCE / np.maximum(spreads, 1e-3))[blocks]
    w, freedom = np.zeros(len(blocks)), np.zeros(1)
    for _ in range(_ROUNDS):
        mean = expit(odds)
        curvature = weight * np.maximum(mean * (1 - mean), 1e-9)
        noise = weight @ (y - mean) ** 2 / curvature.sum() / max(1 - freedom.sum() / len(y), 0.5)
        diagonal = squares.backward(curvature)
        # Weights are not precisions: uneven ones make a coefficient noisier than they suggest.
        inflation = (squares.backward(curvature * weight) + 1e-9) / (diagonal + 1e-9)
        penalties = max(noise, 1e-9) * inflation / variances
        gradient = design.backward(weight * (y - mean)) - penalties * w
        step = _solve(design, curvature, diagonal, penalties, gradient)
        moves = design.forward(step)
        size = _STRIDE / max(_STRIDE, np.sqrt(weight @ moves**2 / len(y)))
        w, odds = w + size * step, odds + size * moves
        freedom = diagonal / (diagonal + penalties)
        gains = w**2 / variances * (1 + diagonal / penalties) - np.log1p(diagonal / penalties)
        variances = (np.bincount(blocks, w**2) / (np.bincount(blocks, freedom) + 1e-9))[blocks]
        variances += 1e-12
    evidence = float(gains.reshape(basis.shape)[basis.telling].sum() / 2)
    return Fit(w.reshape(basis.shape), np.sqrt(variances).reshape(basis.shape), evidence, odds)


def _solve(
    design: Design, curvature: Floats, diagonal: Floats, penalties: Floats, gradient: Floats
) -> Floats:
    def normal(v: Floats) -> Floats:
        return design.backward(curvature * design.forward(v)) + penalties * v

    operator = LinearOperator((len(gradient), len(gradient)), normal, dtype=float)
    scaling = sparse.diags_array(1 / (diagonal + penalties))
    return np.asarray(cg(operator, gradient, rtol=1e-2, maxiter=_STEPS, M=scaling)[0])
