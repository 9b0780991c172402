"""`slatecast learn` and `slatecast score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import slatecast
from slatecast.cli import flags
from slatecast.cli.console import deliver, progress_bar
from slatecast.cli.weights import Cap, Column, File
from slatecast.errors import printable

Offered = Annotated[str, Option(metavar="FILE", help="The items that a request could show.")]


def learn(
    logs: flags.Logs,
    candidates: Offered,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    context: flags.Context = None,
    features: flags.Features = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="regression (weighted), unweighted, or an estimate to maximise: ncis, pi or dr.",
        ),
    ] = "regression",
    cap: Cap = None,
    penalty: Annotated[
        float, Option(help="Standard errors to take off the estimate that is maximised.")
    ] = 1.0,
    column: Column = "learned",
    policy: Annotated[
        str | None,
        Option(metavar="SPEC", help="How the scores would be served. [default: top(learned)]"),
    ] = None,
    estimator: Annotated[
        list[str] | None,
        Option(metavar="SPEC", help="Values the learned policy. Repeatable. [default: auto]"),
    ] = None,
    rewards: flags.Rewards = None,
    where: flags.Where = None,
    propensities: flags.Propensities = None,
    logger: flags.Logger = None,
    request: flags.Request = None,
    slot: flags.Slot = None,
    item: flags.Item = None,
    user: flags.User = None,
    propensity: flags.Propensity = None,
    reward: flags.Reward = None,
    slate_reward: flags.SlateReward = None,
    combine: flags.Combine = None,
    reward_range: flags.RewardRange = None,
    level: Annotated[float, Option(help="The confidence level.")] = 0.95,
    seed: flags.Seed = 0,
    file_format: flags.Format = None,
    json: flags.Json = None,
) -> None:
    """Train a scoring policy on the log, and value it on held-out users."""
    given = {name: value for name, value in locals().items() if value is not None}
    for renamed in ("logs", "estimator", "file_format", "json"):
        given.pop(renamed, None)
    with progress_bar() as progress:
        learned = slatecast.learn(
            logs, estimators=estimator or "auto", format=file_format, progress=progress, **given
        )
    deliver(learned.result, json)
    if str(json) != "-":
        print(printable(f"The model and the out-of-fold scores are in {output}."))


def score(
    model: Annotated[str, Argument(metavar="MODEL", help="The folder that `learn` wrote.")],
    candidates: Offered,
    output: File,
    requests: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help="A log, or any table of requests, that has the context. "
            "[default: the candidates have it]",
        ),
    ] = None,
    column: Column = "learned",
) -> None:
    """Add a learned model's score to candidates, to serve them or to evaluate it on another log."""
    slatecast.score(model, candidates, output, requests=requests, column=column)
