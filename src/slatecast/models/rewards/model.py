"""The fitted reward model, and what it says of a batch under each policy."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.batch import Batch
from slatecast.data.profile import Profile
from slatecast.models.features import CLUSTER, REWARD, Features, first_rows
from slatecast.models.folds import FOLDS, cross_fit, held_out, user_folds, validation_rows
from slatecast.models.learner import Sample
from slatecast.models.rewards.encoder import BatchEncoder, SlateEncoder
from slatecast.models.rewards.item_table import ItemTable, distinct
from slatecast.models.rewards.regression import Regression
from slatecast.models.rewards.regressors import (
    Constant,
    Perceptron,
    PerceptronFitter,
    PlainColumns,
    Trees,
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


@dataclass(frozen=True, eq=False)
class SlateModel(ModelSummary):
    """A regression, a regressor for each fold, or both: trees then add to the regression."""

    encoder: SlateEncoder
    regression: Regression | None
    regressors: list[Constant | Trees | Perceptron | UserFit]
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
        regression = None
        if regressor in (REGRESSION, DEFAULT) and np.ptp(y):
            regression = Regression.of(slates, y, clusters, count, sample.seed)
        regressors: list[Constant | Trees | Perceptron | UserFit] = [Constant(0.0)] * count
        if regressor != REGRESSION:
            regressors = _regressors(regressor, regression, slates, y, clusters, sample)
        model = cls(whole, encoder, regression, regressors, alike, sample.seed)
        return model.for_log(profile, profile.requests)

    def for_log(self, profile: Profile, requests: int) -> "SlateModel":
        draws = _DRAWN // (profile.requests * 4 if self.whole else profile.items)
        draws, items, widest = min(max(draws, 1), _MOST_DRAWS), profile.items, profile.widest
        return replace(self, draws=draws, items=items, widest=widest, requests=requests)

    @property
    def is_by_item(self) -> bool:
        """Whether an item's prediction owes nothing to the others of its slate."""
        return not (self.whole or (self.regression and self.regression.looks_above))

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

    def predict(self, slates: EncodedSlates, fold: int) -> Floats:
        values = self.regressors[fold](slates)
        if self.regression is None:
            return values
        return self.regression.reward(self.regression.index(slates, fold) + values)


def fold_count(profile: Profile) -> int:
    return FOLDS if profile.items <= _AMPLE else 3


def _regressors(
    name: object,
    regression: Regression | None,
    slates: EncodedSlates,
    y: Floats,
    clusters: Keys,
    sample: Sample,
) -> list[Constant | Trees | Perceptron | UserFit]:
    columns = PlainColumns.of(slates, isinstance(name, str) or takes_sparse(name))
    x, count, seed = columns(slates), fold_count(sample.profile), sample.seed % 2**32
    folds, held = user_folds(clusters, count), validation_rows(clusters)
    fitter = (
        PerceptronFitter(columns, seed) if name == MLP else partial(UserFit.of, name, columns, seed)
    )

    def fit(fold: int, rows: Mask) -> Constant | Trees | Perceptron | UserFit:
        if regression:
            standard = ((y[rows] - regression.origin) / regression.unit).round(6)
            index = regression.index(slates, fold)[rows]
            return fit_trees(columns, x[rows], standard, index, regression.family, held[rows])
        return fitter(x[rows], y[rows]) if np.ptp(y[rows]) else Constant(float(y[rows][0]))

    return cross_fit(folds, fit, sample.reporter("Fitting the reward model"), count)


class BatchPredictions:
    """All policies draw with the same numbers, so similar ones differ by little noise."""

    def __init__(self, model: SlateModel, features: Features, batch: Batch) -> None:
        assert batch.candidates is not None
        self._model, self._batch, self._shown = model, batch, batch.candidates.shown
        self._encoder = BatchEncoder(model.encoder, features, batch)
        self._lists = len(batch.candidates.lists.sizes)
        self._folds = user_folds(batch.clusters, len(model.regressors))

    def shown(self) -> Floats:
        """For the logged slates, by [request, row of it], each from a fit without its user."""
        return self._predicted(None)

    def expected(self, policy: Distribution) -> Floats:
        """Each request's mean under a policy, from a fit without its user."""
        if self._model.is_exact:
            return self._table.expected(policy)
        return np.asarray(self._predicted(policy).sum(axis=1) / self._model.draws)

    def expected_and_errors(self, policy: Distribution | None) -> tuple[Floats, Floats]:
        """By the regression on all folds, with draws of the error in the requests' total.

        Without a policy, for the logged slates.
        """
        assert self._model.regression is not None
        size, draws = self._batch.size, self._model.draws if policy else 1
        drawn, numbers = self._distinct(*self._drawn(policy), self._contexts)
        slates = self._encoder.slates(*drawn)
        counts = np.bincount(numbers).repeat(1 if self._model.whole else drawn[1].shape[1]) / draws
        values, errors = self._model.regression.rewards_and_errors(slates, counts)
        values = values.reshape(len(drawn[0]), -1)[numbers]
        return values.reshape(size, -1).sum(axis=1) / draws, errors

    def _predicted(self, policy: Distribution | None) -> Floats:
        """By [request, row of its slates]."""
        drawn, numbers = self._distinct(*self._drawn(policy), self._kinds)
        return self._held_out(*drawn)[numbers].reshape(self._batch.size, -1)

    def _distinct(
        self, requests: Ints, candidates: Ints, slots: Ints, kinds: Ints
    ) -> tuple[tuple[Ints, Ints, Ints], Ints]:
        """One of each slate, or of each item, of a kind of request, and the number of each."""
        if len(requests) <= self._lists or kinds.max() + 1 == len(requests):
            return (requests, candidates, slots), np.arange(len(requests))
        if self._model.is_by_item:
            requests = requests.repeat(candidates.shape[1])
            candidates, slots = candidates.reshape(-1, 1), slots.reshape(-1, 1)
        firsts, numbers = distinct(kinds[requests], *(candidates * (slots.max() + 1) + slots).T)
        return (requests[firsts], candidates[firsts], slots[firsts]), numbers

    def _drawn(self, policy: Distribution | None) -> tuple[Ints, Ints, Ints]:
        """Each slate's request, and its candidates and slots."""
        batch, model = self._batch, self._model
        shown = policy.draw(batch.keys, model.seed, model.draws) if policy else self._shown[:, None]
        draws = shown.shape[1]
        requests = np.arange(batch.size).repeat(draws)
        return requests, shown.reshape(-1, batch.length), batch.slots.repeat(draws, axis=0)

    @cached_property
    def _contexts(self) -> Ints:
        """Numbers the requests by their context."""
        context = self._encoder.context
        return distinct(0 * self._folds, *context.codes.T, *context.numbers.view(np.int64).T)[1]

    @cached_property
    def _kinds(self) -> Ints:
        """The same, and by their fold."""
        return distinct(self._folds, self._contexts)[1]

    @cached_property
    def _table(self) -> ItemTable:
        return ItemTable(self._batch, lambda *cells: self._held_out(*cells)[:, 0], self._kinds)

    def _held_out(self, requests: Ints, candidates: Ints, slots: Ints) -> Floats:
        """By [slate, row of it]."""

        def predict(fold: int, own: Ints) -> Floats:
            chunks = np.array_split(own, -(-len(own) * candidates.shape[1] // _CHUNK))
            slates = (self._encoder.slates(requests[c], candidates[c], slots[c]) for c in chunks)
            values = [self._model.predict(each, fold) for each in slates]
            return np.concatenate(values).reshape(len(own), -1)

        return held_out(range(len(self._model.regressors)), self._folds[requests], predict)
