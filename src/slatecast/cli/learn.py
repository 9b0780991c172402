"""`slatecast learn`."""

import shlex
from typing import Annotated, Any

from typer import Option

import slatecast
from slatecast.cli import flags
from slatecast.cli.config import Config
from slatecast.cli.console import check_report, deliver, progress_bar
from slatecast.errors import printable
from slatecast.urls import redacted


def learn(
    logs: flags.Logs,
    candidates: flags.Offered,
    output: flags.OutputFolder,
    context: flags.Context = None,
    features: flags.Features = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="regression (weighted), unweighted, or an estimate to maximise: ncis, pi or dr.",
        ),
    ] = "regression",
    cap: flags.Cap = None,
    penalty: Annotated[
        float, Option(help="Standard errors to take off the estimate that is maximised.")
    ] = 1.0,
    column: flags.Column = "learned",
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
    decides: flags.Decides = None,
    combine: flags.Combine = None,
    reward_range: flags.RewardRange = None,
    level: flags.Level = 0.95,
    seed: flags.Seed = 0,
    file_format: flags.Format = None,
    json: flags.Json = None,
    report: flags.Report = None,
    config: Config = None,
) -> None:
    """Train a scoring policy on the log, and value it on held-out users."""
    given = {name: value for name, value in locals().items() if value is not None}
    from slatecast.workflows.learn import LOG, RESULT

    for renamed in ("logs", "estimator", "file_format", "json", "report", "config"):
        given.pop(renamed, None)
    if report:
        check_report(report, output / RESULT)
    with progress_bar() as progress:
        result = slatecast.learn(
            logs, estimators=estimator or "auto", format=file_format, progress=progress, **given
        ).result
    deliver(result.resting_on(config) if config else result, json, report)
    if str(json) != "-":
        used = result.options
        again = given | {
            "candidates": result.inputs["candidates"],
            "policy": [f"{name}={spec}" for name, spec in used["policies"].items()],
            "estimator": estimator,
            "level": None if level == 0.95 else level,
            "seed": seed or None,
            **{name: used[name] for name in ("request", "features", "format")},
        }
        is_numbered = used["request"] != request
        command = _evaluate_command([str(output / LOG)] if is_numbered else logs, again)
        print(printable(f"The model and the out-of-fold scores are in {output}. To value them:"))
        print(printable(command))


def _evaluate_command(logs: list[str], options: dict[str, Any]) -> str:
    words = ["slatecast", "evaluate", *logs]
    for name, given in options.items():
        if name not in ("output", "method", "cap", "penalty", "column") and given is not None:
            for value in given if isinstance(given, list) else [given]:
                values = value if isinstance(value, tuple) else [value]
                words += [f"--{name.replace('_', '-')}", *map(str, values)]
    return shlex.join(map(redacted, words))
