"""The sampling pass: each learner takes a bounded sample of the log, and is fitted to it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.chunks import coalesce, in_parallel
from slatecast.data.grouping.ordering import Group
from slatecast.data.grouping.runs import Runs
from slatecast.data.log import Log
from slatecast.data.profile import Profile
from slatecast.engines.threads import one_blas_thread
from slatecast.models.learner import KeptModel, Learner, Sample

_SAMPLING = 0x5A3D  # keeps the choice of requests apart from other uses of the seed
_GATHERED_ROWS = 500_000


@dataclass
class Samples:
    profile: Profile
    #: For each learner.
    frames: list[list[pl.DataFrame]]

    def merge(self, other: "Samples") -> "Samples":
        self.profile += other.profile
        for ours, theirs in zip(self.frames, other.frames, strict=True):
            ours += theirs
        return self


class SamplingPass:
    """Draws for all the learners at once. `check` raises if a batch, or the log, is of no use.

    `kept` has a tally's models. Those that can be read are reused, and new fits are added to it.
    """

    def __init__(
        self,
        log: Log,
        learners: Sequence[Learner[Any]],
        seed: int,
        check: Callable[[Profile], object],
        kept: dict[str, KeptModel] | None = None,
    ) -> None:
        self._log, self._learners = log, learners
        self._height = log.table.height if learners else 0  # counting a text file reads it
        self._seed, self._check, self._kept = seed, check, kept
        self._earlier = {
            each: (each.form.read(old.model), old.profile)
            for each in learners
            if kept and (old := kept.get(str(each))) and each.form and each.form.reads(old.model)
        }
        wanted = (
            each
            for last in learners
            if last not in self._earlier
            for each in (*last.rests_on, last)
        )
        self._new = [each for each in dict.fromkeys(wanted) if each not in self._earlier]
        # Where candidates are not by request, each batch would work out the same queries again.
        keyed = (each for each in self._new if each.last_key(self._height) is not None)
        self._waiting = set(keyed) if len(log.streams) == 1 else set()

    def draw(self, batch: Batch) -> Samples:
        self._check(profile := Profile.of(batch))
        frames = [
            self._gathered(each, batch) if each in self._waiting else self._sampled(each, batch)
            for each in self._new
        ]
        return Samples(profile, frames)

    def _sampled(self, learner: Learner[Any], batch: Batch) -> list[pl.DataFrame]:
        with np.errstate(all="ignore"):
            return learner.sampled(batch, self._height, self._seed ^ _SAMPLING)

    def _gathered(self, learner: Learner[Any], batch: Batch) -> list[pl.DataFrame]:
        rows = batch.index[batch.keys <= (learner.last_key(self._height) or 0)].ravel()
        return [batch.rows[rows]] if len(rows) else []

    def _extracted(self, learner: Learner[Any], rows: list[pl.DataFrame]) -> list[pl.DataFrame]:
        """From gathered rows, which it lets go of."""

        def work(some: pl.DataFrame) -> list[pl.DataFrame]:
            batches = self._log.batches(Group(Runs.of(some, self._log.streams[0].key)), some.height)
            return [frame for batch in batches for frame in self._sampled(learner, batch)]

        parts = coalesce((rows.pop() for _ in range(len(rows))), _GATHERED_ROWS)
        return [frame for frames in in_parallel(work, parts, 2) for frame in frames]

    def run(self) -> Samples:
        return engines.run(self._log, self.draw, "Sampling")

    def fit(
        self, drawn: Samples, idle: Callable[[Profile], Collection[Learner[Any]]] = lambda _: ()
    ) -> dict[Learner[Any], Any]:
        """`idle` names the learners that a log turns out not to need, which are left out."""
        self._check(profile := drawn.profile)
        fitted = {each: each.reused(*old, profile) for each, old in self._earlier.items()}
        skipped = idle(profile)
        for learner, frames in zip(self._new, drawn.frames, strict=True):
            if learner in skipped:
                continue
            import_module("scipy.linalg")  # it has a BLAS of its own
            with one_blas_thread():
                frames = self._extracted(learner, frames) if learner in self._waiting else frames
                sample = Sample(frames, profile, self._seed, self._log.progress, fitted)
                sample.reporter("Fitting")(0, 1)  # until the learner has steps to count
                fitted[learner] = learner.fit(sample)
            frames.clear()
            if self._kept is not None and learner.form:
                self._kept[str(learner)] = KeptModel(learner.form.store(fitted[learner]), profile)
        return {learner: fitted[learner] for learner in self._learners if learner not in skipped}


def fit(
    log: Log, learners: Sequence[Learner[Any]], seed: int, check: Callable[[Profile], object]
) -> dict[Learner[Any], Any]:
    sampling = SamplingPass(log, learners, seed, check)
    return sampling.fit(sampling.run())
