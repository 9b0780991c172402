"""`slatecast simulate`."""

import inspect
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slatecast.cli import flags
from slatecast.errors import InputError
from slatecast.output import local
from slatecast.specs import one_of

_MARK = "slatecast simulation"


def simulate(
    world: Annotated[str, Argument(metavar="WORLD", help="shop, slates or playlists.")],
    output: flags.OutputFolder,
    requests: Annotated[int | None, Option(help="The size of the log.")] = None,
    slots: Annotated[int | None, Option(help="slates and playlists: a slate's length.")] = None,
    reward: Annotated[int | None, Option(help="slates: reward 1, 2 or 3.")] = None,
    spread: Annotated[float | None, Option(help="slates: 3 gives weak overlap.")] = None,
    seed: flags.Seed = 0,
    world_seed: Annotated[int, Option(min=0, help="Seeds the world, and so the truth.")] = 0,
) -> None:
    """Write a simulated log, its candidates, and each policy's true value."""
    import polars as pl

    from slatecast.output import writing
    from slatecast.simulate import WORLDS

    build = one_of(world, "WORLD", WORLDS)
    asked = {"requests": requests, "slots": slots, "reward": reward, "spread": spread}
    options = {name: value for name, value in asked.items() if value is not None}
    for name in options.keys() - inspect.signature(build).parameters.keys():
        raise InputError(f"The world {world!r} takes no --{name}.")
    names = ("log.parquet", "candidates.parquet", "shuffled.parquet", "truth.csv")
    log, candidates, shuffled, truth = paths = [output / name for name in names]
    for path in paths:
        if path.exists() and not _is_simulated(path):
            raise InputError(f"{str(path)!r} exists, and is no simulation.\nChoose another folder.")
    made = build(seed=seed, world_seed=world_seed, **options)
    values = [(name, value, made.truth_error[name]) for name, value in made.truth.items()]
    try:
        local(output).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{str(output)!r} cannot be made: {error.strerror}.") from None
    with ExitStack() as files:
        table = pl.DataFrame(values, ["policy", "value", "error"], orient="row")
        table.write_csv(files.enter_context(writing(truth)))
        for path, frame in (
            (log, made.log),
            (candidates, made.candidates),
            (shuffled, made.shuffled),
        ):
            if frame is not None:
                frame.write_parquet(files.enter_context(writing(path)), metadata={_MARK: world})
    if made.shuffled is None:
        shuffled.unlink(missing_ok=True)
    parts = [
        ["slatecast", "evaluate", str(log), "--candidates", str(candidates)],
        ["--logger", made.logger, "--propensities", made.propensities, "--context", "x_*"],
        *(["--policy", f"{name}={spec}"] for name, spec in made.policies.items()),
    ]
    print(f"The true values are in {shlex.quote(str(truth))}. To estimate them from the log:\n")
    print(" \\\n  ".join(map(shlex.join, parts)))


def _is_simulated(path: Path) -> bool:
    """Whether this command wrote the file, and so may replace it."""
    import polars as pl

    try:
        return _MARK in pl.read_parquet_metadata(
            path.with_name("log.parquet") if path.suffix == ".csv" else path
        )
    except (pl.exceptions.PolarsError, OSError):
        return False
