"""A regressor for each fold of the users, trained on the other folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.profile import Profile
from slatecast.data.roles import Level, Metric
from slatecast.errors import InputError
from slatecast.models.features import (
    CLUSTER,
    PLACE,
    SLOT,
    Encoded,
    Features,
    row_rewards,
    training_frame,
    user_folds,
)
from slatecast.models.learner import Learner, Predictions, RewardModel, Sample
from slatecast.models.rewards.design import Design
from slatecast.models.rewards.examples import Examples, Predictor
from slatecast.models.rewards.expectation import Method, distinct
from slatecast.models.rewards.regressors import Regressor

_REWARD = "reward"
#: Past this many rows a fit gains little from more of them, so fewer folds will do.
_AMPLE = 100_000
#: Of a fold's training users, for its regressor to validate on.
_HELD_ONE_IN = 5
_CHUNK_CELLS = 1_000_000


@dataclass(frozen=True)
class CrossFit(Learner[RewardModel]):
    features: Features
    metric: Metric
    regressor: Regressor
    #: Whether all requests have the same candidates.
    shared: bool
    rows = 300_000

    def __str__(self) -> str:
        return f"{self.regressor} of {self.metric.name}"

    def extract(self, batch: Batch) -> pl.DataFrame:
        rewards = row_rewards(batch, self.metric)
        return self.features.frame(batch).with_columns(pl.Series(_REWARD, rewards))

    def fit(self, sample: Sample) -> RewardModel:
        profile, shown = sample.profile, training_frame(sample.frames)
        whole = self._whole(profile)
        design = Design.of(self.features, shown, whole)
        x, firsts = _training_rows(design, shown)
        y, clusters = (shown[name].to_numpy()[firsts] for name in (_REWARD, CLUSTER))
        count = 5 if profile.items <= _AMPLE else 3
        folds = user_folds(clusters, count)
        held = user_folds(clusters // count, _HELD_ONE_IN) == 0
        if np.ptp(folds) == 0:
            raise InputError(
                "This log has too few users for a reward model: each is predicted by a fit to "
                f"the other folds, and all {len(np.unique(clusters))} fall in one.\n"
                "Use more data, --user none if the requests are independent, predictions=COLUMN, "
                "or an estimator without a model, such as snips."
            )
        predictors: list[Predictor] = []
        settled: dict[str, float] = {}
        for fold in range(count):
            rest = folds != fold
            examples = Examples(x[rest], y[rest], held[rest], design.pools, settled)
            predictors.append(self.regressor.fit(examples, sample.seed))
            if sample.progress:
                sample.progress("Fitting the reward model", fold + 1, count)
        alike = self.shared and not self.features.context and not whole
        method = Method(profile, whole, count * len(design.slots) if alike else None)
        return _Folds(self.features, design, predictors, sample.seed, method)

    def reused(self, fitted: RewardModel, profile: Profile) -> RewardModel:
        """Whether means are exact or drawn is chosen afresh: either way they have no bias."""
        assert isinstance(fitted, _Folds)
        if self._whole(profile) and not fitted.design.whole:
            raise InputError(
                f"The tally's model of {self.metric.name!r} was fitted to slates of one item, and "
                "this log has longer ones.\nStart a new tally from a log that has them."
            )
        return replace(fitted, method=replace(fitted.method, profile=profile))

    def _whole(self, profile: Profile) -> bool:
        return self.metric.level is not Level.SUM and profile.longest > 1

    def batch_rows(self, fitted: RewardModel) -> int:
        assert isinstance(fitted, _Folds)
        return fitted.method.batch_rows


def _training_rows(design: Design, shown: pl.DataFrame) -> tuple[Encoded, Ints]:
    """The design's rows, and where each starts in `shown`."""
    starts = np.flatnonzero((shown[PLACE] == 0).to_numpy() | (not design.whole))
    lengths = np.diff(starts, append=shown.height)
    context, items = design.context.encode(shown[starts]), design.item.encode(shown)
    slots, parts = shown[SLOT].to_numpy(), []
    for length in np.unique(lengths):
        cells = starts[lengths == length, None] + np.arange(length)
        parts.append(design.rows(context[lengths == length], items[cells.ravel()], slots[cells]))
    x = Encoded(np.vstack([p.codes for p in parts]), np.vstack([p.numbers for p in parts]))
    return x, starts[np.argsort(lengths, kind="stable")]


@dataclass(frozen=True, eq=False)
class _Folds:
    features: Features
    design: Design
    predictors: Sequence[Predictor]
    seed: int
    method: Method

    def on(self, batch: Batch) -> Predictions:
        assert batch.candidates is not None
        design, lists = self.design, batch.candidates.lists
        context = design.context.encode(self.features.requests(batch))
        items = lists.once(self, lambda: design.item.encode(self.features.candidates(lists)))
        folds = user_folds(batch.clusters, len(self.predictors))
        width = sum(e.codes.shape[1] + e.numbers.shape[1] for e in (context, items))
        step = _CHUNK_CELLS // (width * (len(design.slots) if design.whole else 1)) + 1

        def predict(requests: Ints, candidates: Ints, slots: Ints) -> Floats:
            values = np.empty(len(requests))
            for fold, predictor in enumerate(self.predictors):
                own = np.flatnonzero(folds[requests] == fold)
                for start in range(0, len(own), step):
                    some = own[start : start + step]
                    shown = items[candidates[some].ravel()]
                    values[some] = predictor(
                        design.rows(context[requests[some]], shown, slots[some])
                    )
            return values

        _, kinds = distinct(folds, *context.codes.T, *context.numbers.view(np.int64).T)
        return self.method.on(batch, predict, kinds, self.seed)
