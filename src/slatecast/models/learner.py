"""What the other layers know of a model."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import polars as pl

from slatecast.arrays import Floats
from slatecast.codec import Form, Stored
from slatecast.data.batch import Batch
from slatecast.data.lists import Candidates
from slatecast.data.profile import Profile
from slatecast.options import Progress
from slatecast.output import Output
from slatecast.policies.distribution import Distribution

Fitted = TypeVar("Fitted")
#: Takes the steps that are done, and the most that there may be.
Report = Callable[[int, int], object]


@dataclass(frozen=True)
class Sample:
    #: What a learner extracted from each batch of sampled requests, in no fixed order.
    frames: list[pl.DataFrame]
    #: Of the whole log.
    profile: Profile
    seed: int
    progress: Progress | None
    #: What has been fitted so far, by learner.
    fitted: Mapping[Any, Any] = field(default_factory=dict)

    def reporter(self, stage: str) -> Report:
        return lambda done, total: self.progress and self.progress(stage, done, total)


@dataclass(frozen=True)
class KeptModel:
    """A model in a saved tally, and the log that it was fitted to."""

    model: Stored
    profile: Profile


class Learner(Generic[Fitted]):
    """A model yet to be fitted. Equal learners are fitted once.

    A saved tally finds the model and its terms by the learner's `str`, so that must depend on the
    settings alone, and not on the log.
    """

    #: The most rows of the log that it trains on, or 0 if it needs no training.
    rows: int

    @property
    def ready(self) -> Fitted | None:
        """The model, if it owes nothing to the log. It is then never fitted, and costs no pass."""
        return None

    @property
    def form(self) -> Form[Fitted] | None:
        """How a tally stores the model. With None it stores nothing, and each log gets a fit."""
        return None

    @property
    def outputs(self) -> list[Output]:
        """The files that fitting it writes."""
        return []

    def remnant(self, stored: Stored) -> Any:
        """What conclusions can still read of a model whose form is gone."""
        return None

    @property
    def rests_on(self) -> Sequence["Learner[Any]"]:
        """Learners to fit before it, in order."""
        return ()

    def last_key(self, height: int) -> int | None:
        """If its sample is the requests up to a key, in a log of `height` rows.

        Their rows may then be gathered from all batches first, so that they share their work.
        """
        return None

    def sampled(self, batch: Batch, height: int, seed: int) -> list[pl.DataFrame]:
        """Its share of a batch."""
        if (last := self.last_key(height)) is not None:
            return [*map(self.extract, lowest_keys(batch, last))]
        return [self.extract(some) for some in batch.sample(self.rows / height, seed)]

    def extract(self, batch: Batch) -> pl.DataFrame:
        """What it needs from these requests. Runs on any thread."""
        raise NotImplementedError

    def fit(self, sample: Sample) -> Fitted:
        raise NotImplementedError

    def reused(self, fitted: Fitted, first: Profile, now: Profile) -> Fitted:
        """What was fitted to the `first` log, made ready for another."""
        return fitted

    def concluding(self, fitted: Any, first: Profile, total: Profile) -> Any:
        """What was fitted to the `first` log, as conclusions from logs of this `total` read it."""
        return fitted

    def batch_rows(self, fitted: Fitted) -> int:
        """The most rows of the log that the fitted model should be given at a time."""
        return sys.maxsize


def lowest_keys(batch: Batch, last: int) -> list[Batch]:
    """A sample that a request's key alone shows it to be in, and that holds every smaller one."""
    chosen = batch.keys <= last
    if chosen.all():
        return [batch]
    return [batch.take(chosen).relisted(Candidates.pruned)] if chosen.any() else []


class Predictions(Protocol):
    """A reward model on one batch. No request is predicted by a fit that saw its user."""

    def shown(self) -> Floats:
        """For the logged slates: by [request, slot] for item rewards, else by [request, 1]."""

    def expected(self, policy: Distribution) -> Floats:
        """The mean under a policy, by [request]."""
