"""The regression on the chosen effects: its coefficients for each fold, and its own error."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from slatecast.arrays import Floats, Ints, Keys
from slatecast.data.keys import mix
from slatecast.models.encoding import UNSEEN, Matrix
from slatecast.models.folds import user_folds
from slatecast.models.glm import Family
from slatecast.models.rewards.bend import Bend
from slatecast.models.rewards.effects import Effect
from slatecast.models.rewards.search import Selected, search
from slatecast.models.rewards.slates import REACH, EncodedSlates, FactorKind, crossed

#: Draws of the model's error.
ERRORS = 256
#: Users are pooled into so many for the bootstrap.
_CLUSTERS = 2_048
#: Items that the logger passed over differ as a class by at least this share of one item's spread.
_TOGETHER = 0.1


@dataclass(frozen=True)
class FittedEffect:
    effect: Effect
    kept: Ints
    #: By [kept column, fold].
    coefficients: Floats
    #: In the core, draws of their error by [kept column, draw]. Outside it, their deviations.
    errors: Floats
    #: The prior's, by which a column without a coefficient errs.
    deviation: float
    #: How far the values that the sample lacks are taken to err together, as one value would.
    together: float

    def tables(self, left: int, right: int) -> Floats:
        """By [fold, column of the left factor, column of the right]."""
        tables = np.zeros((self.coefficients.shape[1], left * right))
        tables[:, self.kept] = self.coefficients.T
        return tables.reshape(-1, left, right)

    def index(self, left: Matrix, right: Floats, folds: Ints | int) -> Floats:
        """`left` and `right` are the effect's factors. Each row has the fit of its own fold."""
        tables = self.tables(left.shape[1], right.shape[1])
        return np.asarray(np.einsum("ij,ij->i", _times(left, tables, folds), right))

    def error(self, gradient: Floats) -> Floats:
        """Draws of the error in a total with this gradient, by [left column, right column]."""
        is_core, apart = self.errors.ndim == 2, gradient * self.deviation
        apart[UNSEEN] *= self.together
        own, apart = gradient.ravel()[self.kept], apart.ravel()
        apart[self.kept] = 0 if is_core else own * self.errors
        # Each column that errs apart from the others adds to one draw, with a sign.
        if not len(columns := np.flatnonzero(apart)):
            return np.asarray(own @ self.errors if is_core else 0.0)
        draw, sign = np.divmod(mix(columns.astype(np.uint64)) % (2 * ERRORS), 2)
        sketch = np.bincount(draw.astype(np.int64), apart[columns] * (2.0 * sign - 1), ERRORS)
        return np.asarray(ERRORS**0.5 * sketch + (own @ self.errors if is_core else 0))


