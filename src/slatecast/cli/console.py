"""Where results and progress go."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import slatecast
from slatecast.errors import InputError, printable

if TYPE_CHECKING:
    from slatecast.data.stream import Progress
    from slatecast.workflows.result import Result
    from slatecast.workflows.validate import Validation


def deliver(
    result: Result | Validation,
    json: Path | None,
    report: Path | None = None,
    show: Callable[[], None] | None = None,
) -> None:
    """`show` prints the result for people. An evaluation's tables are the default."""
    is_piped = str(json) == "-"
    # Shown first, so that a long run is not lost to a path that cannot be written.
    if is_piped:
        print(result.to_json())
    elif show:
        show()
    elif isinstance(result, slatecast.Result):
        from slatecast.cli import tables

        tables.show(result)
    if json and not is_piped:
        result.save(json)
    if report:
        check_report(report, json)
        result.save_report(report)
        print(printable(f"The report is in {report}"), file=sys.stderr if is_piped else sys.stdout)


def check_report(report: Path, other_output: Path | None) -> None:
    if str(report) == "-" or (other_output and report.resolve() == other_output.resolve()):
        raise InputError("--report needs a file of its own.\nName one, such as report.html.")


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """A bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )
