"""`slatecast report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import slatecast
from slatecast.cli.console import say
from slatecast.errors import InputError


def report(
    result: Annotated[
        Path, Argument(metavar="RESULT.json", help="A file that `evaluate --json` wrote.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The page to write. [default: RESULT.html]"),
    ] = None,
) -> None:
    """Draw a saved result as one HTML page."""
    loaded = slatecast.Result.load(result)
    output = output or result.with_suffix(".html")
    try:
        loaded.save_report(output, keep=[str(result)])
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        # Loading checks each value's type, but not that the parts of the file fit together.
        raise InputError(
            f"{str(result)!r} is a damaged result: its parts do not fit together ({error!r:.80}).\n"
            "Write it again with `slatecast evaluate --json FILE`."
        ) from error
    say(f"The report is in {output}")
