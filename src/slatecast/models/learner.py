"""What the other layers know of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import polars as pl

from slatecast.arrays import Floats
from slatecast.data.batch import Batch
from slatecast.data.log import Progress
from slatecast.data.profile import Profile
from slatecast.policies.distribution import Distribution

Fitted = TypeVar("Fitted")


@dataclass(frozen=True)
class Sample:
    #: What a learner extracted from each batch of sampled requests, in no fixed order.
    frames: Sequence[pl.DataFrame]
    #: Of the whole log.
    profile: Profile
    seed: int
    progress: Progress | None


class Learner(Generic[Fitted]):
    """A model yet to be fitted. Equal learners are fitted once."""

    #: The most rows of the log that it trains on, or 0 if it needs no training.
    rows: int

    def extract(self, batch: Batch) -> pl.DataFrame:
        """What it needs from these requests. Runs on any thread."""
        raise NotImplementedError

    def fit(self, sample: Sample) -> Fitted:
        raise NotImplementedError

    def batch_rows(self, fitted: Fitted) -> int:
        """The most rows of the log that the fitted model should be given at a time."""
        raise NotImplementedError


class Predictions(Protocol):
    """A reward model on one batch. No request is predicted by a fit that saw its user."""

    def shown(self) -> Floats:
        """For the logged slates: by [request, slot] for item rewards, else by [request]."""

    def expected(self, policy: Distribution) -> Floats:
        """The mean under a policy, by [request]."""


class RewardModel(Protocol):
    def on(self, batch: Batch) -> Predictions: ...
