"""The fitted reward model, and what it says of a batch under each policy."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.batch import Batch
from slatecast.data.keys import uniforms
from slatecast.data.profile import Profile
from slatecast.models.features import CLUSTER, REWARD, Features, first_rows
from slatecast.models.folds import FOLDS, cross_fit, held_out, user_folds, validation_rows
from slatecast.models.learner import Sample
from slatecast.models.rewards.encoder import BatchEncoder, SlateEncoder
from slatecast.models.rewards.item_table import ItemTable, kinds_of
from slatecast.models.rewards.regression import ERRORS, Regression
from slatecast.models.rewards.regressors import (
    Constant,
    PerceptronFitter,
    PlainColumns,
    Regressor,
    UserFit,
    fit_trees,
    takes_sparse,
)
from slatecast.models.rewards.slates import EncodedSlates
from slatecast.models.rewards.summary import DEFAULT, MLP, REGRESSION, ModelSummary
from slatecast.policies.distribution import Distribution

#: Past this many rows a fit gains little from more of them, so three folds will do.
_AMPLE = 100_000
#: Items drawn from each policy over the whole log, and the most slates for one request. The noise
#: of the draws falls with their total, so a large log needs few for each request.
_DRAWN, _MOST_DRAWS = 240_000, 32
#: Means are exact up to so many candidates for each slot, or so many predictions in all.
_FEW, _EXACT_BUDGET = 16, 2_000_000
#: The most predictions for one batch, and the most items to encode at a time.
_MOST_CELLS, _CHUNK = 1_000_000, 65_536
#: The error of the fit is followed through about so many rows of the log. With as many as the fit
#: had, their noise adds a few percent to its variance.
_FOLLOWED = 160_000
#: With more items than this for each that is shown, the error is quicker from a copy of those.
_SPARSE = 4
_FOLLOWING = 0xE440  # keeps that choice apart from other uses of the seed


@dataclass(frozen=True, eq=False)
class SlateModel(ModelSummary):
    """A regression, a regressor for each fold, or both: trees then add to the regression."""

    encoder: SlateEncoder
    regression: Regression | None
    regressors: list[Regressor]
    #: Whether all requests have the same candidates and no context.
    alike: bool
    seed: int
    #: Of the log that it is used on, so that every batch is treated alike: the slates to draw for
    #: a request, the rows, the longest list, and the requests that `auto` expects in all.
    draws: int = 1
    items: int = 1
    widest: int = 1
    requests: int = 1

    @classmethod
    def of(
        cls,
        features: Features,
        shown: pl.DataFrame,
        whole: bool,
        alike: bool,
        regressor: object,
        sample: Sample,
    ) -> "SlateModel":
        """`shown` is a training frame. `regressor` is a name, or the user's object."""
        encoder = SlateEncoder.of(features, shown, whole)
        slates, profile = encoder.logged(shown), sample.profile
        rows = first_rows(shown) if whole else shown
        y, clusters, count = rows[REWARD].to_numpy(), rows[CLUSTER].to_numpy(), fold_count(profile)
        regression, indexes = None, np.empty(0)
        if regressor in (REGRESSION, DEFAULT) and np.ptp(y):
            regression, indexes = Regression.of(slates, y, clusters, count, sample.seed)
        regressors: list[Regressor] = [Constant(0.0)] * count
        if regressor != REGRESSION:
            regressors = _regressors(regressor, regression, indexes, slates, y, clusters, sample)
        model = cls(whole, encoder, regression, regressors, alike, sample.seed)
        return model.for_log(profile, profile.requests)

    def for_log(self, profile: Profile, requests: int) -> "SlateModel":
        draws = _DRAWN // (profile.requests * 4 if self.whole else profile.items)
        draws, items, widest = min(max(draws, 1), _MOST_DRAWS), profile.items, profile.widest
        return replace(self, draws=draws, items=items, widest=widest, requests=requests)

    @property
    def is_by_item(self) -> bool:
        """Whether an item's prediction owes nothing to the others of its slate."""
        return not (self.whole or (self.regression and self.regression.looks_around))

    @property
    def is_exact(self) -> bool:
        """Whether a policy's mean comes from every candidate in every slot, and not from draws."""
        if not self.is_by_item:
            return False
        return self.widest <= _FEW or self.items * self.widest <= _EXACT_BUDGET or self._is_standing

    @property
    def batch_rows(self) -> int:
        each = self.widest if self.is_exact else self.draws
        return _MOST_CELLS if self.is_exact and self._is_standing else _MOST_CELLS // each + 1

    @property
    def _is_standing(self) -> bool:
        """Whether one table of the candidates for each fold and slot serves any batch."""
        tables = len(self.regressors) * len(self.encoder.slots)
        return self.alike and tables * self.widest <= _MOST_CELLS


def fold_count(profile: Profile) -> int:
    return FOLDS if profile.items <= _AMPLE else 3


