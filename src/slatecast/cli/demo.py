"""`slatecast demo`."""

import os
import tempfile
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

import slatecast
from slatecast.cli.console import announce, progress_bar, say
from slatecast.cli.flags import Seed


def demo(
    seed: Seed = 0,
    json: Annotated[
        str | None, Option(metavar="FILE", help="Also write the result as JSON.")
    ] = None,
    report: Annotated[
        Path | None,
        Option(metavar="FILE", help="The page to write. [default: slatecast-demo.html]"),
    ] = None,
) -> None:
    """Evaluate a simulated search log, beside its true values."""
    from slatecast.report import evaluation
    from slatecast.simulate import search

    page = report or _unused_name()
    world = search(seed=seed)
    if json != "-":
        say("A simulated search engine sorts by a score, and logs no propensities. Its log")
        say("spans four releases. Which new ranker is best? Only the simulator knows.", "")
    with progress_bar() as progress:
        result = slatecast.evaluate(
            world.log,
            world.policies,
            candidates=world.candidates,
            logger=world.logger,
            seed=seed,
            progress=progress,
            json=json,
            report=page,
        )
    announce(lambda: evaluation.page(result.to_dict(), world.truth), {"json": json, "report": page})


def _unused_name() -> Path:
    folder = Path() if os.access(".", os.W_OK) else Path(tempfile.mkdtemp())
    paths = (folder / f"slatecast-demo{f'-{n}' * (n > 1)}.html" for n in count(1))
    return next(path for path in paths if not os.path.lexists(path))
