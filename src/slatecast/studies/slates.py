"""The slate study (Kiyohara, Nomura and Saito, 2024): which estimator has the least error?"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from slatecast.errors import InputError
from slatecast.output import writing
from slatecast.simulate.slate_world import CHOICES
from slatecast.studies import slates_tables
from slatecast.studies.documents import data_files, load_documents
from slatecast.studies.documents.lines import digest, kind
from slatecast.studies.runner import Runner
from slatecast.studies.slates_trial import GENERATED, GROUPS, stored_documents, trial

SWEEPS = {"slots": (4, 6, 8, 10, 12), "requests": (1_000, 2_000, 4_000, 8_000, 16_000)}
WORLDS = 10


@dataclass(frozen=True)
class SlateStudy:
    """A cell is a data set, a spread, a reward and a size. Every method sees the same logs."""

    #: Each a data set's folder or file. Without any, the simulator's generated documents.
    data: Sequence[Path]
    model: str
    methods: Sequence[str]
    rewards: Sequence[int]
    spreads: Sequence[float]
    slots: int
    requests: int
    logs: int
    sweeps: Sequence[str]
    sweep_logs: int
    seed: int


def study(runner: Runner, design: SlateStudy, redo: Sequence[str] = ()) -> dict[str, pl.DataFrame]:
    """The study's tables. Finished trials of the methods in `redo` are measured again."""
    names = _store(runner, design)
    plan = pl.DataFrame(_plan(design, list(names))).unique(maintain_order=True)
    trials = plan.drop("sweep")
    runner.forget(trial, trials.filter(pl.col("group").is_in(redo)).to_dicts())
    rows = runner.run(trial, trials.to_dicts(), folder=runner.folder)
    rows = plan.join(rows, on=trials.columns, maintain_order="left_right")
    return slates_tables.tables(rows.with_columns(pl.col("data").replace(names)))


def place(index: int) -> tuple[int, int]:
    """A log's world, and its number there.

    Worlds open with two logs, which is what tells bias from variance, and then grow in turn. So
    a run with fewer logs is the start of a run with more.
    """
    return divmod(index, 2) if index < 2 * WORLDS else (index % WORLDS, index // WORLDS)


def _plan(design: SlateStudy, data: Sequence[str]) -> list[dict[str, Any]]:
    """Log by log, and the default cells first, so that an interruption leaves cells level."""
    size = {"slots": design.slots, "requests": design.requests}
    swept = [(sweep, size | {sweep: at}) for sweep in design.sweeps for at in SWEEPS[sweep]]
    groups = [group for group in GROUPS if group in design.methods]
    return [
        {"sweep": sweep, "data": key, "spread": float(spread), "reward": reward, **sized}
        | {"world": design.seed + world, "log": log, "group": group}
        for logs, sizes in [(design.logs, [("default", size)]), (design.sweep_logs, swept)]
        for (world, log), (sweep, sized), key, spread, reward, group in product(
            map(place, range(logs)), sizes, data, design.spreads, design.rewards, groups
        )
    ]


def _store(runner: Runner, design: SlateStudy) -> dict[str, str]:
    """Leave each data set where the workers load it. Returns their names, by a key of content."""
    names: dict[str, str] = {}
    slots = max(design.slots, *(SWEEPS["slots"] if "slots" in design.sweeps else [0]))
    for path in design.data:
        files = data_files(path)
        key = digest(files, design.model if kind(files[0]) == ".jsonl" else "")
        if not (stored := runner.subfolder("documents") / f"{key}.npz").exists():
            documents = load_documents(files, design.model, runner.progress)
            with writing(stored) as draft:
                np.savez_compressed(draft, features=documents.features, labels=documents.labels)
        if (labels := stored_documents(runner.folder, key).labels.shape[1]) < slots * CHOICES:
            raise InputError(
                f"{slots} slots need {slots * CHOICES} labels, and {str(path)!r} has {labels}.\n"
                "Give fewer --slots, and leave out the sweep of slots."
            )
        name = path.resolve().name.partition(".")[0]
        names.setdefault(key, str(path) if name in ("", "all", *names.values()) else name)
    return names or {GENERATED: GENERATED}
