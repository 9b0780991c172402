"""The structured model as a learner, and what it says of a batch under each policy."""

from dataclasses import dataclass

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.keys import mix
from slatecast.data.roles import Level, Metric
from slatecast.models.features import CLUSTER, PLACE, SLOT, UNSEEN, Features, training_frame
from slatecast.models.learner import Sample
from slatecast.models.structured.bend import Bend
from slatecast.models.structured.effects import Effect
from slatecast.models.structured.encoding import Encoder
from slatecast.models.structured.regression import Link
from slatecast.models.structured.search import Chosen, search
from slatecast.models.structured.slates import Items, Kind, Matrix, Slates, crossed
from slatecast.policies.distribution import Distribution

REWARD = "reward"
_FOLDS = 5
_EVENLY = np.full(_FOLDS, 1 / _FOLDS)
#: Draws of the model's error.
ERRORS = 256
#: Users are pooled into so many for the bootstrap.
_CLUSTERS = 2_048
#: Items drawn from each policy over the whole log, and the most slates for one request.
_DRAWN, _MOST_DRAWS = 240_000, 32
#: With no more candidates than this for each item drawn, the policies share an encoding of all.
_SHARED = 4
#: A model needs so many users, and so many rewards that differ from the most common one.
_FEWEST_USERS, _FEWEST_REWARDS = 50, 20
#: Items that the logger passed over differ as a class by at least this share of one item's spread.
_TOGETHER = 0.1


@dataclass(frozen=True)
class _Fitted:
    effect: Effect
    kept: Ints
    deviation: float
    #: How far the values that the sample lacks are taken to err together, as one value would.
    together: float
    #: By [kept column, fold], and by [kept column, draw].
    folds: Floats
    errors: Floats

    def index(self, left: Matrix, right: Floats, coefficients: Floats) -> Floats:
        """`left` and `right` are the effect's factors."""
        table = np.zeros(left.shape[1] * right.shape[1])
        table[self.kept] = coefficients
        return np.asarray(np.einsum("ij,ij->i", left @ table.reshape(left.shape[1], -1), right))

    def error(self, left: Matrix, right: Floats, slopes: Floats) -> Floats:
        """Draws of the error in the rows' total prediction."""
        gradient = crossed(left, right, slopes)
        errors = gradient[self.kept] @ self.errors
        # A column without a coefficient errs by its prior. Each adds to one draw, with a sign.
        gradient[self.kept] = 0
        gradient.reshape(left.shape[1], -1)[UNSEEN] *= self.together
        unknown = np.flatnonzero(gradient)
        draw, sign = np.divmod(mix(unknown.astype(np.uint64)) % (2 * ERRORS), 2)
        sketch = np.bincount(draw.astype(np.int64), gradient[unknown] * (2.0 * sign - 1), ERRORS)
        return np.asarray(errors + self.deviation * ERRORS**0.5 * sketch)


