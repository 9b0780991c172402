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
from slatecast.data.chunks import in_parallel
from slatecast.data.grouping.runs import offsets_of, spans
from slatecast.data.keys import mix
from slatecast.models.clicks.priors import Prior
from slatecast.models.encoding import Matrix, Sparse, indicators
from slatecast.models.learner import Report
from slatecast.models.matrix import FeatureMatrix
from slatecast.models.ridge import Curvature, Posterior, newton_step

#: Draws of a fit's error. Their spread is within about 9% of the true one.
DRAWS = 64
_MOST_STEPS = 30
#: The share of its step that `Prior.within` takes. With all of it, the fit can swing to and fro.
_RELAXED = 0.7
#: The most that a step multiplies a prior variance by.
_GROWTH = 2.0
#: A step that moves the fit by less than this squared error, for each 1,000 columns, is the last.
_SETTLED = 1.0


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
    #: Where the steps ended: the regression, and the parameters that are learned within units.
    reached: tuple[Posterior, Floats]


def scattered(keys: Keys, values: Floats, rows: Ints, size: int) -> Sparse:
    """Sums by [row, draw]. A key adds its values to one draw, with a sign of its own.

    So the mean square over the draws is the sum over the keys of each one's squared total: a
    clustered variance. A key meets the same draw in every log, as its error recurs in each.
    """
    hashes = mix(keys)
    draws = (hashes % np.uint64(DRAWS)).astype(np.int64)
    return sparse.csr_array((values * _signs(hashes), (rows, draws)), (size, DRAWS))


def _signs(hashes: Keys) -> Floats:
    return np.asarray(np.where(hashes >> np.uint64(63), DRAWS**0.5, -(DRAWS**0.5)))


def fit(
    blocks: Sequence[Block],
    prior: Prior,
    seen: Observations,
    expand: Callable[[Floats, Floats], Expansion],
    start: "float | Fit",
    skew: float,
    report: Report = lambda done, total: None,
) -> Fit:
    """`expand` takes the units' indexes and the parameters. The first column is the intercept.

    `start` is its value, or a fit with the same columns. An uncertain index has the mean outcome of
    one that is higher by `skew` times half its variance, which the effects allow for.
    """
    basis, units = np.hstack([*prior.bases, prior.within]), blocks[0].columns.shape[0]
    appeal = FeatureMatrix([_padded(block.columns, basis.shape[1]) for block in blocks])
    size, edges = len(appeal.groups), np.cumsum([b.shape[1] for b in prior.bases])
    is_effect = np.array([block.keys is not None for block in blocks])[appeal.groups]
    keys = np.concatenate([block.keys for block in blocks if block.keys is not None])
    owners, (between, within) = indicators(seen.unit, units), np.split(prior.negative, edges[-1:])
    posterior, apart = (
        start.reached if isinstance(start, Fit) else _before(blocks, appeal, prior, start)
    )
    pace, before = 1.0, np.zeros(basis.shape[1])  # the pace is halved whenever a step turns back
    for step in range(_MOST_STEPS):
        report(step, _MOST_STEPS)
        known = posterior.variances[:size] - posterior.priors[appeal.groups]
        coefficients = posterior.coefficients[:size] + skew / 2 * known * is_effect
        whitened = np.append(posterior.coefficients[size:], apart)
        parameters = prior.mean + basis @ whitened
        near = expand(appeal.forward(coefficients)[:units], parameters)
        reduced = _Reduced(owners, near, basis, seen.counts * near.weight, appeal, edges)
        scores = reduced.scores(near.gain * (seen.totals - seen.counts * near.mean))
        slope = reduced.within_slope(scores) - whitened
        is_held = prior.negative & (whitened > -1e-9) & (slope > 0)
        move = _RELAXED * reduced.within_step(slope, is_held)
        move = np.where(within, np.minimum(move, -apart), move)
        last, curvature = posterior, reduced.curvature
        scores -= curvature.weights * (reduced.others @ move)
        posterior = newton_step(last, curvature, scores, updates=2 * (step > 0), damped=False)
        change = (
            _at_most_0(posterior, curvature, size + np.flatnonzero(between)) - last.coefficients
        )
        # Far from here the expansion is wrong, and a unit that overshoots to certainty stays there.
        turn, stride = np.append(change[size:], move), np.abs(appeal.forward(change[:size]))
        pace = pace / 2 if turn @ before < -turn @ turn / 2 else min(1.25 * pace, 1.0)
        share, before = pace / max(np.quantile(stride, 0.999), *np.abs(basis @ turn), 1.0), turn
        priors = posterior.priors.clip(max=last.priors * _GROWTH)
        posterior = replace(
            posterior, coefficients=last.coefficients + share * change, priors=priors
        )
        apart = apart + share * move
        moved = curvature.weights @ (curvature.design.forward(change) + reduced.others @ move) ** 2
        if (step > 1 and moved < _SETTLED * (1 + size / 1_000)) or step + 1 == _MOST_STEPS:
            errors = _errors(posterior, reduced, _residuals(seen, near), keys, is_effect)
            break
        del near, reduced, curvature  # before their successors take as much memory again
    evidence = np.bincount(appeal.groups, posterior.evidence()[:size]).astype(np.float64)
    draws = errors[:size].astype(np.float32), basis @ errors[size:]
    variances = posterior.priors[: len(blocks)]
    return Fit(coefficients, parameters, variances, *draws, evidence, (posterior, apart))


