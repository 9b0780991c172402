"""The sampling pass: each learner takes a bounded sample of the log, and is fitted to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.log import Log
from slatecast.data.profile import Profile
from slatecast.models.learner import Learner, Sample

_SAMPLING = 0x5A3D  # keeps the choice of requests apart from other uses of the seed


@dataclass
class _Frames:
    profile: Profile
    #: For each learner.
    frames: list[list[pl.DataFrame]]

    def merge(self, other: "_Frames") -> "_Frames":
        self.profile += other.profile
        for ours, theirs in zip(self.frames, other.frames, strict=True):
            ours += theirs
        return self


def fit(
    log: Log, learners: Sequence[Learner[Any]], seed: int, check: Callable[[Profile], object]
) -> dict[Learner[Any], Any]:
    """Fit them all from one pass. `check` raises if a batch, or the whole log, is of no use."""
    every = [*dict.fromkeys(each for last in learners for each in (*last.rests_on, last))]
    drawn, fitted = _draw(log, every, seed, check), dict[Learner[Any], Any]()
    for learner, frames in zip(every, drawn.frames, strict=True):
        fitted[learner] = learner.fit(Sample(frames, drawn.profile, seed, log.progress, fitted))
    return {learner: fitted[learner] for learner in learners}


def profile_of(log: Log, check: Callable[[Profile], object]) -> Profile:
    return _draw(log, [], 0, check).profile


def _draw(
    log: Log, learners: Sequence[Learner[Any]], seed: int, check: Callable[[Profile], object]
) -> _Frames:
    height = log.table.height

    def draw(batch: Batch) -> _Frames:
        check(profile := Profile.of(batch))
        with np.errstate(all="ignore"):
            frames = [each.sampled(batch, height, seed ^ _SAMPLING) for each in learners]
        return _Frames(profile, frames)

    drawn = engines.run(log, draw, "Sampling")
    check(drawn.profile)
    return drawn
