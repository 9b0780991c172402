"""`slatecast evaluate`."""

from typing import Any

import slatecast
from slatecast.cli.command import command
from slatecast.cli.console import announce, progress_bar
from slatecast.options import EvaluateOptions


@command(EvaluateOptions)
def evaluate(**given: Any) -> None:
    """Rank candidate recommenders from production's log."""
    with progress_bar() as progress:
        result = slatecast.evaluate(progress=progress, **given)
    announce(result, given)
