"""`slatecast demo`."""

import os
import tempfile
import textwrap
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

import slatecast
from slatecast.cli.command import Seed, shared
from slatecast.cli.console import deliver, progress_bar, say

#: Given classes take a tenth of the time that learning them does.
_LIPS = "lips(by=(histogram(category), histogram(price, edges=(15, 40))))"


def demo(
    seed: Seed = 0,
    json: Annotated[str | None, shared("json")] = None,
    report: Annotated[
        Path | None,
        Option(metavar="FILE", help="The page to write. [default: slatecast-demo.html]"),
    ] = None,
) -> None:
    """Evaluate a simulated shop's log, and show the estimates beside the truth."""
    from slatecast.cli.tables import show
    from slatecast.output import check_outputs
    from slatecast.simulate import shop

    page = report or _unused_name()
    check_outputs(slatecast.Result.outputs(json, page))
    world = shop(seed=seed)
    if json != "-":
        say("A simulated shop shows four products on each page. Which recommender is best?")
        say("Slatecast sees only production's log. The simulator knows the truth.", "")
    with progress_bar() as progress:
        result = slatecast.evaluate(
            world.log,
            world.policies,
            candidates=world.candidates,
            logger=world.logger,
            context=world.context,
            estimators=["auto", _LIPS],
            seed=seed,
            progress=progress,
        )

    def shown() -> None:
        # A newcomer gets one estimator, without its workings. The report has the rest.
        first = [replace(e, method="auto") for e in result.estimates if e.estimator != _LIPS]
        warnings = [each for each in result.warnings if each.estimator != _LIPS]
        show(replace(result, estimates=first, warnings=warnings), world.truth)
        second = (f"{e.policy} {e.value:.3f}" for e in result.estimates if e.estimator == _LIPS)
        say("", *textwrap.wrap(f"A second estimator, LIPS, gives {', '.join(second)}.", 80))

    deliver(result, json, page, shown)


def _unused_name() -> Path:
    folder = Path() if os.access(".", os.W_OK) else Path(tempfile.mkdtemp())
    paths = (folder / f"slatecast-demo{f'-{n}' * (n > 1)}.html" for n in count(1))
    return next(path for path in paths if not os.path.lexists(path))
