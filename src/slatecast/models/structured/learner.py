"""The structured model before it is fitted. Only fitting loads SciPy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from slatecast.data.batch import Batch
from slatecast.data.roles import Level, Metric
from slatecast.models.features import Features
from slatecast.models.learner import Learner, Sample

if TYPE_CHECKING:
    from slatecast.models.structured.model import Model

#: The most rows to train on, and the most values in them.
_MOST_ROWS, _MOST_VALUES = 160_000, 10_000_000


@dataclass(frozen=True)
class Structured(Learner["Model | None"]):
    features: Features
    metric: Metric
    rows: int

    @classmethod
    def of(cls, features: Features, metric: Metric) -> "Structured":
        width = len(features.context) + 3 * len(features.item)
        return cls(features, metric, min(_MOST_VALUES // width, _MOST_ROWS))

    def __str__(self) -> str:
        return f"structured model of {self.metric.name}"

    def extract(self, batch: Batch) -> pl.DataFrame:
        from slatecast.models.structured.encoding import bests
        from slatecast.models.structured.model import REWARD

        assert batch.candidates is not None
        rewards = (
            batch.numbers(self.metric.field).ravel()
            if self.metric.level is Level.SUM
            else batch.reward(self.metric).repeat(batch.length)
        )
        highest = bests(self.features, batch.candidates)
        return self.features.frame(batch).with_columns(pl.Series(REWARD, rewards), *highest)

    def fit(self, sample: Sample) -> "Model | None":
        from slatecast.models.structured.model import Model

        return Model.of(self.features, self.metric, sample)

    def batch_rows(self, fitted: "Model | None") -> int:
        return 2 * self.rows // (fitted.draws if fitted else 1) + 1