def _at_most_0(posterior: Posterior, curvature: Curvature, columns: Ints) -> Floats:
    """The likeliest coefficients among which none of these is above 0."""
    found, held = posterior.coefficients, columns[:0]
    while len(over := np.setdiff1d(columns[found[columns] > 0], held)):
        held = np.union1d(held, over)
        units = 1.0 * (np.arange(len(found))[:, None] == held)
        moves = posterior.precision(curvature).solve(units, tolerance=0.01)
        found = found - moves @ np.linalg.solve(moves[held], found[held])
    return found


def _residuals(seen: Observations, near: Expansion) -> Sparse:
    """By [draw, row]. Each user adds to one draw, as in `scattered`, which is slower."""
    hashes = mix(seen.cluster)
    order = (draws := (hashes % np.uint64(DRAWS)).astype(np.uint8)).argsort(stable=True)
    at = spans(offsets_of(seen.sizes)[order], sizes := seen.sizes[order])
    row = seen.row[at].astype(np.int32)
    values = (
        near.gain[row] * (seen.outcome[at] - near.mean[row]) * _signs(hashes[order]).repeat(sizes)
    )
    starts = offsets_of(np.bincount(draws, seen.sizes, DRAWS).astype(np.int64)).astype(np.int32)
    return sparse.csr_array((values, row, starts), (DRAWS, len(seen.unit)))


def _errors(
    posterior: Posterior, reduced: "_Reduced", residuals: Sparse, keys: Keys, is_effect: Mask
) -> Floats:
    """The last step, from users' residuals and a draw of the priors, is a draw of the error.

    They are by [column, draw], for the design and then for the parameters within units.
    """
    curvature, others = reduced.curvature, reduced.others
    precision, size = posterior.precision(curvature), len(posterior.coefficients)
    roots = np.append(precision.penalties**0.5, np.ones(others.shape[1]))
    effects = np.flatnonzero(is_effect)
    pulls = scattered(keys, roots[effects], effects, len(roots)).toarray()
    # A few of the other priors can make most of an error, so these take the draws in turn.
    rest = np.delete(np.arange(len(roots)), effects)
    turns = np.arange(len(rest), dtype=np.uint64)
    pulls[rest, turns % DRAWS] = roots[rest] * _signs(mix(turns))

    def solved(some: slice) -> Floats:
        scores = reduced.scores(residuals[some])
        move = reduced.within_step(reduced.within_slope(scores) + pulls[len(is_effect) :, some])
        scores -= curvature.weights[:, None] * (others @ move)
        return np.vstack([pulls[:size, some] + curvature.design.backward(scores), move])

    # A few at a time, to spare memory.
    found = np.hstack([*in_parallel(solved, (slice(n, n + 8) for n in range(0, DRAWS, 8)), 2)])
    found[:size] = precision.solve(found[:size], tolerance=0.02)
    return found


