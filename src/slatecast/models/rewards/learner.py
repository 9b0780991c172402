"""Reward models before they are fitted, by what users give as `model=` or `predictions=`."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from slatecast.codec import Form, Stored, convert
from slatecast.data.batch import Batch
from slatecast.data.fields import Field, Kind
from slatecast.data.inputs import Inputs
from slatecast.data.profile import Profile
from slatecast.data.roles import Level, Metric
from slatecast.errors import InputError
from slatecast.models.features import (
    CLUSTER,
    REWARD,
    Features,
    first_rows,
    row_rewards,
    training_frame,
)
from slatecast.models.folds import user_folds
from slatecast.models.learner import Fitted, Learner, Sample
from slatecast.models.rewards.item_table import ItemTable
from slatecast.models.rewards.summary import DEFAULT, MLP, REGRESSION, ModelSummary
from slatecast.specs import one_of

if TYPE_CHECKING:  # only fitting loads SciPy
    from slatecast.models.rewards.model import BatchPredictions, SlateModel

#: The most rows to train on, and values in them. `auto` runs unasked, so it takes fewer.
_MOST, _MOST_FOR_AUTO = (300_000, 40_000_000), (160_000, 10_000_000)
#: `auto` takes a model from so many users, and so many rewards that differ from the commonest.
_FEWEST_USERS, _FEWEST_REWARDS = 50, 20
#: `auto` caps weights at the root of the log's size, and cannot know how many logs will be merged.
#: This many is within a factor of 4 of the right cap, for 2 logs to a year of days.
_LIKELY_LOGS = 30


def _rows(features: Features, rows: int, values: int) -> int:
    return min(values // (len(features.context) + 3 * len(features.item)), rows)


@dataclass(frozen=True)
class _SlateLearner(Learner[Fitted]):
    features: Features
    metric: Metric
    rows: int

    @property
    def form(self) -> Form[Fitted]:
        from slatecast.models.rewards.model import SlateModel

        return Form("reward model", 1, SlateModel | None)

    def extract(self, batch: Batch) -> pl.DataFrame:
        rewards = pl.Series(REWARD, row_rewards(batch, self.metric))
        return self.features.frame(batch).with_columns(rewards, *self.features.bests(batch))

    def on(self, fitted: "SlateModel", batch: Batch) -> "BatchPredictions":
        from slatecast.models.rewards.model import BatchPredictions

        return BatchPredictions(fitted, self.features, batch)


@dataclass(frozen=True)
class RegressionLearner(_SlateLearner["SlateModel | None"]):
    """The regression alone, whose error is known, for `auto`. None if the log is too small."""

    @classmethod
    def of(cls, features: Features, metric: Metric) -> "RegressionLearner":
        return cls(features, metric, _rows(features, *_MOST_FOR_AUTO))

    def __str__(self) -> str:
        return f"structured model of {self.metric.name}"

    def fit(self, sample: Sample) -> "SlateModel | None":
        if not sample.frames:
            return None
        shown, whole = training_frame(sample.frames), self.metric.level is not Level.SUM
        rewards = (first_rows(shown) if whole else shown)[REWARD]
        unusual = len(rewards) - rewards.unique_counts().to_numpy().max()
        if shown[CLUSTER].n_unique() < _FEWEST_USERS or unusual < _FEWEST_REWARDS:
            return None
        from slatecast.models.rewards.model import SlateModel

        return SlateModel.of(self.features, shown, whole, False, REGRESSION, sample)

    def reused(
        self, fitted: "SlateModel | None", first: Profile, now: Profile
    ) -> "SlateModel | None":
        return fitted and fitted.for_log(now, _LIKELY_LOGS * max(first.requests, now.requests))

    def remnant(self, stored: Stored) -> Any:
        return stored.data and convert(stored.data, ModelSummary)

    def concluding(
        self, fitted: ModelSummary | None, first: Profile, total: Profile
    ) -> ModelSummary | None:
        # A model of a slate's reward knows nothing of more slots, nor of its error there.
        return None if fitted and fitted.whole and total.longest > first.longest else fitted

    def batch_rows(self, fitted: "SlateModel | None") -> int:
        return 2 * self.rows // (fitted.draws if fitted else 1) + 1


@dataclass(frozen=True)
class RewardLearner(_SlateLearner["SlateModel"]):
    #: Whether all requests have the same candidates.
    shared: bool
    #: Tells a user's object from all others.
    name: str
    regressor: object = field(compare=False)

    def __str__(self) -> str:
        return f"{self.name} of {self.metric.name}"

    def fit(self, sample: Sample) -> "SlateModel":
        from slatecast.models.rewards.model import SlateModel, fold_count

        shown = training_frame(sample.frames)
        users = shown[CLUSTER].unique().to_numpy()
        if len(set(user_folds(users, fold_count(sample.profile)).tolist())) == 1:
            raise InputError(
                "This log has too few users for a reward model: each is predicted by a fit to "
                f"the other folds, and all {len(users)} fall in one.\n"
                "Use more data, --user none if the requests are independent, predictions=COLUMN, "
                "or an estimator without a model, such as snips."
            )
        whole, alike = self._is_whole(sample.profile), self.shared and not self.features.context
        return SlateModel.of(self.features, shown, whole, alike, self.regressor, sample)

    def reused(self, fitted: "SlateModel", first: Profile, now: Profile) -> "SlateModel":
        if self._is_whole(now) and not fitted.whole:
            raise InputError(
                f"The tally's model of {self.metric.name!r} was fitted to slates of one item, and "
                "this log has longer ones.\nStart a new tally from a log that has them."
            )
        return fitted.for_log(now, now.requests)

    def batch_rows(self, fitted: "SlateModel") -> int:
        return fitted.batch_rows

    def _is_whole(self, profile: Profile) -> bool:
        return self.metric.level is not Level.SUM and profile.longest > 1


@dataclass(frozen=True)
class GivenPredictions(Learner[Field]):
    """The user's own, as a column of the candidates table."""

    field: Field
    rows = 0

    def __str__(self) -> str:
        return self.field.key

    @property
    def ready(self) -> Field:
        return self.field

    def on(self, fitted: Field, batch: Batch) -> ItemTable:
        assert batch.candidates is not None
        lists = batch.candidates.lists
        values = lists.once(self, lambda: lists.numbers(fitted))
        problem = "the prediction is blank or -inf"
        lists.reject(values == -np.inf, fitted, problem, "Every candidate needs one: fill it in.")
        return ItemTable(batch, lambda requests, candidates, cells: values[candidates])


def reward_learner(
    inputs: Inputs, metric: Metric, model: object, predictions: object
) -> RewardLearner | GivenPredictions:
    if predictions is not None:
        if model is not None:
            raise InputError("model= and predictions= each give the reward model. Keep one.")
        if not isinstance(predictions, str):
            raise InputError(
                "predictions= takes a name. Add them to the candidates table as a column."
            )
        return GivenPredictions(inputs.offered(predictions, Kind.SCORE, "predictions="))
    if model is None or isinstance(model, str):
        model = name = one_of(
            DEFAULT if model is None else model, "model", {DEFAULT: DEFAULT, MLP: MLP}
        )
    elif isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict")):
        raise InputError(
            "model= takes 'mlp', or a scikit-learn regressor or classifier.\n"
            "Give an object with `fit` and `predict`, such as Ridge(), and not its class."
        )
    else:
        name = f"{type(model).__name__} {id(model)}"
    features, shared = Features.of(inputs), inputs.shares_candidates
    if name == MLP and not inputs.feature_patterns:
        # As published. Given policies' scores, it extrapolates wildly to a candidate's slates.
        features = replace(features, item=features.item[:1])
    return RewardLearner(features, metric, _rows(features, *_MOST), shared, name, model)
