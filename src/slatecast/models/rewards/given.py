"""The user's own predictions, as a column of the candidates table."""

from dataclasses import dataclass

from slatecast.data.batch import Batch
from slatecast.data.fields import Field
from slatecast.models.learner import Learner, Predictions, RewardModel
from slatecast.models.rewards.expectation import ItemTable


@dataclass(frozen=True)
class Given(Learner[RewardModel]):
    field: Field
    rows = 0

    def __str__(self) -> str:
        return self.field.key

    @property
    def ready(self) -> RewardModel:
        return self

    def on(self, batch: Batch) -> Predictions:
        assert batch.candidates is not None
        lists = batch.candidates.lists
        values = lists.once(self, lambda: lists.numbers(self.field))
        return ItemTable(batch, lambda requests, candidates, slots: values[candidates[:, 0]])