def _before(
    blocks: Sequence[Block], appeal: FeatureMatrix, prior: Prior, level: float
) -> tuple[Posterior, Floats]:
    usual = Posterior.before(appeal, np.ones(appeal.blocks[0].shape[0])).priors
    given = [block.variance for block in blocks] + [1.0] + [None] * (len(prior.bases) - 1)
    fixed: Mask = np.array([variance is not None for variance in given])
    priors = np.append(usual, np.full(len(prior.bases), 0.3))
    priors[fixed] = [variance for variance in given if variance is not None]
    widths = [each.shape[1] for each in (*appeal.blocks, *prior.bases)]
    zeros = np.zeros(sum(widths))
    start = Posterior(zeros, priors.repeat(widths), zeros, priors, fixed, ~fixed)
    return replace(start, coefficients=np.append(level, zeros[1:])), np.zeros(prior.within.shape[1])


class _Reduced:
    """A smaller regression that takes the same step.

    It has a row for each unit, and then one for each direction in which the shared parameters vary
    within the units.
    """

    def __init__(
        self,
        owners: Sparse,
        near: Expansion,
        basis: Floats,
        weights: Floats,
        appeal: FeatureMatrix,
        edges: Ints,
    ) -> None:
        """`edges` are where the bases end, but for the one within units."""
        slopes, units = near.by_parameters, owners.shape[1]
        values = slopes.data * weights.repeat(np.diff(slopes.indptr))
        weighted = sparse.csr_array((values, slopes.indices, slopes.indptr), slopes.shape)
        self._by_index = sparse.csr_array(
            (near.by_index, owners.indices, owners.indptr), owners.shape
        )
        roots = np.sqrt(by_unit := np.asarray((weights * near.by_index) @ self._by_index) + 1e-12)
        sums, gram = in_parallel(
            lambda left: left.T.tocsr() @ weighted, (self._by_index, slopes), 2
        )
        columns = np.asarray(_padded(sums, basis.shape[1]) @ basis)
        means = columns[:units]
        means /= roots[:, None]
        within = basis.T @ (gram @ basis) - means.T @ means
        means /= roots[:, None]
        sizes, directions = np.linalg.eigh(within)
        roots = np.sqrt(sizes.clip(1e-9 * (1 + by_unit.sum())))
        self._rows, self._inverse = roots[:, None] * directions.T, directions.T / roots[:, None]
        columns[units:] = self._rows
        self._slopes, self._basis, self._means = slopes, basis, means
        *shared, self.others = np.split(columns, edges, axis=1)
        design = FeatureMatrix([*appeal.blocks, *shared])
        self.curvature = Curvature.of(design, np.append(by_unit, np.ones(len(roots))))

    def scores(self, of_rows: Matrix) -> Floats:
        """For a vector, or a sparse matrix by [draw, row], whose draws come last."""
        found = of_rows @ self._by_index, of_rows @ self._slopes
        by_unit, shared = (x if isinstance(x, np.ndarray) else x.toarray().T for x in found)
        return np.concatenate(
            [by_unit, self._inverse @ (self._basis.T @ shared - self._means.T @ by_unit)]
        )

    def within_slope(self, scores: Floats) -> Floats:
        """In the shared parameters, had each unit an effect of its own without a prior."""
        return np.asarray(self._rows.T @ scores[-len(self._rows) :])

    def within_step(self, slope: Floats, is_held: Mask | bool = False) -> Floats:
        """For those that are learned only so."""
        penalties = np.ones(size := len(self._rows)) + 1e12 * is_held
        step = np.linalg.solve(self._rows.T @ self._rows + np.diag(penalties), slope)
        return step[size - self.others.shape[1] :]


def _padded(block: Matrix, rows: int) -> Matrix:
    if isinstance(block, np.ndarray):
        return np.pad(block, ((0, rows), (0, 0)))
    return sparse.vstack([block, sparse.csr_array((rows, block.shape[1]))], format="csr")
