"""`slatecast weights`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import slatecast
from slatecast.cli import flags
from slatecast.cli.console import progress_bar
from slatecast.errors import printable

Cap = Annotated[float | None, Option(help="The largest weight. [default: chosen from the log]")]
File = Annotated[
    Path, Option("--output", "-o", metavar="FILE", help="Its ending says in which format.")
]
Column = Annotated[str, Option(metavar="NAME", help="The name of the new column.")]


def weights(
    logs: flags.Logs,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="Its ending says in which format.")
    ],
    policy: Annotated[
        str, Option(metavar="SPEC", help="The policy whose log the weighted one should resemble.")
    ] = "uniform",
    cap: Cap = None,
    column: Column = "weight",
    propensities: flags.Propensities = None,
    candidates: flags.Candidates = None,
    rewards: flags.Rewards = None,
    logger: flags.Logger = None,
    request: flags.Request = None,
    slot: flags.Slot = None,
    item: flags.Item = None,
    user: flags.User = None,
    propensity: flags.Propensity = None,
    reward: flags.Reward = None,
    slate_reward: flags.SlateReward = None,
    combine: flags.Combine = None,
    file_format: flags.Format = None,
    engine: Annotated[str, Option(metavar="local|spark", help="Where the work runs.")] = "local",
) -> None:
    """Add a weight to each row, to train any model without the logger's bias."""
    given = dict(locals())
    with progress_bar() as progress:
        done = slatecast.write_weights(
            given.pop("logs"), format=given.pop("file_format"), progress=progress, **given
        )
    print(
        printable(
            f"Wrote {done.rows:,} rows to {output}, each with its {done.kind} toward "
            f"{done.policy}, capped at {done.cap:g} and scaled to a mean of 1. "
            f"The effective sample size is {100 * done.effective_share:.3g}% of the log."
        )
    )
    if done.implied:
        print(
            "The number of items was implied by the propensities, which assumes that every request "
            "chose among as many. If some had fewer, they now count for less: give --candidates, "
            "or --policy COLUMN with 1 / each request's number of items."
        )
    for message in done.warnings:
        print("Warning:", printable(message), file=sys.stderr)
