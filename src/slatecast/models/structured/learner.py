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

#: The most candidates, and the most drawn items, in a batch.
_MOST_CELLS = 400_000


@dataclass(frozen=True)
class Structured(Learner["Model | None"]):
    features: Features
    metric: Metric
    rows = 160_000

    def __str__(self) -> str:
        return f"structured model of {self.metric.name}"

    def extract(self, batch: Batch) -> pl.DataFrame:
        from slatecast.models.structured.model import REWARD
        from slatecast.models.structured.slates import Gaps

        assert batch.candidates is not None
        lists = batch.candidates.lists
        rewards = (
            batch.numbers(self.metric.field).ravel()
            if self.metric.level is Level.SUM
            else batch.reward(self.metric).repeat(batch.length)
        )
        frame = self.features.frame(batch).with_columns(pl.Series(REWARD, rewards))
        return Gaps(self.features, lists).beside(frame, batch.candidates.shown.ravel())

    def fit(self, sample: Sample) -> "Model | None":
        from slatecast.models.structured.model import Model

        return Model.of(self.features, self.metric, sample)

    def batch_rows(self, fitted: "Model | None") -> int:
        return _MOST_CELLS // (fitted.draws if fitted else 1)
