"""The search study: verdicts on deterministic rankers, from logs with little or no exploration."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from polars import col

import slatecast as sc
from slatecast.simulate import search
from slatecast.simulate.browsing import BEHAVIOURS
from slatecast.simulate.simulation import PRODUCTION
from slatecast.studies.runner import Row, Runner

#: Each is the simulator's keywords.
LOGS: dict[str, dict[str, Any]] = {
    "releases": {},
    "softmax": {"logger": "softmax"},
    "fixed": {"logger": "fixed"},
    "unlogged": {"unlogged": True},
    "personalised": {"personalised": True},
    "revenue": {"revenue": True, "devices": True},
}
_ESTIMATORS = "auto", "click-dr", "pbm", "interpol"
#: A lift below this share of production's value is not worth a verdict.
_MATERIAL = 0.02


def study(
    runner: Runner,
    logs: Sequence[str],
    users: Sequence[str],
    worlds: range,
    requests: int,
    data: str | None,
) -> dict[str, pl.DataFrame]:
    """With a LETOR file, every second world has its queries."""
    trials = [
        {"log": log, "users": kind, "world": 100 * world + [*BEHAVIOURS].index(kind)}
        | {"requests": requests, "data": data if world % 2 else None}
        for log in logs
        for kind in users
        for world in worlds
    ]
    rows = runner.run(trial, trials)
    error, is_decided = col("lift") - col("truth"), col("verdict").is_in(["better", "worse"])
    is_wrong = is_decided & ((col("verdict") == "better") != (col("truth") > 0))
    cells = rows.group_by("log", "users", "estimator", maintain_order=True).agg(
        rmse=(error**2).mean().sqrt(),
        ab_error=col("ab_error").mean(),
        coverage=col("truth").is_between("low", "high").mean(),
        width=((col("high") - col("low")) / (3.92 * col("ab_error"))).median(),
        decided=is_decided.filter(col("truth").abs() > _MATERIAL * col("logged")).mean(),
        verdicts=is_decided.sum(),
        wrong=is_wrong.sum(),
    )
    summary = cells.group_by("log", "estimator", maintain_order=True).agg(
        col("rmse", "ab_error").log().mean().exp(),
        least_coverage=col("coverage").min(),
        greatest_width=col("width").max(),
        decided=col("decided").mean(),
        verdicts=col("verdicts").sum(),
        wrong=col("wrong").sum(),
    )
    return {"summary": summary, "behaviours": cells}


def trial(log: str, users: str, world: int, requests: int, data: str | None) -> list[Row]:
    made = search(requests, users=users, data=data, world_seed=world, **LOGS[log])
    result = sc.evaluate(
        made.log,
        made.policies,
        candidates=made.candidates,
        logger=made.logger,
        context=made.context,
        estimators=[*_ESTIMATORS, *["slot-ips"] * (made.logger != "unknown")],
    )
    earned = made.log.group_by("request").agg(col("reward").sum())["reward"].to_numpy()
    logged = made.truth[PRODUCTION]
    return [
        {
            "estimator": each.estimator,
            "truth": made.truth[each.policy] - logged,
            "logged": logged,
            "lift": each.lift,
            "low": each.lift_low,
            "high": each.lift_high,
            "verdict": result.decision.verdicts[each.policy] if each.estimator == "auto" else None,
            # Of a test that gives half of as many requests to each arm.
            "ab_error": 2 * float(earned.std()) / requests**0.5,
        }
        for each in result.estimates
    ]
