"""A simulation as a folder of files."""

from pathlib import Path

import polars as pl

from slatecast.output import FileKind, check_outputs, make_folder, writing_all
from slatecast.simulate.simulation import Simulation

LOG, CANDIDATES, SHUFFLED = "log.parquet", "candidates.parquet", "shuffled.parquet"
TRUTH = "truth.csv"
_MARK = "slatecast simulation"
# A CSV file has no place for the mark, so the log beside it vouches for it.
_KIND = FileKind(
    "part of a simulation",
    lambda path: (
        _MARK in pl.read_parquet_metadata(path.with_name(LOG) if path.name == TRUTH else path)
    ),
)


def check_replaceable(folder: Path) -> None:
    if folder.is_dir():
        check_outputs([(folder / name, _KIND) for name in (LOG, CANDIDATES, SHUFFLED, TRUTH)])


def write(simulation: Simulation, world: str, folder: Path) -> None:
    make_folder(folder)
    frames = {LOG: simulation.log, CANDIDATES: simulation.candidates}
    if simulation.shuffled is not None:
        frames[SHUFFLED] = simulation.shuffled
    values = [
        (name, value, simulation.truth_error[name]) for name, value in simulation.truth.items()
    ]
    with writing_all([(folder / name, _KIND) for name in (*frames, TRUTH)]) as (*drafts, truth):
        for frame, draft in zip(frames.values(), drafts, strict=True):
            frame.write_parquet(draft, metadata={_MARK: world})
        pl.DataFrame(values, ["policy", "value", "error"], orient="row").write_csv(truth)
    if SHUFFLED not in frames:
        (folder / SHUFFLED).unlink(missing_ok=True)
