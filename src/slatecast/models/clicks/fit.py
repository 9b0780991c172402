"""Fitting a mean that depends on an index for each unit, and on a few shared parameters.

Each step is the package's penalised Newton step. The rows of a unit are first reduced to one, so
that the cost follows the number of distinct items and not of requests.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.keys import mix
from slatecast.models.clicks.priors import Prior
from slatecast.models.encoding import Matrix, Sparse, indicators
from slatecast.models.matrix import FeatureMatrix
from slatecast.models.ridge import Curvature, Posterior, newton_step

#: Draws of a fit's error. Their spread is within about 9% of the true one.
DRAWS = 64
#: The most observations to work on at a time, which bounds memory.
_AT_ONCE = 2**20
_MOST_STEPS = 30
#: The share of its step that `Prior.within` takes. With all of it, the fit can swing to and fro.
_RELAXED = 0.7
#: The most that a step multiplies a prior variance by.
_GROWTH = 2.0
#: A step that moves the fit by less than this squared error, for each 1,000 columns, is the last.
_SETTLED = 1.0

#: Takes the steps that are done, and the most that there may be.
Report = Callable[[int, int], object]


@dataclass(frozen=True)
class Expansion:
    """The log mean of each row, to first order, and the likelihood in it, to second."""

    mean: Floats
    by_index: Floats
    by_parameters: Sparse
    #: The slope of one observation's log likelihood is `gain` times its residual.
    gain: Floats
    #: The information in one observation.
    weight: Floats


@dataclass(frozen=True)
class Observations:
    #: The unit of each row.
    unit: Ints
    #: The row and outcome of each observation.
    row: Ints
    outcome: Floats | Mask
    #: The user of each run of observations, and its length.
    cluster: Keys
    sizes: Ints

    @cached_property
    def counts(self) -> Floats:
        return np.bincount(self.row, None, len(self.unit)).astype(np.float64)

    @cached_property
    def totals(self) -> Floats:
        return np.asarray(np.bincount(self.row, self.outcome, len(self.unit)), np.float64)


@dataclass(frozen=True)
class Block:
    """Columns of the units' design that share a prior."""

    columns: Matrix
    #: Its prior variance, or None to learn that.
    variance: float | None = None
    #: For an effect of each query, item or pair: their hashes.
    keys: Keys | None = None


@dataclass(frozen=True)
class Fit:
    coefficients: Floats
    parameters: Floats
    #: The prior variance of each block.
    variances: Floats
    #: Draws of the errors in the coefficients and in the parameters, by [either, draw].
    errors: NDArray[np.float32]
    parameter_errors: Floats
    #: The log Bayes factor of each block against its absence.
    evidence: Floats


def scattered(keys: Keys, values: Floats, rows: Ints, size: int) -> Sparse:
    """Sums by [row, draw]. A key adds its values to one draw, with a sign of its own.

    So the mean square over the draws is the sum over the keys of each one's squared total: a
    clustered variance. A key meets the same draw in every log, as its error recurs in each.
    """
    hashes = mix(keys)
    draws = (hashes % np.uint64(DRAWS)).astype(np.int64)
    return sparse.csr_array((values * _signs(hashes), (rows, draws)), (size, DRAWS))


def _signs(hashes: Keys) -> Floats:
    return np.where(hashes >> np.uint64(63), DRAWS**0.5, -(DRAWS**0.5))


