"""Where results and progress go."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slatecast.data.log import Progress
    from slatecast.workflows.result import Result


def deliver(result: Result, json: Path | None, truth: Mapping[str, float] | None = None) -> None:
    if str(json) == "-":
        print(result.to_json())
        return
    from slatecast.cli.tables import show

    # Shown first, so that a long run is not lost to a path that cannot be written.
    show(result, truth)
    if json:
        result.save(json)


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
