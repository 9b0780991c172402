"""Learning an abstraction from a sample of the log, or loading one."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from slatecast.codec import Form
from slatecast.data.batch import Batch
from slatecast.data.profile import Profile
from slatecast.data.roles import Level, Metric
from slatecast.errors import InputError
from slatecast.models.abstractions import training
from slatecast.models.abstractions.abstraction import FOLDS, Abstraction, Ready, Trained
from slatecast.models.abstractions.inputs import InputLayout, cells
from slatecast.models.abstractions.networks import CLASSES
from slatecast.models.abstractions.typical_items import typical_items
from slatecast.models.features import (
    CLUSTER,
    Features,
    first_requests,
    first_rows,
    row_rewards,
    training_frame,
)
from slatecast.models.folds import user_folds
from slatecast.models.learner import Learner, Sample

FEWEST_REQUESTS, MOST_REQUESTS = 20, 32_768
#: The most numbers, over all sampled slates' inputs and classes, to hold at a time.
_NUMBERS = 20_000_000


@dataclass(frozen=True)
class AbstractionLearner(Learner[Ready]):
    features: Features = field(repr=False)
    metrics: tuple[Metric, ...] = field(repr=False)
    betas: tuple[float, ...]
    #: "fast" or "published".
    schedule: str
    draws: int
    save: str | None = None
    load: str | None = None
    loaded: Abstraction | None = field(default=None, compare=False, repr=False)
    rows: int = 262_144
    #: The file to save or load as the user wrote it, which is the same on any machine.
    typed: str = ""

    def __str__(self) -> str:
        source = "loaded" if self.load else f"{self.schedule} at {self.betas}"
        return f"abstraction {source}, {self.draws} draws, file {self.typed!r}"

    @property
    def form(self) -> Form[Ready]:
        return Form("lips ready", 1, Ready)

    def extract(self, batch: Batch) -> pl.DataFrame:
        columns = {}
        for metric in self.metrics:
            columns[reward_column(metric)] = batch.reward(metric).repeat(batch.length)
            if metric.level is Level.SUM:
                columns[f"item {reward_column(metric)}"] = row_rewards(batch, metric)
        return self.features.frame(batch).with_columns(pl.DataFrame(columns))

    def fit(self, sample: Sample) -> Ready:
        abstraction = self.loaded or self._train(sample)
        return Ready(abstraction, sample.seed, sample.profile.items / sample.profile.requests)

    def reused(self, fitted: Ready, first: Profile, now: Profile) -> Ready:
        return replace(fitted, length=now.items / now.requests)

    def batch_rows(self, fitted: Ready) -> int:
        width = len(fitted.abstraction.layout.groups) + CLASSES * len(self.betas)
        return int(fitted.length * max(_NUMBERS // (width * self.draws), 1))

    def _train(self, sample: Sample) -> Abstraction:
        schedule = training.fast
        if self.schedule == "published":  # it loads JAX
            from slatecast.models.abstractions.objective import published as schedule

        frame = first_requests(training_frame(sample.frames), MOST_REQUESTS)
        requests = first_rows(frame)
        folds = user_folds(requests[CLUSTER].to_numpy(), FOLDS)
        seen = [np.flatnonzero(folds != fold) for fold in range(FOLDS)]  # trained side by side
        if min(map(len, seen)) < FEWEST_REQUESTS:
            raise InputError(
                f"lips learns each user's classes from other users, and needs {FEWEST_REQUESTS} "
                f"of their requests: this log leaves {min(map(len, seen))}.\n"
                "Use a larger log, or give the classes, as in lips(by=histogram(COLUMN))."
            )
        layout = InputLayout.of(frame, self.features)
        rows = cells(frame)
        slates = layout.items(frame).slates(layout.requests(requests), rows)
        report = sample.reporter("Learning the abstraction")
        trained = {}
        for metric in self.metrics:
            report(0, 1)
            rewards = requests[reward_column(metric)].to_numpy()
            mean, deviation = rewards.mean(), rewards.std() if np.ptp(rewards) else 0.0
            parts = rewards[:, None]
            if metric.level is Level.SUM:
                parts = frame[f"item {reward_column(metric)}"].to_numpy()[rows] * (rows >= 0)
                parts[:, -1] += rewards - parts.sum(axis=1)  # the slots below the deepest
            # Rounded, so that the reward's unit leaves no trace in the last bits.
            standard = ((parts - parts.mean(axis=0)) / (deviation or np.inf)).round(4)
            examples = training.Examples(layout, slates, standard.astype(np.float32), seen)
            encoders, heads = schedule(examples, self.betas, sample.seed, report)
            bare = Trained(encoders, heads, float(mean), float(deviation), [])
            members = bare.classes(slates, folds).transpose(1, 0, 2).astype(np.float64)
            trained[metric.name] = replace(bare, typical=[typical_items(frame, m) for m in members])
        return Abstraction(layout, self.betas, trained)


def reward_column(metric: Metric) -> str:
    """Of what `AbstractionLearner` extracts: the slate's reward, on each of its rows."""
    return f"reward:{metric.name}"