@dataclass(frozen=True, eq=False)
class Regression:
    family: Family
    #: A reward is `origin` plus `unit` times the family's mean.
    origin: float
    unit: float
    effects: list[FittedEffect]
    bend: Bend

    @classmethod
    def of(
        cls, slates: EncodedSlates, y: Floats, clusters: Keys, count: int, seed: int
    ) -> tuple["Regression", Floats]:
        """With `count` folds. Also the index of these slates before the bend, by [row, fold]."""
        family, origin, unit = Family.BINOMIAL, y.min(), np.ptp(y)
        if not np.isin(y, (origin, y.max())).all():
            family, origin, unit = Family.NORMAL, y.mean(), unit * ((y - origin) / unit).std()
        # Rounding makes the targets, and so every choice in the search, the same in any unit.
        fit = search(slates, ((y - origin) / unit).round(6), family)
        folds, matrix, rng = user_folds(clusters, count), fit.matrix, np.random.default_rng(seed)
        coefficients = fit.glm.cross_fit(fit.posterior, folds, count)
        index = (indexes := matrix.forward(coefficients))[np.arange(len(y)), folds]
        errors = _errors(fit, fit.glm.y - family.mean(index), clusters, rng)
        by_column = coefficients, fit.posterior.variances**0.5, matrix.places()
        effects = [
            FittedEffect(
                each.effect,
                each.kept,
                own,
                errors[places] if places[0] >= 0 else deviations,
                each.prior**0.5,
                _together(slates, each.effect),
            )
            for each, own, deviations, places in zip(
                fit.chosen, *map(matrix.split, by_column), strict=True
            )
        ]
        bend = Bend.of(index, fit.glm.y, family, rng.normal(size=ERRORS))
        return cls(family, float(origin), float(unit), effects, bend), indexes

    @property
    def looks_around(self) -> bool:
        """Whether an item's reward depends on the other items."""
        lefts = (each.effect.left for each in self.effects)
        return any(left.above or left.kind is FactorKind.REPEATS for left in lefts)

    def reward(self, index: Floats) -> Floats:
        return self.origin + self.unit * self.family.mean(index)

    def index(self, slates: EncodedSlates, folds: Ints) -> Floats:
        """By [slate, row of it], before the bend. `folds` are by request.

        Most effects are sums over single items, so each item is scored once, for every slate.
        """
        items, cells = slates.items, slates.cells
        if self not in items.kept:
            items.kept[self] = self._scores(slates, folds)
        scores, others = items.kept[self]
        if items.requests is None:
            cells = cells + (folds[slates.requests] * len(items.codes))[:, None]
        cells = cells * (slates.slots + 1)
        index = scores.take(cells + slates.places.reshape(cells.shape))
        if slates.whole:
            index = index.sum(axis=1, keepdims=True)
        elif self.looks_around:
            index += scores.take(cells + slates.slots) @ _above(cells.shape[1])
        for each in others:
            rows = slates if each.effect.reads_items else slates.by_slate
            own = each.index(*each.effect.factors(rows), folds[rows.owners])
            index += own.reshape(len(index), -1)
        return np.asarray(index)

    def _scores(self, slates: EncodedSlates, folds: Ints) -> tuple[Floats, list[FittedEffect]]:
        """What each item adds in each slot, and to a row below it; and the effects that are left.

        Items that requests share are scored once for each fold.
        """
        alone, owners, others, profiles = slates.by_item, slates.items.requests, [], []
        count = self.effects[0].coefficients.shape[1]
        groups = range(count) if owners is None else [folds[owners]]
        columns: list[Floats] = []
        for each in self.effects:
            if (profile := each.effect.profile(slates)) is None:
                others.append(each)
                continue
            left, right = each.effect.anywhere.factors(alone)
            if each.effect.left.kind is FactorKind.SLOT:
                tables = each.tables(slates.slots, right.shape[1]).transpose(0, 2, 1)
                columns.append(np.vstack([_times(right, tables, own) for own in groups]).T)
                profiles.append(np.diag(profile)[:-1])
            else:
                columns.append(np.concatenate([each.index(left, right, own) for own in groups]))
                profiles.append(profile)
        return np.vstack(columns).T @ np.vstack(profiles), others

    def errors(self, slates: EncodedSlates, index: Floats, counts: Floats) -> Floats:
        """Draws of the error in the slates' total reward, with each one `counts` times."""
        slopes = self.family.slope(self.family.mean(self.bend(index))) * counts[:, None]
        errors = np.vdot(slopes, self.bend.shape(index)) * self.bend.errors
        cells, width, size = slates.cells, slates.slots + 1, len(slates.items.codes)
        spread = np.broadcast_to(slopes, cells.shape)
        by_item = np.bincount(cells.ravel() * width + slates.places, spread.ravel(), size * width)
        by_item = by_item.reshape(size, width)
        if self.looks_around and not slates.whole:
            below = slopes @ _above(cells.shape[1]).T
            by_item[:, -1] = np.bincount(cells.ravel(), below.ravel(), size)
        for each in self.effects:
            effect, rows, weights = each.effect, slates, slopes.ravel()
            if (profile := effect.profile(slates)) is not None:
                effect, rows, weights = effect.anywhere, slates.by_item, by_item @ profile
            elif not effect.reads_items:
                rows, weights = slates.by_slate, slopes.sum(axis=1)
            left, right = effect.factors(rows)
            if profile is not None and effect.left.kind is FactorKind.SLOT:
                errors += each.error(by_item[:, :-1].T @ right)
            else:
                errors += each.error(crossed(left, right, weights))
        return np.asarray(self.unit * errors)


def _above(length: int) -> Floats:
    """Whether one place of a slate is above another, and near enough to affect it."""
    return np.tri(length, k=REACH) - np.tri(length)


def _times(left: Matrix, tables: Floats, folds: Ints | int) -> Floats:
    """Each row of `left` times the table of its fold."""
    count, width, columns = tables.shape
    if isinstance(folds, int):
        return np.asarray(left @ tables[folds])
    if isinstance(left, np.ndarray):
        every = (left @ np.hstack(list(tables))).reshape(-1, columns)
        return np.asarray(every.take(np.arange(0, len(every), count) + folds, axis=0))
    moved = left.indices + (width * folds).repeat(np.diff(left.indptr))
    left = sparse.csr_array((left.data, moved, left.indptr), (len(folds), count * width))
    return np.asarray(left @ tables.reshape(-1, columns))


def _errors(fit: Selected, residuals: Floats, clusters: Keys, rng: np.random.Generator) -> Floats:
    """Draws of the error in the core's coefficients, by [column, draw].

    They are a wild bootstrap of the users' held-out residuals, plus draws from the prior. So they
    allow for returning users, unequal noise, and what shrinkage hides.
    """
    assert fit.glm.curvature is not None
    precision = fit.posterior.precision(fit.glm.curvature)
    cells = user_folds(clusters, _CLUSTERS), np.arange(len(residuals))
    scores = fit.matrix.core_sums(sparse.csr_array((residuals, cells)))
    noise = scores.T @ rng.choice([-1.0, 1.0], (len(scores), ERRORS))
    deviations = np.sqrt(fit.posterior.noise * precision.penalties[fit.matrix.core])
    return precision.solve_core(noise + deviations[:, None] * rng.normal(size=noise.shape))


def _together(slates: EncodedSlates, effect: Effect) -> float:
    """Values that were never shown share a code, and may be a single item that a policy favours.

    But where most are shown once, as a search's documents are, the rest are many and their errors
    cancel. So this is the share of shown values that recur (Good, 1953).
    """
    if effect.left.kind is not FactorKind.CODE or effect.other:
        return 1.0
    codes = slates.items.codes[:, effect.left.column or 0]
    return max(1 - float(np.sum(np.bincount(codes) == 1)) / len(codes), _TOGETHER)
