"""PAS-IF (Udagawa et al., 2023): choosing β on a part of the log that imitates the policy.

ρ(x,s) is the chance that a request goes to the pseudo-target part. The ratio of the two pseudo
policies is to imitate the slate weight w, so the best ρ depends on a slate only through w. Here it
is the logistic function of a·log w + b(x): b holds E_μ[ρ] at 0.2, and a is fitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from slatecast.arrays import Floats, Ints
from slatecast.codec import Form
from slatecast.data.batch import Batch
from slatecast.data.roles import Metric
from slatecast.models.abstractions import pool
from slatecast.models.abstractions.abstraction import FOLDS, Ready
from slatecast.models.abstractions.inputs import cells
from slatecast.models.abstractions.learner import AbstractionLearner, reward_column
from slatecast.models.features import CLUSTER, first_requests, first_rows, training_frame
from slatecast.models.folds import user_folds
from slatecast.models.learner import Learner, Sample
from slatecast.policies.distribution import Distribution
from slatecast.policies.policy import Policy

TARGET_SHARE = 0.2
_SLOPES = 2.0 ** np.linspace(-2, 1, 7)
_SPLITS, _DRAWS, _REQUESTS, _ROWS, _CHUNK = 50, 32, 4_096, 40_000, 512


@dataclass(frozen=True)
class Alternatives(Learner[pl.DataFrame]):
    """A training frame whose item columns hold the logged item, and then the logger's draws."""

    of: AbstractionLearner
    logger: Policy = field(compare=False, repr=False)
    rows = _ROWS

    def extract(self, batch: Batch) -> pl.DataFrame:
        assert batch.candidates is not None
        slates = _slates(batch, self.logger).transpose(0, 2, 1)
        items = self.of.features.candidates(batch.candidates.lists, slates.ravel())
        return self.of.extract(batch).with_columns(c.reshape((-1, _DRAWS + 1)) for c in items)

    def fit(self, sample: Sample) -> pl.DataFrame:
        return first_requests(training_frame(sample.frames), _REQUESTS)


@dataclass(frozen=True)
class Selection(Learner[int]):
    """The index of the best β. Only this outlives the fit, and not the rows that it rests on."""

    alternatives: Alternatives
    policy: Policy = field(repr=False)
    metric: Metric
    rows = _ROWS

    @property
    def form(self) -> Form[int]:
        return Form("choice", 1, int)

    def __str__(self) -> str:
        return f"beta of {self.alternatives.of} for {self.policy.spec} and {self.metric.name}"

    @property
    def rests_on(self) -> Sequence[Learner[Any]]:
        return self.alternatives.of, self.alternatives

    def extract(self, batch: Batch) -> pl.DataFrame:
        logger = self.alternatives.logger
        ours, theirs = _distribution(batch, logger), _distribution(batch, self.policy)
        logs = pool.log_weights(ours, theirs, _slates(batch, logger))
        requests = first_rows(self.alternatives.of.features.frame(batch))
        return requests.with_columns(pl.Series("log weights", logs))

    @np.errstate(all="ignore")
    def fit(self, sample: Sample) -> int:
        ready, frame = (sample.fitted[each] for each in self.rests_on)
        rho = imitate(training_frame(sample.frames)["log weights"].head(_REQUESTS).to_numpy())
        return choose(ready, frame, rho, self.alternatives.of, self.metric)


def imitate(log_weights: Floats) -> Floats:
    """ρ by [request, slate], for slates that the logger drew."""
    logs = log_weights.clip(-30, 30)

    def chances(slope: float) -> Floats:
        odds, shift = np.exp(slope * logs), np.zeros((len(logs), 1))
        for step in 64 * 0.5 ** np.arange(20):  # bisection
            rho = 1 / (1 + np.exp(-shift) / odds)
            shift += step * np.sign(TARGET_SHARE - rho.mean(axis=1, keepdims=True))
        return np.asarray(rho.clip(1e-9, 1 - 1e-9))

    def misfit(rho: Floats) -> float:
        # On a log scale, or the largest weight alone would decide.
        ratio = rho / (1 - rho) * (1 - TARGET_SHARE) / TARGET_SHARE
        return float(np.mean((np.log1p(ratio) - np.logaddexp(0, logs)) ** 2))

    return min(map(chances, _SLOPES), key=misfit)


def split_errors(weights: Floats, rewards: Floats, rho: Floats, seed: int) -> Floats:
    """For each column of `weights`, its squared error on the pseudo-target part's mean."""
    target = np.random.default_rng(seed).random((_SPLITS, len(rho))) < rho
    target = target[target.any(axis=1) & ~target.all(axis=1)]
    truth = target @ rewards / target.sum(axis=1)
    estimates = (~target @ (weights * rewards[:, None])) / (~target @ weights)
    return np.asarray(((estimates - truth[:, None]) ** 2).sum(axis=0))


def choose(
    ready: Ready, frame: pl.DataFrame, rho: Floats, of: AbstractionLearner, metric: Metric
) -> int:
    """The index of the best β."""
    layout, trained = ready.abstraction.layout, ready.abstraction.trained[metric.name]
    requests, each = first_rows(frame), _DRAWS + 1
    items = layout.items(pl.DataFrame([frame[c].reshape((-1,)) for c in of.features.item_columns]))
    context, folds = layout.requests(requests), user_folds(requests[CLUSTER].to_numpy(), FOLDS)
    rows, weights = cells(frame)[:, None], []
    for some in np.array_split(np.arange(len(rho)), -(-len(rho) // _CHUNK)):
        # Negative, so no item, where the row is -1.
        drawn = np.maximum(rows[some] * each + np.arange(each)[:, None], -1)
        slates = items.slates(context[some].repeat(each, axis=0), drawn.reshape(-1, rows.shape[2]))
        classes = trained.classes(slates, folds[some].repeat(each))
        classes = classes.reshape(len(some), each, *classes.shape[1:])
        above, below = (
            np.einsum("rs,rsbz->rbz", part / part.sum(axis=1, keepdims=True), classes)
            for part in (rho[some], 1 - rho[some])
        )
        weights.append((classes[:, 0] * above / np.maximum(below, 1e-300)).sum(axis=2))
    rewards = requests[reward_column(metric)].to_numpy()
    return int(split_errors(np.vstack(weights), rewards, rho[:, 0], ready.seed).argmin())


def _distribution(batch: Batch, policy: Policy) -> Distribution:
    distribution = policy.on(batch).distribution
    assert distribution is not None
    return distribution


def _slates(batch: Batch, logger: Policy) -> Ints:
    return pool.logger_slates(batch, _distribution(batch, logger), 0, _DRAWS)