def fit(
    blocks: Sequence[Block],
    prior: Prior,
    seen: Observations,
    expand: Callable[[Floats, Floats], Expansion],
    level: float,
    skew: float,
    report: Report = lambda done, total: None,
) -> Fit:
    """`expand` takes the units' indexes and the parameters. The first column is the intercept.

    `level` is where that starts. An uncertain index has the mean outcome of one that is higher by
    `skew` times half its variance, which the effects allow for.
    """
    basis, units = np.hstack([*prior.bases, prior.within]), blocks[0].columns.shape[0]
    padded = [_padded(block.columns, basis.shape[1]) for block in blocks]
    appeal, edges = FeatureMatrix(padded), np.cumsum([b.shape[1] for b in prior.bases])
    size, is_effect = len(appeal.groups), np.array([b.keys is not None for b in blocks])
    counts, totals = seen.counts, seen.totals
    members = indicators(seen.unit, units).T.tocsr()
    posterior, apart = _before(blocks, appeal, prior, level), np.zeros(prior.within.shape[1])
    pace, before = 1.0, np.zeros(basis.shape[1])  # the pace is halved whenever a step turns back
    for step in range(_MOST_STEPS):
        report(step, _MOST_STEPS)
        known = posterior.variances[:size] - posterior.priors[appeal.groups]
        coefficients = posterior.coefficients[:size] + skew / 2 * known * is_effect[appeal.groups]
        whitened = np.append(posterior.coefficients[size:], apart)
        parameters = prior.mean + basis @ whitened
        near = expand(appeal.forward(coefficients)[:units], parameters)
        reduced = _Reduced(members, near, basis, counts * near.weight)
        scores = reduced.scores(near.gain * (totals - counts * near.mean))
        *shared, others = np.split(reduced.columns, edges, axis=1)
        slope = reduced.within_slope(scores) - whitened
        is_held = np.append(np.zeros(edges[-1], bool), apart >= prior.ceilings - 1e-9) & (slope > 0)
        move = _RELAXED * reduced.within_step(slope, is_held)[edges[-1] :]
        move = np.minimum(move, prior.ceilings - apart)
        curvature = Curvature.of(design := FeatureMatrix([*padded, *shared]), reduced.weights)
        scores -= reduced.weights * (others @ move)
        last = posterior
        posterior = newton_step(last, curvature, scores, updates=2 * (step > 0), damped=False)
        change = posterior.coefficients - last.coefficients
        # Far from here the expansion is wrong, and a unit that overshoots to certainty stays there.
        turn = np.append(change[size:], move)
        longest = (
            np.quantile(np.abs(appeal.forward(change[:size])), 0.999),
            np.abs(basis @ turn).max(),
        )
        pace = pace / 2 if turn @ before < -turn @ turn / 2 else min(1.25 * pace, 1.0)
        share, before = pace / max(*longest, 1.0), turn
        priors = posterior.priors.clip(max=last.priors * _GROWTH)
        posterior = replace(
            posterior, coefficients=last.coefficients + share * change, priors=priors
        )
        apart += share * move
        moved = reduced.weights @ (design.forward(change) + others @ move) ** 2
        if step > 1 and moved < _SETTLED * (1 + size / 1_000):
            break

    # The same step, from each user's residuals and a draw of the priors, is a draw of the error.
    precision = posterior.precision(curvature)
    by_row: Sparse = sparse.csr_array((len(counts), DRAWS))
    cluster = seen.cluster.repeat(seen.sizes)
    for start in range(0, len(seen.row), _AT_ONCE):
        row = seen.row[part := slice(start, start + _AT_ONCE)]
        residuals = near.gain[row] * (seen.outcome[part] - near.mean[row])
        by_row = by_row + scattered(cluster[part], residuals, row, len(counts))
    roots = np.append(precision.penalties**0.5, np.ones(len(apart)))
    keys = np.concatenate([b.keys for b in blocks if b.keys is not None])
    columns, is_keyed = np.arange(len(roots)), np.pad(is_effect[appeal.groups], (0, basis.shape[1]))
    pulls = scattered(keys, roots[is_keyed], columns[is_keyed], len(roots)).toarray()
    # A few of the other priors can make most of an error, so these take the draws in turn.
    turns = np.arange(len(roots) - len(keys), dtype=np.uint64)
    pulls[~is_keyed, turns % DRAWS] = roots[~is_keyed] * _signs(mix(turns))
    move, gradient = np.empty((len(apart), DRAWS)), pulls[: size + edges[-1]]
    for some in np.split(np.arange(DRAWS), 8):  # a few at a time, to spare memory
        scores = reduced.scores(by_row[:, some])
        slope = reduced.within_slope(scores) + pulls[size:, some]
        move[:, some] = reduced.within_step(slope)[edges[-1] :]
        gradient[:, some] += design.backward(
            scores - reduced.weights[:, None] * (others @ move[:, some])
        )
    errors = precision.solve(gradient, tolerance=0.02)
    shared_errors = basis @ np.vstack([errors[size:], move])
    variances = posterior.priors[: len(blocks)]
    evidence = np.bincount(appeal.groups, posterior.evidence()[:size]).astype(np.float64)
    draws = errors[:size].astype(np.float32), shared_errors
    return Fit(coefficients, parameters, variances, *draws, evidence)