def _regressors(
    name: object,
    regression: Regression | None,
    indexes: Floats,
    slates: EncodedSlates,
    y: Floats,
    clusters: Keys,
    sample: Sample,
) -> list[Regressor]:
    columns = PlainColumns.of(slates, isinstance(name, str) or takes_sparse(name))
    x, count, seed = columns(slates), fold_count(sample.profile), sample.seed % 2**32
    folds, held = user_folds(clusters, count), validation_rows(clusters)
    fitter = (
        PerceptronFitter(columns, seed) if name == MLP else partial(UserFit.of, name, columns, seed)
    )

    def fit(fold: int, rows: Mask) -> Regressor:
        if regression:
            standard = ((y[rows] - regression.origin) / regression.unit).round(6)
            index = regression.bend(indexes[rows, fold])
            return fit_trees(columns, x[rows], standard, index, regression.family, held[rows])
        return fitter(x[rows], y[rows]) if np.ptp(y[rows]) else Constant(float(y[rows][0]))

    return cross_fit(folds, fit, sample.reporter("Fitting the reward model"), count)


class _Predicted(NamedTuple):
    """A policy's slates, as many for each kind of request."""

    slates: EncodedSlates
    #: Each request's kind, and the slates of one.
    kinds: Ints
    draws: int
    #: The regression's index and the reward, by [slate, row of it].
    indexes: Floats
    rewards: Floats

    @property
    def means(self) -> Floats:
        rewards = self.rewards.reshape(-1, self.draws * self.rewards.shape[1])
        return np.asarray(np.einsum("ij->i", rewards)[self.kinds] / self.draws)


class BatchPredictions:
    """Each request is predicted by a fit without its user.

    All policies draw with the same numbers, so similar ones differ by little noise.
    """

    def __init__(self, model: SlateModel, features: Features, batch: Batch) -> None:
        assert batch.candidates is not None
        self._model, self._batch, self._offered = model, batch, batch.candidates
        self._encoder = BatchEncoder(model.encoder, features, batch)
        self._folds = user_folds(batch.clusters, len(model.regressors))
        self._means: dict[object, Floats] = {}

    def shown(self) -> Floats:
        """For the logged slates, by [request, row of it]."""
        drawn = self._drawn(None)
        return drawn.rewards[drawn.kinds]

    def expected(self, policy: Distribution) -> Floats:
        """Each request's mean under a policy."""
        if self._model.is_exact:
            return self._table.expected(policy)
        return self._means[policy.key] if policy.key in self._means else self._drawn(policy).means

    def expected_and_errors(self, policy: Distribution | None) -> tuple[Floats, Floats]:
        """By drawn slates, with draws of the regression's error in the requests' total.

        Without a policy, for the logged slates.
        """
        assert self._model.regression is not None
        drawn = self._drawn(policy)
        means = self._means[policy and policy.key] = drawn.means
        slates, indexes = drawn.slates, drawn.indexes
        counts = np.bincount(drawn.kinds, self._followed).repeat(drawn.draws) / drawn.draws
        if not len(used := np.flatnonzero(counts)):
            return means, np.zeros(ERRORS)
        if len(used) < len(counts) or slates.cells.size * _SPARSE < len(slates.items.codes):
            slates, indexes, counts = slates.take(used), indexes[used], counts[used]
        return means, self._model.regression.errors(slates, indexes, counts)

    def _drawn(self, policy: Distribution | None) -> _Predicted:
        """Where requests of one kind get the same slate, as under a sort, it is predicted once."""
        batch, model, (requests, kinds) = self._batch, self._model, self._kinds
        shown = self._offered.shown[:, None]
        shown = policy.draw(batch.keys, model.seed, model.draws) if policy else shown
        if (shown == (same := shown[requests, :1])[kinds]).all():
            shown = same
        else:
            requests = kinds = np.arange(batch.size)
        requests = requests.repeat(draws := shown.shape[1])
        places = self._encoder.places[requests]
        slates = self._encoder.slates(requests, shown.reshape(-1, batch.length), places)
        return _Predicted(slates, kinds, draws, *self._predicted(slates))

    def _predicted(self, slates: EncodedSlates) -> tuple[Floats, Floats]:
        regression, regressors = self._model.regression, self._model.regressors

        def predict(regressor: Regressor, own: Ints) -> Floats:
            chunks = np.array_split(own, -(-len(own) * slates.cells.shape[1] // _CHUNK))
            return np.concatenate([regressor(slates.take(c)).reshape(len(c), -1) for c in chunks])

        if regression is None:
            return np.empty(0), held_out(regressors, self._folds[slates.requests], predict)
        moved = regression.bend(index := regression.index(slates, self._folds))
        if not all(isinstance(each, Constant) for each in regressors):
            moved += held_out(regressors, self._folds[slates.requests], predict)
        return index, regression.reward(moved)

    @cached_property
    def _kinds(self) -> tuple[Ints, Ints]:
        """One request of each kind, and each one's kind: its fold, context, lists and slots."""
        if self._encoder.owners is not None:
            return np.arange(self._batch.size), np.arange(self._batch.size)
        context = self._encoder.context
        columns = context.codes, context.numbers.view(np.int64), self._offered.source
        return kinds_of(self._folds, *columns, self._batch.slots)

    @cached_property
    def _followed(self) -> Floats:
        """How many requests each stands for in the error: 0 for most of a large log."""
        share = min(_FOLLOWED / self._model.items, 1)
        return (uniforms(self._batch.keys, self._model.seed ^ _FOLLOWING, 1)[:, 0] < share) / share

    @cached_property
    def _table(self) -> ItemTable:
        def predict(requests: Ints, candidates: Ints, cells: Ints) -> Floats:
            places = self._encoder.places.ravel()[cells]
            slates = self._encoder.slates(requests, candidates[:, None], places)
            return self._predicted(slates)[1][:, 0]

        return ItemTable(self._batch, predict, self._kinds[1])
