"""`slatecast merge`."""

from typing import Any

import slatecast
from slatecast.cli.command import command
from slatecast.cli.console import announce
from slatecast.options import MergeOptions


@command(MergeOptions)
def merge(**given: Any) -> None:
    """Combine saved tallies, without reading their logs again."""
    announce(slatecast.merge(**given), given)