@dataclass(frozen=True, eq=False)
class Model:
    features: Features
    encoder: Encoder
    whole: bool
    link: Link
    bend: Bend
    effects: list[_Fitted]
    #: A reward is `origin` plus `unit` times the regression's.
    origin: float
    unit: float
    #: The share of the predictions' variance that each slot accounts for.
    shares: Floats
    #: The standard deviation of a request's prediction, as far as it depends on the slate.
    signal: float
    #: The size of the log, and the share of it that the model was trained on.
    requests: int
    trained: float
    draws: int
    seed: int

    @classmethod
    def of(cls, features: Features, metric: Metric, sample: Sample) -> "Model | None":
        """None if the log is too small for one."""
        if not sample.frames:
            return None
        shown, profile = training_frame(sample.frames), sample.profile
        whole = metric.level is not Level.SUM
        firsts = np.flatnonzero((shown[PLACE] == 0).to_numpy())
        rows = firsts if whole else slice(None)
        y, clusters = (shown[name].to_numpy()[rows] for name in (REWARD, CLUSTER))
        values, counts = np.unique(y, return_counts=True)
        if len(np.unique(clusters)) < _FEWEST_USERS or len(y) - counts.max() < _FEWEST_REWARDS:
            return None
        link = Link(logistic=len(values) == 2)
        origin, unit = values[0], np.ptp(values)
        if not link.logistic:
            origin, unit = y.mean(), unit * ((y - origin) / unit).std()
        encoder = Encoder.of(features, shown)
        slates = Slates(
            encoder.requests(shown[firsts]),
            encoder.shown(shown),
            np.arange(len(firsts)),
            np.append(firsts, shown.height),
            None,
            encoder.places(shown[SLOT].to_numpy()),
            len(encoder.slots),
            whole,
        )
        # Rounding makes the targets, and so every choice in the search, the same in any unit.
        chosen, fit = search(slates, ((y - origin) / unit).round(6), link)
        folds, users = ((clusters % count).astype(np.int64) for count in (_FOLDS, _CLUSTERS))
        rng = np.random.default_rng(sample.seed)
        coefficients, held, errors = fit.cross_fitted(folds, _FOLDS, users, ERRORS, rng)
        bend = Bend.of(held, fit.y, link, rng.normal(size=ERRORS))
        ends = np.cumsum([len(each.kept) for each in chosen])
        found = np.split(coefficients, ends), np.split(errors, ends)
        effects = [
            _Fitted(c.effect, c.kept, c.variance**0.5, _together(slates, c.effect), *own)
            for c, *own in zip(chosen, *found, strict=False)
        ]
        shares, signal = _shares(slates, chosen, link.slope(fit.fitted))
        draws = min(
            max(_DRAWN // (profile.requests * 4 if whole else profile.items), 1), _MOST_DRAWS
        )
        trained = shown.height / profile.items
        return cls(
            features,
            encoder,
            whole,
            link,
            bend,
            effects,
            origin,
            unit,
            shares,
            signal * unit,
            profile.requests,
            trained,
            draws,
            sample.seed,
        )

    def on(self, batch: Batch) -> "Predictions":
        return Predictions(self, batch)


def _together(slates: Slates, effect: Effect) -> float:
    """Values that were never shown share a code, and may be a single item that a policy favours.

    But where most are shown once, as a search's documents are, the rest are many and their errors
    cancel. So this is the share of shown values that recur (Good, 1953).
    """
    if effect.left.kind is not Kind.CODE or effect.other:
        return 1.0
    codes = slates.items.codes[:, effect.left.column or 0]
    return max(1 - float(np.sum(np.bincount(codes) == 1)) / len(codes), _TOGETHER)


def _shares(slates: Slates, chosen: list[Chosen], slopes: Floats) -> tuple[Floats, float]:
    """Each slot's share of the variance that the items explain, and the root of their total."""
    variances = np.zeros(slates.slots)
    moving = [
        c for c in chosen if {p.kind for p in c.effect.parts} - {Kind.ONE, Kind.CONTEXT, Kind.SLOT}
    ]
    effects = np.array([each.block @ each.coefficients for each in moving])
    total = effects.sum(axis=0)
    total = (total - total.mean()) * slopes
    if slates.whole:
        for each, effect in zip(moving, effects, strict=True):
            gains = np.sum([np.square(p.gains) for p in each.effect.parts if p.gains], axis=0)
            variances += effect.var() * gains / gains.sum()
    else:
        variances += np.bincount(slates.places, total**2)
    signal = float(np.sqrt(total @ total / len(slates.requests)))
    return variances / (variances.sum() or 1.0), signal


class Predictions:
    """The model on one batch."""

    def __init__(self, model: Model, batch: Batch) -> None:
        assert batch.candidates is not None
        self._model, self._batch, self._offered = model, batch, batch.candidates
        self._context = model.encoder.requests(model.features.requests(batch))
        lists = batch.candidates.lists
        self._pool = lists.once(model, lambda: model.encoder.offered(model.features, lists))
        self._places = model.encoder.places(batch.slots)
        self._all: Items | None = None

    def _factors(self, shown: Ints) -> list[tuple[_Fitted, Matrix, Floats]]:
        """Of each effect. `shown` is by [request, draw, slot]."""
        model, pool, (size, draws, length) = self._model, self._pool, shown.shape
        shared = len(pool.codes) <= _SHARED * shown.size
        if shared and self._all is None:
            every = np.arange(len(pool.codes))
            self._all = self._offered.lists.once((model, "items"), lambda: pool.take(every))
        slates = Slates(
            self._context,
            self._all if shared and self._all else pool.take(shown.ravel()),
            np.arange(size).repeat(draws),
            np.arange(size * draws + 1) * length,
            shown.ravel() if shared else None,
            np.broadcast_to(self._places[:, None], shown.shape).ravel(),
            len(model.encoder.slots),
            model.whole,
        )
        return [(each, *each.effect.factors(slates)) for each in model.effects]

    def held_out(self) -> Floats:
        """For the logged slates, by [request, row of it], each from a fit without its user."""
        model, factors = self._model, self._factors(self._offered.shown[:, None])
        folds = (self._batch.clusters % _FOLDS).repeat(1 if model.whole else self._batch.length)
        index = np.zeros(len(folds))
        for fold in range(_FOLDS):
            own = sum(e.index(left, right, e.folds[:, fold]) for e, left, right in factors)
            np.copyto(index, own, where=folds == fold)
        return (model.origin + model.unit * model.link.mean(model.bend(index))).reshape(
            self._batch.size, -1
        )

    def expected(self, policy: Distribution | None) -> tuple[Floats, Floats]:
        """Each request's mean under a policy, or for its logged slate, and errors of their sum.

        All policies draw with the same numbers, so similar ones differ by little noise.
        """
        model, batch = self._model, self._batch
        shown = (
            policy.draw(batch.keys, model.seed, model.draws)
            if policy
            else self._offered.shown[:, None]
        )
        factors, unit = self._factors(shown), model.unit / shown.shape[1]
        index = np.asarray(
            sum(e.index(left, right, e.folds @ _EVENLY) for e, left, right in factors)
        )
        means = model.link.mean(model.bend(index))
        slopes = model.link.slope(means)
        errors = sum(e.error(left, right, slopes) for e, left, right in factors)
        errors += slopes @ model.bend.shape(index) * model.bend.errors
        origin = model.origin * (1 if model.whole else batch.length)
        return origin + unit * means.reshape(batch.size, -1).sum(axis=1), unit * errors
