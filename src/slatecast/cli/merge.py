"""`slatecast merge`."""

from typing import Annotated

from typer import Argument, Option

import slatecast
from slatecast.cli.command import shared
from slatecast.cli.console import announce


def merge(
    tallies: Annotated[
        list[str], Argument(metavar="TALLY", help="Files that --save-tally wrote, or globs.")
    ],
    per: Annotated[
        str | None,
        Option(metavar="UNIT", help="request, item, or a tallied reward. [default: the tallies']"),
    ] = None,
    guardrail: Annotated[
        list[str] | None,
        Option(metavar="METRIC=RULE", help="As for evaluate. Repeatable. [default: the tallies']"),
    ] = None,
    level: Annotated[
        float | None, Option(help="The confidence level. [default: the tallies']")
    ] = None,
    json: Annotated[str | None, shared("json")] = None,
    report: Annotated[str | None, shared("report")] = None,
    save_tally: Annotated[str | None, shared("save_tally")] = None,
) -> None:
    """Give the result for all the logs in some saved tallies, without reading those logs."""
    result = slatecast.merge(
        tallies,
        save_tally=save_tally,
        per=per,
        guardrails=guardrail or None,
        level=level,
        json=json,
        report=report,
    )
    announce(result, json, report)
