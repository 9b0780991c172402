"""Where results and progress go."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import slatecast
from slatecast.errors import printable
from slatecast.options import File, Progress

if TYPE_CHECKING:
    from slatecast.workflows.result import Result
    from slatecast.workflows.validate import Validation


def deliver(
    result: Result | Validation,
    json: File | None,
    report: File | None,
    show: Callable[[], None] | None = None,
) -> None:
    """Write the files first, as a closed pipe would end the command."""
    result.publish(json, report)
    announce(result, json, report, show)


def announce(
    result: Result | Validation,
    json: File | None,
    report: File | None,
    show: Callable[[], None] | None = None,
) -> None:
    """`show` prints the result for people. An evaluation's tables are the default."""
    is_piped = str(json) == "-"
    if show and not is_piped:
        show()
    elif isinstance(result, slatecast.Result) and not is_piped:
        from slatecast.cli import tables

        tables.show(result)
    if report:
        print(printable(f"The report is in {report}"), file=sys.stderr if is_piped else sys.stdout)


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
