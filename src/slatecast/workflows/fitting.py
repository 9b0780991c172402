"""Fitting a plan's models on a bounded sample of the log, or reusing those of another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.log import Log
from slatecast.data.profile import Profile
from slatecast.estimators.plan import Plan
from slatecast.models.learner import Learner, Sample
from slatecast.workflows.fitted import Fitted

_SAMPLING = 0x5A3D  # keeps the choice of requests apart from other uses of the seed


@dataclass
class _Drawn:
    profile: Profile
    #: For each learner.
    frames: list[list[pl.DataFrame]]

    def merge(self, other: "_Drawn") -> "_Drawn":
        self.profile += other.profile
        for ours, theirs in zip(self.frames, other.frames, strict=True):
            ours += theirs
        return self


def fit(plan: Plan, log: Log, seed: int) -> int | None:
    """Fill in `plan.fitted`. Returns the most rows that the models want in a batch."""
    wanted = plan.learners
    if not wanted:
        return None
    learners = [*dict.fromkeys(each for last in wanted for each in (*last.rests_on, last))]
    drawn, fitted = _draw(plan, log, learners, seed), dict[Learner[Any], Any]()
    for learner, frames in zip(learners, drawn.frames, strict=True):
        fitted[learner] = learner.fit(Sample(frames, drawn.profile, seed, log.progress, fitted))
    plan.fitted |= {learner: fitted[learner] for learner in wanted}
    return _batch_rows(plan)


def reuse(plan: Plan, log: Log, earlier: Fitted) -> int | None:
    """As `fit`, with the models of an earlier log."""
    if not plan.learners:
        return None
    profile = _draw(plan, log, [], seed=0).profile
    plan.fitted |= {learner: earlier.tallying(learner, profile) for learner in plan.learners}
    return _batch_rows(plan)


def _batch_rows(plan: Plan) -> int:
    return min(learner.batch_rows(fitted) for learner, fitted in plan.fitted.items())


def _draw(plan: Plan, log: Log, learners: Sequence[Learner[Any]], seed: int) -> _Drawn:
    height = log.table.height

    def draw(batch: Batch) -> _Drawn:
        plan.check(profile := Profile.of(batch))
        with np.errstate(all="ignore"):
            samples = (batch.sample(each.rows / height, seed ^ _SAMPLING) for each in learners)
            frames = [
                [*map(each.extract, some)] for each, some in zip(learners, samples, strict=True)
            ]
        return _Drawn(profile, frames)

    drawn = engines.run(log, draw, "Sampling")
    plan.check(drawn.profile)
    return drawn
