"""A simulation as a folder of files."""

from pathlib import Path

import polars as pl

from slatecast.errors import InputError
from slatecast.output import make_folder, writing_all
from slatecast.simulate.simulation import Simulation

LOG, CANDIDATES, SHUFFLED = "log.parquet", "candidates.parquet", "shuffled.parquet"
TRUTH = "truth.csv"
_MARK = "slatecast simulation"


def check_replaceable(folder: Path) -> None:
    """Only the files of an earlier simulation may be replaced."""
    for name in LOG, CANDIDATES, SHUFFLED, TRUTH:
        # A CSV file has no place for the mark, so the log beside it vouches for it.
        if (path := folder / name).exists() and not _is_marked(
            folder / (LOG if name == TRUTH else name)
        ):
            raise InputError(f"{str(path)!r} exists, and is no simulation.\nChoose another folder.")


def write(simulation: Simulation, world: str, folder: Path) -> None:
    make_folder(folder)
    frames = {LOG: simulation.log, CANDIDATES: simulation.candidates}
    if simulation.shuffled is not None:
        frames[SHUFFLED] = simulation.shuffled
    values = [
        (name, value, simulation.truth_error[name]) for name, value in simulation.truth.items()
    ]
    with writing_all([folder / name for name in (*frames, TRUTH)]) as (*drafts, truth):
        for frame, draft in zip(frames.values(), drafts, strict=True):
            frame.write_parquet(draft, metadata={_MARK: world})
        pl.DataFrame(values, ["policy", "value", "error"], orient="row").write_csv(truth)
    if SHUFFLED not in frames:
        (folder / SHUFFLED).unlink(missing_ok=True)


def _is_marked(path: Path) -> bool:
    try:
        return _MARK in pl.read_parquet_metadata(path)
    except (pl.exceptions.PolarsError, OSError):
        return False
