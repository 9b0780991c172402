"""`slatecast weights`."""

import sys
from typing import Annotated

from typer import Option

import slatecast
from slatecast.cli import flags
from slatecast.cli.config import Config
from slatecast.cli.console import progress_bar
from slatecast.errors import printable


def weights(
    logs: flags.Logs,
    output: flags.OutputTable,
    policy: Annotated[
        str, Option(metavar="SPEC", help="The policy whose log the weighted one should resemble.")
    ] = "uniform",
    cap: flags.Cap = None,
    column: flags.Column = "weight",
    propensities: flags.Propensities = None,
    candidates: flags.Candidates = None,
    rewards: flags.Rewards = None,
    logger: Annotated[
        str | None,
        Option(
            metavar="SPEC",
            help="The logging policy, or a mixture(…) of several. [default: the propensity column]",
        ),
    ] = None,
    request: flags.Request = None,
    slot: flags.Slot = None,
    item: flags.Item = None,
    user: flags.User = None,
    propensity: flags.Propensity = None,
    reward: flags.Reward = None,
    slate_reward: flags.SlateReward = None,
    decides: flags.Decides = None,
    combine: flags.Combine = None,
    file_format: flags.Format = None,
    engine: flags.Engine = None,
    config: Config = None,
) -> None:
    """Add a weight to each row, to train any model without the logger's bias."""
    given = dict(locals())
    del given["config"]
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
