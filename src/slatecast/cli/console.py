"""Where results and progress go."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import slatecast
from slatecast.errors import printable
from slatecast.options import Progress
from slatecast.output import silence

if TYPE_CHECKING:
    from slatecast.workflows.document import Document


def say(*lines: str, aside: bool = False) -> None:
    """Print for people, on standard error if `aside`. If they stop reading, the job goes on."""
    stream = sys.stderr if aside else sys.stdout
    try:
        print(*map(printable, lines), sep="\n", file=stream, flush=True)
    except BrokenPipeError:
        silence(stream)


def paragraph(text: str, gap: bool = False) -> None:
    """In 80 columns. A flag or a path is never broken."""
    say(*[""] * gap, *textwrap.wrap(text, 80, break_long_words=False, break_on_hyphens=False))


def announce(
    result: Document, given: Mapping[str, Any], show: Callable[[], None] | None = None
) -> None:
    """`show` prints the result for people. An evaluation's tables are the default."""
    is_piped, report = given.get("json") == "-", given.get("report")
    if show and not is_piped:
        show()
    elif isinstance(result, slatecast.Result) and not is_piped:
        from slatecast.cli import tables

        tables.show(result)
    if report:
        say(f"The report is in {report}", aside=is_piped)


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
