"""Running a study's trials in parallel, and resuming after an interruption."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import polars as pl

from slatecast import __version__
from slatecast.options import Progress
from slatecast.output import FileKind, make_folder, writing

#: A trial's keyword arguments, and one row of what it measured: both plain JSON.
Trial = Mapping[str, Any]
Row = dict[str, Any]

_FORMULA = r"^\s*[=+@-]"
_ONE_THREAD = {
    "POLARS_MAX_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # workers share a GPU
}


@dataclass(frozen=True)
class Runner:
    #: Holds a file for each finished trial, and the study's tables.
    folder: Path
    jobs: int | None = None
    progress: Progress | None = None

    def run(
        self, measure: Callable[..., list[Row]], trials: Sequence[Trial], **shared: object
    ) -> pl.DataFrame:
        """The rows of `measure(**trial, **shared)` for every trial, each beside its trial.

        Trials start in the order given. `shared` must not bear on the rows: it is no part of a
        finished trial's name.
        """
        self.subfolder("trials")
        files = {self._file(measure, trial): trial for trial in trials}
        if waiting := {path: trial for path, trial in files.items() if not path.exists()}:
            self._measure(partial(measure, **shared), waiting, len(files))
        rows = [
            {**trial, **row}
            for path, trial in files.items()
            for row in json.loads(path.read_bytes())
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def forget(self, measure: Callable[..., list[Row]], trials: Sequence[Trial]) -> None:
        for trial in trials:
            self._file(measure, trial).unlink(missing_ok=True)

    def subfolder(self, name: str) -> Path:
        return make_folder(make_folder(self.folder) / name)

    def write(self, name: str, table: pl.DataFrame) -> None:
        """A table for people, in which a spreadsheet takes no text for a formula."""
        text = pl.col(pl.String).str.replace(_FORMULA, "'$0")
        table = table.with_columns(text).rename(lambda name: re.sub(_FORMULA, r"'\g<0>", name))
        kind = FileKind("this study's table", lambda path: _first_heading(path) == table.columns[0])
        with writing(self.folder / f"{name}.csv", kind=kind) as draft:
            table.write_csv(draft)

    def write_markdown(self, name: str, table: pl.DataFrame) -> None:
        """A table for the manual, to three digits."""
        head = [[column.replace("_", " ") for column in table.columns], ["---"] * table.width]
        lines = (f"| {' | '.join(map(_cell, row))} |\n" for row in (*head, *table.rows()))
        kind = FileKind.beginning("this study's table", rb"\| .* \|\n\| --- ")
        with writing(self.folder / f"{name}.md", kind=kind) as draft:
            draft.write_text("".join(lines), encoding="utf-8", newline="\n")

    def _file(self, measure: Callable[..., list[Row]], trial: Trial) -> Path:
        key = json.dumps([__version__, measure.__module__, measure.__name__, trial], sort_keys=True)
        return self.folder / "trials" / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.json"

    def _measure(
        self, measure: Callable[..., list[Row]], waiting: Mapping[Path, Trial], total: int
    ) -> None:
        # Workers inherit these as they start, before any library reads them.
        added = {name: value for name, value in _ONE_THREAD.items() if name not in os.environ}
        jobs = min(self.jobs or pl.thread_pool_size(), len(waiting))
        os.environ.update(added)
        pool = ProcessPoolExecutor(jobs, get_context("spawn"))
        try:
            futures = {pool.submit(measure, **trial): path for path, trial in waiting.items()}
            for done, future in enumerate(as_completed(futures), total - len(waiting) + 1):
                rows = json.dumps(future.result())
                with writing(futures[future]) as draft:
                    draft.write_text(rows)
                if self.progress:
                    self.progress("Trials", done, total)
        finally:
            pool.shutdown(cancel_futures=True)
            for name in added:
                del os.environ[name]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):,g}"
    return "n/a" if value is None else str(value).replace("|", r"\|")


def _first_heading(path: Path) -> str:
    return pl.read_csv(path, n_rows=0, glob=False).columns[0]
