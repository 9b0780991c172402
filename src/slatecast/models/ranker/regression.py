"""Reward regression: a fit to the log as it is, and then weighted fits of what that left.

Rewards are scaled to [0, 1] and fitted through a logistic link, by quasi-likelihood. Each block
of W has a prior variance that the evidence sets (MacKay, 1992), so nothing is tuned on held-out
rows. Where the first fit is unbiased, the others find no evidence and leave it alone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from slatecast.arrays import Floats, Ints, Mask
from slatecast.models.glm import Family, Glm
from slatecast.models.ranker.basis import Basis
from slatecast.models.ridge import Curvature, Design, Posterior

#: The log Bayes factor below which a fold's fit is taken for noise, and scores all items alike.
#: Folds train on each other, so without this they would confirm each other's luck.
LEAST_EVIDENCE = 3.0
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

    def scores(self, coefficients: Floats) -> Floats:
        """Of each row, without the terms that are the same for all the items of its list."""
        telling = coefficients * self.basis.telling[:, None]
        return Bilinear(self, np.arange(len(self.item))).forward(telling)

    @property
    def starts(self) -> Ints:
        """The first row of each reward."""
        return np.flatnonzero((np.diff(self.request, prepend=-1) != 0) | self.per_item)


@dataclass(frozen=True)
class RankerFit:
    #: W, by [item term, context term].
    coefficients: Floats
    #: The prior standard deviation of each.
    deviations: Floats
    #: The log of the Bayes factor in favour of items mattering at all.
    evidence: float
    #: The log odds of each row's reward.
    odds: Floats
    #: Each row's reward from 0 to 1, and its weight in the last fit.
    y: Floats
    weight: Floats


class Bilinear(Design):
    """The linear map from W to a sum of scores over each run of rows."""

    def __init__(self, rows: Rows, starts: Ints) -> None:
        basis, width = rows.basis, rows.basis.shape[1]
        blocks = basis.item.groups[:, None] * (basis.context.groups[-1] + 1) + basis.context.groups
        cells = (rows.item * width).astype(np.int32)[:, None] + np.arange(width, dtype=np.int32)
        offsets = (np.append(starts, len(rows.item)) * width).astype(np.int32)
        self.groups, self._width, self._items = blocks.ravel(), width, rows.items
        self._cells = sparse.csr_array(
            (rows.contexts[rows.request].ravel(), cells.ravel(), offsets),
            (len(starts), rows.items.shape[0] * width),
        )

    def forward(self, coefficients: Floats) -> Floats:
        by_item = self._items @ coefficients.astype(np.float32).reshape(-1, self._width)
        return np.asarray(self._cells @ by_item.ravel(), dtype=np.float64)

    def backward(self, values: Floats) -> Floats:
        return self._sums(self._transposed, values)

    def diagonal(self, weights: Floats) -> Floats:
        return self._sums(self._squared, weights)

    @cached_property
    def _transposed(self) -> list[Any]:
        return [self._items.T, self._cells.T]

    @cached_property
    def _squared(self) -> list[Any]:
        return [
            sparse.csc_array((m.data**2, m.indices, m.indptr), m.shape) for m in self._transposed
        ]

    def _sums(self, transposed: list[Any], values: Floats) -> Floats:
        items, cells = transposed
        by_item = (cells @ values.astype(np.float32)).reshape(-1, self._width)
        return np.asarray(items @ by_item, dtype=np.float64).ravel()


def regress(rows: Rows, cap: float | None) -> RankerFit:
    """Without a `cap`, each weighted fit takes one that suits its noise."""
    y, starts = (rows.reward - rows.reward.min()) / (np.ptp(rows.reward) or 1.0), rows.starts
    shape = rows.basis.shape
    if not y.any():
        return RankerFit(np.zeros(shape), np.zeros(shape), 0.0, y, y, np.ones(len(y)))
    design, sizes = Bilinear(rows, starts), np.diff(starts, append=len(y))
    glm = Glm(design, y[starts], Family.QUASI_BINOMIAL, logit(y[starts].mean()))
    fits = [plain := glm.fit()]
    odds, capped = glm.index(plain.coefficients).repeat(sizes), np.ones(len(y))
    if (weights := rows.weight) is not None:
        surprise = np.add.reduceat(np.log(weights.clip(*_SURPRISES)), starts)
        informed = odds + _selection(glm, plain, surprise).repeat(sizes)
        # Slot by slot, with the other slots held at the first fit, so that a slate's reward needs
        # only each slot's own weight and not their product.
        design = design if rows.per_item else Bilinear(rows, np.arange(len(y)))
        # Doubly robust: the smooth part of the bias bears large weights; the noisy rest does not.
        parts = [(expit(informed), odds, usual_cap(len(y)))] if (informed != odds).any() else []
        for target, offset, limit in (
            *parts,
            (y, informed, _residual_cap(y - expit(informed), rows)),
        ):
            capped = weights.clip(max=cap or limit)
            glm = Glm(design, target, Family.QUASI_BINOMIAL, offset, weights=capped / capped.mean())
            fits.append(glm.fit())
        odds = odds + design.forward(np.sum([fit.coefficients for fit in fits[1:]], axis=0))
    return RankerFit(
        np.sum([fit.coefficients for fit in fits], axis=0).reshape(shape),
        np.sqrt(np.sum([fit.priors for fit in fits], axis=0))[design.groups].reshape(shape),
        max(fit.evidence().reshape(shape)[rows.basis.telling].sum() for fit in (plain, fits[-1])),
        odds,
        y,
        capped,
    )


def sharpness(scores: Floats) -> float:
    """The factor that gives scores a standard deviation of 2, at which a softmax explores."""
    return 2.0 / (float(scores.std()) or 1.0)


def usual_cap(rows: int) -> float:
    """With a cap in proportion to √n, bias and variance vanish together (Ionides, 2008)."""
    return 0.5 * float(np.sqrt(rows))


def _residual_cap(residuals: Floats, rows: Rows) -> float:
    """The same, where n is what one item's effect rests on: for rare clicks, its clicks."""
    effective = (residuals @ residuals) ** 2 / ((residuals**4).sum() + 1e-300)
    items = len(rows.basis.item.vocabulary.levels["item"])
    return max(_LEAST_CAP, float(np.sqrt(effective / items)))


def _selection(glm: Glm, plain: Posterior, surprise: Floats) -> Floats:
    """What the logger's surprise at an item, its log weight, adds to the log odds of a reward.

    A logger that knows more than the model shows it in its propensities. This is one step of the
    fit with that as one more term, shrunk to 0 unless it stands out from its noise.
    """
    y, mean = glm.y, expit(glm.index(plain.coefficients))
    design, curvature, surprise = glm.design, glm.family.slope(mean), surprise - surprise.mean()
    precision = plain.precision(Curvature.of(design, curvature))
    explained = precision.solve(design.backward(curvature * surprise), tolerance=1e-2, steps=12)
    rest = surprise - design.forward(explained)
    scores = rest * (y - mean)
    kept = max(0.0, 1 - float(_CLEAR * (scores @ scores) / (scores.sum() ** 2 + 1e-300)))
    return np.asarray(kept * scores.sum() / (curvature @ rest**2 + 1e-9) * rest)
