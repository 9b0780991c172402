"""`slatecast score`."""

from typing import Any

import slatecast
from slatecast.cli.command import command
from slatecast.cli.console import say
from slatecast.options import ScoreOptions


@command(ScoreOptions)
def score(**given: Any) -> None:
    """Add a learned model's scores to a table of candidates."""
    slatecast.score(**given)
    column = given.get("column", ScoreOptions.column)
    say(f"Wrote the candidates to {given['output']}, with their scores in {column!r}.")
