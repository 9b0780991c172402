"""Reward regression: a fit to the log as it is, and then weighted fits of what that left.

Rewards are scaled to [0, 1] and fitted through a logistic link, by quasi-likelihood. Each block
of W has a prior variance that the evidence sets (MacKay, 1992), so nothing is tuned on held-out
rows. Where the first fit is unbiased, the others find no evidence and leave it alone.
"""

from dataclasses import dataclass, replace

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
#: The range of weights whose logs count as surprise.
_SURPRISES = 1e-4, 1e4
_LEAST_CAP = 5.0
#: The square of the standard errors by which the effect of surprise must differ from 0.
_CLEAR = 4.0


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
    #: Uncapped, toward the uniform policy. None for an unweighted fit.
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


def regress(rows: Rows, cap: float | None) -> Fit:
    """Without a `cap`, each weighted fit takes one that suits its noise."""
    y, starts = (rows.reward - rows.reward.min()) / (np.ptp(rows.reward) or 1.0), rows.starts
    if not y.any():
        return Fit(np.zeros(rows.basis.shape), np.zeros(rows.basis.shape), 0.0, y)
    design, ones = Design(rows, starts), np.ones(len(starts))
    sizes = np.diff(starts, append=len(y))
    plain = _fit(design, rows.basis, y[starts], ones, logit(y[starts].mean()) * ones)
    odds = plain.odds.repeat(sizes)
    if rows.weight is None:
        return replace(plain, odds=odds)
    surprise = np.add.reduceat(np.log(rows.weight.clip(*_SURPRISES)), starts)
    informed = odds + _selection(design, plain, y[starts], surprise).repeat(sizes)
    # Slot by slot, with the other slots held at the first fit, so that a slate's reward needs
    # only each slot's own weight and not their product.
    design = design if rows.per_item else Design(rows, np.arange(len(y)))
    weights, fits = rows.weight, [plain]

    def refit(target: Floats, start: Floats, limit: float) -> None:
        capped = weights.clip(max=cap or limit)
        fits.append(_fit(design, rows.basis, target, capped / capped.mean(), start))

    # Doubly robust: the smooth part of the bias bears large weights, and the noisy rest does not.
    if (informed != odds).any():
        refit(expit(informed), odds, usual_cap(len(y)))
    refit(y, informed, _residual_cap(y - expit(informed), rows))
    coefficients = np.sum([fit.coefficients for fit in fits], axis=0)
    return Fit(
        coefficients,
        np.hypot.reduce([fit.deviations for fit in fits]),
        max(plain.evidence, fits[-1].evidence),
        odds + design.forward(coefficients - plain.coefficients),
    )


def usual_cap(rows: int) -> float:
    """With a cap in proportion to √n, bias and variance vanish together (Ionides, 2008)."""
    return 0.5 * float(np.sqrt(rows))


def _residual_cap(residuals: Floats, rows: Rows) -> float:
    """The same, where n is what one item's effect rests on: for rare clicks, its clicks."""
    effective = (residuals @ residuals) ** 2 / ((residuals**4).sum() + 1e-300)
    items = len(rows.basis.item.vocabulary.levels["item"])
    return max(_LEAST_CAP, float(np.sqrt(effective / items)))


def _selection(design: Design, plain: Fit, y: Floats, surprise: Floats) -> Floats:
    """What the logger's surprise at an item, its log weight, adds to the log odds of a reward.

    A logger that knows more than the model shows it in its propensities. This is one step of the
    fit with that as one more term, shrunk to 0 unless it stands out from its noise.
    """
    mean, surprise = expit(plain.odds), surprise - surprise.mean()
    curvature = mean * (1 - mean) + 1e-9
    penalties = (y - mean) @ (y - mean) / curvature.sum() / plain.deviations.ravel() ** 2 + 1e-9
    diagonal, gradient = design.squared().backward(curvature), design.backward(curvature * surprise)
    rest = surprise - design.forward(_solve(design, curvature, diagonal, penalties, gradient))
    scores = rest * (y - mean)
    kept = max(0.0, 1 - float(_CLEAR * (scores @ scores) / (scores.sum() ** 2 + 1e-300)))
    return np.asarray(kept * scores.sum() / (curvature @ rest**2 + 1e-9) * rest)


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
        penalties = max(float(noise), 1e-9) * inflation / variances
        gradient = design.backward(weight * (y - mean)) - penalties * w
        step = _solve(design, curvature, diagonal, penalties, gradient)
        moves = design.forward(step)
        size = _STRIDE / max(_STRIDE, float(np.sqrt(weight @ moves**2 / len(y))))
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
