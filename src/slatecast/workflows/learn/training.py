"""From a log to a model with a fit for each fold of its users."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints, Keys, Mask
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.data.log import Log
from slatecast.data.roles import Level, Metric
from slatecast.data.stream import Progress
from slatecast.errors import InputError
from slatecast.estimators.forms import Choice, mean
from slatecast.estimators.needs import Setting
from slatecast.estimators.plan import Plan, Question
from slatecast.estimators.terms import Term, View
from slatecast.estimators.training import EXPLORED, STEP, no_exploration
from slatecast.estimators.weights import SLATE, SLOT
from slatecast.models import features as columns
from slatecast.models.features import CLUSTER, KEY, PLACE, Features, training_frame
from slatecast.models.learner import Learner, Sample
from slatecast.models.ranker.basis import Basis, distinct
from slatecast.models.ranker.model import FOLDS, Model, fingerprint
from slatecast.models.ranker.regression import Design, Fit, Rows, regress, usual_cap
from slatecast.policies.policy import Gives, Policy
from slatecast.policies.resolve import resolve_policies
from slatecast.specs import number, one_of, optional_cap
from slatecast.workflows.fitting import fit
from slatecast.workflows.learn.objectives import Objective
from slatecast.workflows.opening import LogOptions

#: Whether each method climbs an estimate.
METHODS = {"regression": False, "unweighted": False, "ncis": True, "pi": True, "dr": True}
_MOST_ROWS, _MOST_CELLS, _MOST_OFFERED = 500_000, 30_000_000, 3_000_000
_FEWEST_REWARDS, _FEWEST_EXPLORED, _FEWEST_USERS = 30, 30, 25
#: The log Bayes factor below which a fold's fit is taken for noise, and scores all items alike.
#: Folds train on each other, so without this they would confirm each other's luck.
_EVIDENCE = 3.0
#: The standard deviation of scores, before any climb.
_SPREAD = 2.0


@dataclass(frozen=True)
class Recipe:
    method: str = "regression"
    cap: float | None = None
    #: Standard errors to take off an estimate that is climbed.
    penalty: float = 1.0

    @classmethod
    def of(cls, method: str, cap: object, penalty: object) -> "Recipe":
        return cls(
            one_of(method, "--method", {name: name for name in METHODS}),
            optional_cap(cap),
            number(penalty, "--penalty", "0 or more", lambda p: 0 <= p < math.inf),
        )


def folds_of(clusters: Keys) -> Ints:
    return (clusters % np.uint64(FOLDS)).astype(np.int64)


def cross_fit(
    inputs: Inputs,
    options: LogOptions,
    logger: Policy,
    recipe: Recipe,
    seed: int = 0,
    progress: Progress | None = None,
    fit_logger: Callable[[Log, int], object] | None = None,
) -> Model:
    offered, climbs = inputs.need_candidates("Learning a policy"), METHODS[recipe.method]
    policies = resolve_policies(inputs, {"uniform": "uniform()"}, None)
    # A climb needs the policy's chances in closed form, which a ranking's marginals lack.
    sources = [(Gives.MARGINAL, SLOT), (Gives.PREFIX, STEP)]
    sources = sources[::-1] if climbs and offered.ranking else sources
    weight = next((term for gives, term in sources if gives in logger.gives), SLATE)
    if weight is SLATE and recipe.method == "pi":
        raise InputError(
            "--method pi needs a probability for each slot, and joint ones give only the slate's."
            "\nUse regression, ncis or dr, or describe the logger in full with --logger."
        )
    width = offered.table.height / (inputs.table.height if offered.request else 1)
    rows = min(_MOST_ROWS, int(_MOST_OFFERED / width) + 1) if climbs and width else _MOST_ROWS
    setting = Setting(inputs, logger, policies["uniform"], inputs.roles.metrics[0])
    trainer = _Trainer(setting, options, Features.of(inputs), weight, recipe, rows)
    needed = mean(replace(weight, needs=weight.needs | {trainer}))
    question = Question("uniform", "learn", setting, Choice((needed,)))
    plan = Plan(inputs, logger, policies, [question])
    with closing(inputs.open(progress)) as opened:
        if fit_logger:
            fit_logger(opened, seed)
        fit(plan, opened, seed)
    model: Model = plan.fitted[trainer]
    return model


@dataclass(frozen=True, eq=False)
class _Trainer(Learner[Model]):
    setting: Setting
    options: LogOptions
    features: Features
    weight: Term
    recipe: Recipe
    rows: int

    @property
    def metric(self) -> Metric:
        return self.setting.metric

    def batch_rows(self, fitted: Model) -> int:
        return self.rows

    def extract(self, batch: Batch) -> pl.DataFrame:
        view = View(batch, self.setting.logger, {"": self.setting.policy}, {})
        view.turn_to("")
        per_item = self.metric.level is Level.SUM
        values = {
            "reward": batch.numbers(self.metric.field) if per_item else batch.reward(self.metric),
            "weight": view[self.weight].clip(max=1e30),
            "explored": view[EXPLORED],
        }
        shape = batch.index.shape
        frame = self.features.frame(batch).with_columns(
            pl.Series(name, np.broadcast_to(value.reshape(batch.size, -1), shape).ravel())
            for name, value in values.items()
        )
        return frame.with_columns(self._lists(batch)) if METHODS[self.recipe.method] else frame

    def _lists(self, batch: Batch) -> list[pl.Series]:
        """Each list of candidates, on the first row that picks from it, and each row's pick."""
        assert batch.candidates is not None
        offered = batch.candidates.unshared()
        lists, source = offered.lists, offered.source.ravel()
        rows = self.features.candidates(lists).select(offered=pl.struct(pl.all()))
        packed = rows.group_by(pl.Series("list", lists.owner), maintain_order=True).agg("offered")
        firsts = pl.Series(source).set(pl.Series(np.diff(source, prepend=-1) == 0), None)
        choice = offered.shown.ravel() - lists.offsets[source]
        return [packed["offered"].gather(firsts), pl.Series("choice", choice)]

    def fit(self, sample: Sample) -> Model:
        inputs, recipe = self.setting.inputs, self.recipe
        self.options.check_whole(inputs, sample.profile)
        assert inputs.candidates is not None
        shown = training_frame(sample.frames)
        requests = shown.filter(pl.col(PLACE) == 0)
        basis = Basis.of(self.features, shown, requests, inputs.candidates.ranking)
        # Requests are in the order of their hashes, so the first ones are a random sample.
        requests = requests.head(_MOST_CELLS // basis.shape[1] * requests.height // shown.height)
        request = np.cumsum((shown[PLACE] == 0).to_numpy()) - 1
        shown, request = shown.filter(request < requests.height), request[request < requests.height]
        per_item = self.metric.level is Level.SUM
        _check(inputs, shown if per_item else requests, requests)

        items, item = distinct(shown.select(columns.SLOT, *self.features.item_columns))
        weight = None if recipe.method == "unweighted" else shown["weight"].to_numpy()
        bases = basis.item.matrix(items), basis.contexts(requests)
        rows = Rows(basis, *bases, item, request, shown["reward"].to_numpy(), per_item, weight)
        clusters = requests[CLUSTER].to_numpy()
        folds, coefficients = folds_of(clusters), np.zeros((FOLDS, *basis.shape), np.float32)
        climb = _Climb(self, shown, rows) if METHODS[recipe.method] else None
        for fold in range(FOLDS):
            fitted = regress(training := rows.take(folds != fold), recipe.cap)
            if fitted.evidence > _EVIDENCE:
                w = fitted.coefficients
                if climb:
                    checking = folds_of(clusters // np.uint64(FOLDS)) == 0
                    w = w + climb.change(folds != fold, checking, [sample.seed, fold])
                coefficients[fold] = _sharpness(training, fitted) * w * basis.telling[:, None]
            if sample.progress:
                sample.progress("Training", fold + 1, FOLDS)
        prints = fingerprint(requests[KEY].to_numpy())
        return Model(basis, self._names(), coefficients, prints, folds.astype(np.uint8))

    def _names(self) -> dict[str, str]:
        features, inputs = self.features, self.setting.inputs
        assert inputs.candidates is not None
        fields = {
            "request": inputs.candidates.request or inputs.roles.request,
            columns.SLOT: inputs.candidates.slot,
            **dict(zip(features.item_columns, features.item, strict=True)),
            **dict(zip(features.context_columns, features.context, strict=True)),
        }
        return {column: field.text if field else column for column, field in fields.items()}


def _check(inputs: Inputs, rewarded: pl.DataFrame, requests: pl.DataFrame) -> None:
    name, metric = inputs.table.name, inputs.roles.metrics[0].name
    unusual = rewarded.height - int(rewarded["reward"].unique_counts().to_numpy().max())
    explored, users = int(requests["explored"].sum()), requests[CLUSTER].n_unique()
    if explored < min(_FEWEST_EXPLORED, requests.height):
        raise no_exploration(name, explored, requests.height)
    if unusual < _FEWEST_REWARDS:
        raise InputError(
            f"{name} has too few rewards to learn from: {unusual} of {rewarded.height:,} values of "
            f"{metric!r} differ from the most common one, and it takes {_FEWEST_REWARDS}.\n"
            "Log for longer, or choose a more frequent reward."
        )
    if users < _FEWEST_USERS or np.ptp(folds_of(requests[CLUSTER].to_numpy())) == 0:
        raise InputError(
            f"{name} has too few users to hold some out: {users}, and it takes {_FEWEST_USERS}.\n"
            "Use more data, or --user none if the requests are independent."
        )


def _sharpness(rows: Rows, fitted: Fit) -> float:
    """The factor that gives the scores of the shown items a standard deviation of `_SPREAD`."""
    telling = fitted.coefficients * rows.basis.telling[:, None]
    scores = Design(rows, np.arange(len(rows.item))).forward(telling)
    return _SPREAD / (float(scores.std()) or 1.0)


class _Climb:
    """The sample with all its candidates, padded for JAX."""

    def __init__(self, trainer: _Trainer, shown: pl.DataFrame, rows: Rows) -> None:
        from slatecast.models.ranker.ascent import Ascent, Slates

        self.rows, self.place, self.recipe = rows, shown[PLACE].to_numpy(), trainer.recipe
        heads = shown["offered"].is_not_null().to_numpy()
        lists = shown.select(columns.SLOT, "offered").filter(heads)
        sizes = lists["offered"].list.len().to_numpy().astype(np.int64)
        shape = len(rows.contexts), int(self.place[heads].max()) + 1, int(sizes.max())
        if math.prod(shape) > 10 * _MOST_OFFERED:
            raise InputError(
                f"--method {self.recipe.method} pads every list to the longest, of {shape[2]:,} "
                "candidates, and that is too much for this log.\nUse --method regression."
            )
        items, item = distinct(lists.explode("offered").unnest("offered"))
        offered = np.full(shape, -1, np.int32)
        within = np.arange(len(item)) - np.repeat(sizes.cumsum() - sizes, sizes)
        offered[rows.request[heads].repeat(sizes), self.place[heads].repeat(sizes), within] = item
        encoded = rows.basis.item.encode(items)
        self.items = encoded.codes, encoded.numbers

        whole, weight = trainer.weight is SLATE, shown["weight"].to_numpy()
        if whole:
            weight = weight ** (1 / np.bincount(rows.request)[rows.request])
        cap = self.recipe.cap or usual_cap(len(weight))
        objective = Objective(self.recipe.method, cap, rows.per_item, whole)
        ranking = shape[1] == 1 and trainer.weight is not SLOT
        self.how = Ascent(objective, conditional=ranking)
        choice = self._padded(shown["choice"].to_numpy() + 1).astype(np.int32) - 1
        self.slates = Slates(rows.contexts, offered, choice, self._padded(weight), None, None)

    def change(self, training: Mask, checking: Mask, seed: list[int]) -> Floats:
        """What climbing adds to a regression. It stops where requests that it never saw say so."""
        from slatecast.models.ranker.ascent import ascend

        rows, split = self.rows, (training & ~checking, training & checking)
        if not all(part.any() for part in split):
            return np.zeros(rows.basis.shape)
        fitted = regress(climbing := rows.take(split[0]), self.recipe.cap)
        low, span = climbing.reward.min(), np.ptp(climbing.reward) or 1.0
        starts = rows.starts
        odds = Design(rows, starts).forward(fitted.coefficients)
        odds = odds.repeat(np.diff(starts, append=len(rows.item)))
        odds += (fitted.odds - odds[split[0][rows.request]]).mean()
        slates = self.slates._replace(
            reward=self._padded((rows.reward - low) / span), odds=self._padded(odds)
        )
        start = fitted.coefficients, fitted.deviations, _sharpness(climbing, fitted)
        parts = np.flatnonzero(split[0]), np.flatnonzero(split[1])
        rng = np.random.default_rng(seed)
        return ascend(self.how, slates, self.items, start, parts, self.recipe.penalty, rng)

    def _padded(self, values: Any) -> Floats:
        padded = np.zeros((len(self.rows.contexts), self.place.max() + 1))
        padded[self.rows.request, self.place] = values
        return padded