def _before(
    blocks: Sequence[Block], appeal: FeatureMatrix, prior: Prior, level: float
) -> Posterior:
    usual = Posterior.before(appeal, np.ones(appeal.blocks[0].shape[0])).priors
    given = [block.variance for block in blocks] + [1.0] + [None] * (len(prior.bases) - 1)
    fixed: Mask = np.array([variance is not None for variance in given])
    priors = np.append(usual, np.full(len(prior.bases), 0.3))
    priors[fixed] = [variance for variance in given if variance is not None]
    widths = [each.shape[1] for each in (*appeal.blocks, *prior.bases)]
    zeros = np.zeros(sum(widths))
    start = Posterior(zeros, priors.repeat(widths), zeros, priors, fixed, ~fixed)
    return replace(start, coefficients=np.append(level, zeros[1:]))


class _Reduced:
    """A smaller regression that takes the same step.

    It has a row for each unit, and then one for each direction in which the shared parameters vary
    within the units.
    """

    def __init__(self, members: Sparse, near: Expansion, basis: Floats, weights: Floats) -> None:
        slopes, weighted = near.by_parameters, near.by_parameters.copy()
        weighted.data *= weights.repeat(np.diff(slopes.indptr))
        self._by_unit = members.copy()
        self._by_unit.data = near.by_index[members.indices]
        by_unit = np.asarray(self._by_unit @ (weights * near.by_index)) + 1e-12
        means = (self._by_unit @ weighted) @ basis / by_unit[:, None]
        within = basis.T @ ((slopes.T @ weighted) @ basis) - means.T * by_unit @ means
        sizes, directions = np.linalg.eigh(within)
        roots = np.sqrt(sizes.clip(1e-9 * (1 + by_unit.sum())))
        self._rows, self._inverse = roots[:, None] * directions.T, directions.T / roots[:, None]
        self._slopes, self._basis, self._means = slopes, basis, means
        self.columns = np.vstack([means, self._rows])
        self.weights = np.append(by_unit, np.ones(len(roots)))

    def scores(self, of_rows: Matrix) -> Floats:
        """For a vector, or a sparse matrix."""
        found = self._by_unit @ of_rows, self._slopes.T @ of_rows
        by_unit, shared = (
            each if isinstance(each, np.ndarray) else each.toarray() for each in found
        )
        left = self._basis.T @ shared - self._means.T @ by_unit
        return np.concatenate([by_unit, self._inverse @ left])

    def within_slope(self, scores: Floats) -> Floats:
        """In the shared parameters, had each unit an effect of its own without a prior."""
        return np.asarray(self._rows.T @ scores[-len(self._rows) :])

    def within_step(self, slope: Floats, is_held: Mask | bool = False) -> Floats:
        penalties = np.ones(len(self._rows)) + 1e12 * is_held
        return np.linalg.solve(self._rows.T @ self._rows + np.diag(penalties), slope)


def _padded(block: Matrix, rows: int) -> Matrix:
    if isinstance(block, np.ndarray):
        return np.pad(block, ((0, rows), (0, 0)))
    return sparse.vstack([block, sparse.csr_array((rows, block.shape[1]))], format="csr")
