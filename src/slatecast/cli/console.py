"""Where results and progress go."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import slatecast
from slatecast.errors import printable
from slatecast.options import Options, Progress
from slatecast.output import silence

if TYPE_CHECKING:
    from slatecast.report.blocks import Page


def say(*lines: str, aside: bool = False) -> None:
    """Print for people, on standard error if `aside`. If they stop reading, the job goes on."""
    stream = sys.stderr if aside else sys.stdout
    try:
        print(*map(printable, lines), sep="\n", file=stream, flush=True)
    except BrokenPipeError:
        silence(stream)


def announce(page: Callable[[], Page], given: Mapping[str, Any]) -> None:
    """Print a result for people, unless its JSON has standard output."""
    is_piped = given.get("json") == "-"
    if not is_piped:
        from slatecast.report.terminal import Terminal

        Terminal().page(page())
    if report := given.get("report"):
        say(f"The report is in {report}", aside=is_piped)


def called(function: str, record: type[Options], given: Mapping[str, Any]) -> Any:
    """What a function of the library returns, with a progress bar if its record takes one."""
    if not hasattr(record, "progress"):
        return getattr(slatecast, function)(**given)
    with progress_bar() as progress:
        return getattr(slatecast, function)(progress=progress, **given)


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
