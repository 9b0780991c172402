"""Ridge regression on sparse effects, with a penalty for each that the data chooses."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from slatecast.arrays import Floats, Ints
from slatecast.models.features import Encoded
from slatecast.models.rewards.examples import Examples

_ROUNDS, _STEPS = 6, 40
_MOST_PAIRS, _MOST_PAIRED_COLUMNS = 12, 24
#: Standard errors by which the residuals must show a pair's effect.
_EVIDENCE = 3.0


@dataclass(frozen=True)
class _Effect:
    """A weight for each value of some columns. With `by`, for each pair of values."""

    columns: list[int]
    by: int | None = None

    def keys(self, x: Encoded) -> Ints:
        codes = x.codes[:, self.columns]
        return codes if self.by is None else codes << 32 | x.codes[:, [self.by]]


@dataclass(frozen=True)
class Linear:
    effects: list[_Effect]
    #: Each effect's keys in training, in order, and the weights of all those cells.
    cells: list[Ints]
    levels: Floats
    intercept: float
    slopes: Floats

    def __call__(self, x: Encoded) -> Floats:
        levels = np.asarray(_indicators(x, self.effects, self.cells) @ self.levels)
        return np.asarray(self.intercept + levels + x.numbers @ self.slopes)


def _indicators(
    x: Encoded, effects: Sequence[_Effect], cells: Sequence[Ints]
) -> "sparse.csr_array[np.float64]":
    columns, seen, start = [], [], 0
    for effect, known in zip(effects, cells, strict=True):
        keys = effect.keys(x)
        places = np.searchsorted(known, keys).clip(max=len(known) - 1)
        columns.append(start + places)
        seen.append(known[places] == keys)
        start += len(known)
    values = np.hstack(seen).astype(np.float64)
    offsets = np.arange(len(x) + 1) * values.shape[1]
    return sparse.csr_array((values.ravel(), np.hstack(columns).ravel(), offsets), (len(x), start))


def fit_effects(examples: Examples) -> Linear:
    """Each column alone and pooled over the slots, then with the pairs that the residuals show."""
    x, y = examples.x, examples.y
    effects = [_Effect([column]) for column in range(x.codes.shape[1])]
    effects += [_Effect([*pool]) for pool in examples.pools]
    alone = _ridge(x, y, effects)
    pairs = _telling_pairs(x.codes, y - alone(x))
    return _ridge(x, y, effects + pairs) if pairs else alone


def _telling_pairs(codes: Ints, residuals: Floats) -> list[_Effect]:
    """Pairs of columns in whose cells the residuals agree more than chance allows."""
    ranks = [np.unique(c, return_inverse=True)[1] for c in codes.T[:_MOST_PAIRED_COLUMNS]]
    sizes, squared, scores = [int(r.max()) + 1 for r in ranks], residuals**2, {}
    for a, b in itertools.combinations(range(len(ranks)), 2):
        if min(sizes[a], sizes[b]) > 1 and sizes[a] * sizes[b] <= len(residuals):
            cells = ranks[a] * sizes[b] + ranks[b]
            counts = np.bincount(cells).clip(min=1)
            sums, squares = np.bincount(cells, residuals), np.bincount(cells, squared)
            noise = np.sqrt(2 * ((squares / counts) ** 2).sum()) + 1e-12
            scores[a, b] = ((sums**2 - squares) / counts).sum() / noise
    best = sorted(scores, key=lambda pair: -scores[pair])[:_MOST_PAIRS]
    return [_Effect([a], b) for a, b in best if scores[a, b] > _EVIDENCE]


def _ridge(x: Encoded, y: Floats, effects: list[_Effect]) -> Linear:
    """`y` is standardised. Each effect, and each numeric column, has its own penalty.

    Penalties follow the evidence updates of MacKay (1992), with each weight's degrees of freedom
    taken from the diagonal alone, so that the cost is linear in the number of items.
    """
    cells = [np.unique(effect.keys(x)) for effect in effects]
    sizes = [len(known) for known in cells]
    split, centre = sum(sizes), x.numbers.mean(axis=0)
    hot, numbers = _indicators(x, effects, cells), x.numbers - centre
    counts, back = np.asarray(hot.sum(axis=0), dtype=np.float64), hot.T
    shares = counts / len(y)

    def forward(w: Floats) -> Floats:
        # Centring the columns stands in for an intercept without a penalty.
        return np.asarray(hot @ w[:split] - shares @ w[:split] + numbers @ w[split:])

    def backward(r: Floats) -> Floats:
        return np.concatenate([back @ r - shares * r.sum(), r @ numbers])

    diagonal = np.concatenate([counts * (1 - shares).clip(min=0), (numbers**2).sum(axis=0)])
    groups = np.arange(len(effects) + len(centre)).repeat(sizes + [1] * len(centre))
    weights, penalties, target = np.zeros(len(groups)), np.full(len(groups), 10.0), backward(y)
    normal = LinearOperator(
        (len(groups), len(groups)), lambda w: backward(forward(w)) + penalties * w, dtype=float
    )
    for _ in range(_ROUNDS):
        scaling = sparse.diags_array(1 / (diagonal + penalties))
        weights = cg(normal, target, weights, rtol=1e-5, maxiter=_STEPS, M=scaling)[0]
        freedom = np.bincount(groups, diagonal / (diagonal + penalties))
        # The diagonal overcounts where effects overlap.
        noise = ((y - forward(weights)) ** 2).sum() / max(len(y) - freedom.sum(), len(y) / 2)
        spread = np.bincount(groups, weights**2) + 1e-30
        penalties[:] = (noise * freedom / spread).clip(1e-3, 1e9)[groups]
    levels, slopes = weights[:split], weights[split:]
    intercept = float(y.mean() - shares @ levels - centre @ slopes)
    return Linear(effects, cells, levels, intercept, slopes)
