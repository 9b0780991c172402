"""Fitting a plan's models on a bounded sample of the log."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.log import Log
from slatecast.data.profile import Profile
from slatecast.estimators.plan import Plan
from slatecast.models.learner import Sample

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
    learners = plan.learners
    if not learners:
        return None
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
    for learner, frames in zip(learners, drawn.frames, strict=True):
        plan.fitted[learner] = learner.fit(Sample(frames, drawn.profile, seed, log.progress))
    return min(learner.batch_rows(fitted) for learner, fitted in plan.fitted.items())
