"""`slatecast merge`."""

from typing import Any

import slatecast
from slatecast.cli.command import command
from slatecast.cli.console import announce
from slatecast.options import MergeOptions


@command(MergeOptions)
def merge(**given: Any) -> None:
    """Give the result for all the logs in some saved tallies, without reading those logs."""
    announce(slatecast.merge(**given), given)
