"""`slatecast score`."""

from typing import Annotated

from typer import Argument, Option

import slatecast
from slatecast.cli import flags
from slatecast.errors import printable


def score(
    model: Annotated[str, Argument(metavar="MODEL", help="The folder that `learn` wrote.")],
    candidates: flags.Offered,
    output: flags.OutputTable,
    requests: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help="A log, or any table of requests, that has the context. "
            "[default: the candidates have it]",
        ),
    ] = None,
    column: flags.Column = "learned",
) -> None:
    """Add a learned model's score to candidates, to serve them or to evaluate it on another log."""
    slatecast.score(model, candidates, output, requests=requests, column=column)
    print(printable(f"Wrote the candidates to {output}, with their scores in {column!r}."))
