"""Fitting a plan's models on a bounded sample of the log."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.keys import uniforms
from slatecast.data.log import Log
from slatecast.data.profile import Profile
from slatecast.estimators.plan import Plan
from slatecast.models.learner import Learner, Sample

_SAMPLING = 0x5A3D  # keeps the choice of requests apart from other uses of the seed


@dataclass
class _Drawn:
    profile: Profile
    frames: dict[Learner[Any], list[pl.DataFrame]]

    def merge(self, other: "_Drawn") -> "_Drawn":
        self.profile += other.profile
        for learner, frames in other.frames.items():
            self.frames[learner] += frames
        return self


def fit(plan: Plan, log: Log, seed: int) -> int | None:
    """Fill in `plan.fitted`. Returns the most rows that the models want in a batch."""
    learners = plan.learners
    if not learners:
        return None
    height = log.table.height

    def draw(batch: Batch) -> _Drawn:
        drawn = _Drawn(Profile.of(batch), {learner: [] for learner in learners})
        plan.check(drawn.profile)
        lots = uniforms(batch.keys, seed ^ _SAMPLING, 1)[:, 0] * height
        for learner, frames in drawn.frames.items():
            if (chosen := lots < learner.rows).any():
                with np.errstate(all="ignore"):
                    frames.append(learner.extract(batch.take(chosen)))
        return drawn

    drawn = engines.run(log, draw, "Sampling")
    plan.check(drawn.profile)
    for learner, frames in drawn.frames.items():
        plan.fitted[learner] = learner.fit(Sample(frames, drawn.profile, seed, log.progress))
    return min(learner.batch_rows(fitted) for learner, fitted in plan.fitted.items())
