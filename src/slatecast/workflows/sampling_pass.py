"""The sampling pass: each learner takes a bounded sample of the log, and is fitted to it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.log import Log
from slatecast.data.profile import Profile
from slatecast.engines.threads import one_blas_thread
from slatecast.models.learner import KeptModel, Learner, Sample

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
    log: Log,
    learners: Sequence[Learner[Any]],
    seed: int,
    check: Callable[[Profile], object],
    kept: dict[str, KeptModel] | None = None,
    idle: Callable[[Profile], Collection[Learner[Any]]] = lambda _: (),
) -> dict[Learner[Any], Any]:
    """Fit them all from one pass. `check` raises if a batch, or the whole log, is of no use.

    `kept` has a tally's models. Those that can be read are reused, and new fits are added to it.
    `idle` names the learners that a log turns out not to need, which are left out.
    """
    earlier = {
        each: (each.form.read(old.model), old.profile)
        for each in learners
        if kept and (old := kept.get(str(each))) and each.form and each.form.reads(old.model)
    }
    wanted = (each for last in learners if last not in earlier for each in (*last.rests_on, last))
    new = [each for each in dict.fromkeys(wanted) if each not in earlier]
    drawn = _draw(log, new, seed, check)
    fitted = {each: each.reused(*old, drawn.profile) for each, old in earlier.items()}
    skipped = idle(drawn.profile)
    for learner, frames in zip(new, drawn.frames, strict=True):
        if learner in skipped:
            continue
        import_module("scipy.linalg")  # it has a BLAS of its own
        with one_blas_thread():
            fitted[learner] = learner.fit(Sample(frames, drawn.profile, seed, log.progress, fitted))
        if kept is not None and learner.form:
            kept[str(learner)] = KeptModel(learner.form.store(fitted[learner]), drawn.profile)
    return {learner: fitted[learner] for learner in learners if learner not in skipped}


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
