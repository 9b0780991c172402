"""`slatecast score`."""

from typing import Annotated

from typer import Argument, Option

import slatecast
from slatecast.cli.command import shared
from slatecast.cli.console import say
from slatecast.options import LearnOptions, WriteWeightsOptions


def score(
    model: Annotated[str, Argument(metavar="MODEL", help="The folder that `learn` wrote.")],
    candidates: Annotated[str, shared("candidates", LearnOptions)],
    output: Annotated[str, shared("output", WriteWeightsOptions)],
    requests: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help="A log, or any table of requests, that has the context. "
            "[default: the candidates have it]",
        ),
    ] = None,
    column: Annotated[str, shared("column", LearnOptions)] = "learned",
) -> None:
    """Add a learned model's score to candidates, to serve them or to evaluate it on another log."""
    slatecast.score(model, candidates, output, requests=requests, column=column)
    say(f"Wrote the candidates to {output}, with their scores in {column!r}.")
