"""`slatecast study`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from slatecast.cli import flags
from slatecast.cli.console import progress_bar

if TYPE_CHECKING:
    import polars as pl

    from slatecast.studies.running import Runner

study = Typer(no_args_is_help=True, rich_markup_mode=None, help="Run a published experiment.")

Folder = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="For the results. Give it again to resume.")
]
Jobs = Annotated[int | None, Option(min=1, help="Processes at a time. [default: one a core]")]


@study.command()
def playlists(
    output: Folder = Path("study-playlists"),
    repeats: Annotated[int, Option(min=2, help="How many logs to draw.")] = 20,
    requests: Annotated[int, Option(min=100, help="The size of each.")] = 10_000,
    seed: flags.Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Which offline method ranks 12 recommenders of a home page best?"""
    from slatecast.studies.playlists import study

    conduct(lambda runner: study(runner, repeats, requests, seed), output, jobs)


def conduct(
    run: Callable[[Runner], Mapping[str, pl.DataFrame]], folder: Path, jobs: int | None
) -> None:
    """Run a study, and write and show its tables."""
    from slatecast.cli.plain import print_table
    from slatecast.studies.running import Runner

    with progress_bar() as progress:
        runner = Runner(folder, jobs, progress)
        tables = run(runner)
    for name, table in tables.items():
        runner.write(name, table)
        print(f"\n{folder / name}.csv")
        print_table(table.iter_rows(named=True))
