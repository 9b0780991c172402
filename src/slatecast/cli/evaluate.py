"""`slatecast evaluate`."""

from typing import Annotated

from typer import Option

import slatecast
from slatecast.cli import flags
from slatecast.cli.config import Config
from slatecast.cli.console import deliver, progress_bar


def evaluate(
    logs: flags.Logs,
    policy: Annotated[
        list[str],
        Option(
            metavar="NAME[=SPEC]",
            help="A candidate: a probability column, a glob of them, or a spec such as "
            "v2=softmax(score), top(score, epsilon=0.1) or uniform(34). Repeatable.",
        ),
    ],
    estimator: Annotated[
        list[str] | None,
        Option(
            metavar="SPEC",
            help="Such as ips, snips, ncis(cap=100), pi, slot-ips or dr. "
            "Repeatable; the first one decides. [default: auto]",
        ),
    ] = None,
    propensities: flags.Propensities = None,
    candidates: flags.Candidates = None,
    rewards: flags.Rewards = None,
    where: flags.Where = None,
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
    per: Annotated[str, Option(metavar="request|item", help="The unit of a value.")] = "request",
    reward_range: flags.RewardRange = None,
    context: flags.Context = None,
    features: flags.Features = None,
    guardrail: Annotated[
        list[str] | None,
        Option(
            metavar="METRIC=RULE",
            help="Which way is good for a reward after the first, and the harm allowed, as in "
            "'skips=lower(margin=2%)'. Repeatable. [default: higher(margin=0)]",
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Also give results for each of its values. Repeatable."),
    ] = None,
    by_slot: Annotated[bool, Option("--by-slot", help="Also give results for each slot.")] = False,
    level: flags.Level = 0.95,
    seed: flags.Seed = 0,
    file_format: flags.Format = None,
    engine: flags.Engine = None,
    save_tally: flags.SaveTally = None,
    add_to: Annotated[
        str | None,
        Option(
            metavar="TALLY",
            help="Add the log to this tally, and give the result for all its logs. "
            "The sum replaces the file, unless --save-tally names another.",
        ),
    ] = None,
    models_from: Annotated[
        str | None,
        Option(
            metavar="TALLY",
            help="Use this tally's fitted models on the log alone, so that the two can be merged.",
        ),
    ] = None,
    json: flags.Json = None,
    report: flags.Report = None,
    config: Config = None,
) -> None:
    """Rank candidate recommenders from production's log."""
    with progress_bar() as progress:
        result = slatecast.evaluate(
            logs,
            policy,
            estimators=estimator or "auto",
            propensities=propensities,
            candidates=candidates,
            rewards=rewards,
            where=where,
            logger=logger,
            request=request,
            slot=slot,
            item=item,
            user=user,
            propensity=propensity,
            reward=reward or (),
            slate_reward=slate_reward or (),
            decides=decides,
            combine=combine,
            per=per,
            reward_range=reward_range,
            context=context or (),
            features=features or (),
            guardrails=guardrail or (),
            by=by or (),
            by_slot=by_slot,
            level=level,
            seed=seed,
            format=file_format,
            engine=engine,
            save_tally=save_tally,
            add_to=add_to,
            models_from=models_from,
            progress=progress,
        )
    deliver(result.resting_on(config) if config else result, json, report)
