"""The playlist study (Gruson et al., 2019): which offline method ranks 12 recommenders best?"""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

import slatecast as sc
from slatecast.simulate import Simulation, playlists
from slatecast.studies.runner import Row, Runner

_PUBLISHED = {
    "CIS, cap 100": "cis(cap=100, level=item)",
    "CIS, cap 10⁶": "cis(cap=1e6, level=item)",
    "NCIS, cap 10⁵": "ncis(cap=1e5, level=item)",
}
_OURS = {
    "auto": "auto",
    "IS": "slot-ips",
    "CIS, cap from the log": "cis(level=item)",
    "NCIS, cap from the log": "ncis(level=item)",
}
_CAPS = [2.0**power for power in range(13)]
#: The production log has this many times the requests of the small shuffled one.
_SHUFFLED_RATIO = 20


def study(runner: Runner, repeats: int, requests: int, seed: int) -> dict[str, pl.DataFrame]:
    """Tables of the methods and of the caps. The world is the simulator's default."""
    rows = runner.run(trial, [{"requests": requests, "seed": seed + n} for n in range(repeats)])
    summary = rows.group_by("method", "cap", maintain_order=True).agg(
        pl.col("kendall_tau", "wrong_pairs").mean(),
        (pl.col("wrong_pairs").std() / pl.len().sqrt()).alias("wrong_pairs_error"),
        pl.col("regret", "mse", "coverage").mean(),
    )
    return {
        "methods": summary.filter(pl.col("cap").is_null()).drop("cap").sort("wrong_pairs"),
        "caps": summary.filter(pl.col("cap").is_not_null()).drop("coverage"),
    }


def trial(requests: int, seed: int) -> list[Row]:
    world = playlists(requests=requests, shuffled_requests=requests, seed=seed)
    return list(_on_production(world)) + list(_on_shuffled(world, requests))


def _on_production(world: Simulation) -> Iterator[Row]:
    methods = _PUBLISHED | _OURS
    result = sc.evaluate(
        world.log,
        world.policies,
        candidates=world.candidates,
        logger=world.logger,
        context=world.context,
        estimators=list(methods.values()),
    )
    for method, spec in methods.items():
        yield _scored(world, method, result, spec)
    at_caps: dict[tuple[str, float], dict[str, float | None]] = {}
    for path in result.paths:
        if path.knob == "cap" and path.estimator != "auto":
            method = path.estimator.partition("(")[0].upper()
            for cap in _CAPS:
                # A path ends at the first cap that cuts nothing, and stands for all above it.
                point = [point for point in path.points if point.at <= cap][-1]
                at_caps.setdefault((method, cap), {})[path.policy] = point.estimate.value
    for (method, cap), values in at_caps.items():
        yield {"method": method, "cap": cap, **_errors(world, values)}


def _on_shuffled(world: Simulation, requests: int) -> Iterator[Row]:
    assert world.shuffled is not None
    small = pl.col("request").rank("dense") <= max(requests // _SHUFFLED_RATIO, 1)
    for method, log in [
        ("IS on the shuffled log", world.shuffled.filter(small)),
        ("IS on a shuffled log of equal size", world.shuffled),
    ]:
        result = sc.evaluate(
            log,
            world.policies,
            candidates=world.candidates,
            logger="uniform",
            estimators="slot-ips",
        )
        yield _scored(world, method, result, "slot-ips")


def _scored(world: Simulation, method: str, result: "sc.Result", spec: str) -> Row:
    estimates = [each for each in result.estimates if each.estimator == spec]
    covered = [
        (each.low is None or each.low <= world.truth[each.policy])
        and (each.high is None or world.truth[each.policy] <= each.high)
        for each in estimates
    ]
    errors = _errors(world, {each.policy: each.value for each in estimates})
    return {"method": method, "cap": None, **errors, "coverage": float(np.mean(covered))}


def _errors(world: Simulation, values: Mapping[str, float | None]) -> Row:
    estimated = {policy: value or 0.0 for policy, value in values.items()}
    agreed = sc.validate(estimated, world.truth).estimators[0]
    # Counted from τ, so that a method gains nothing by giving two policies the same value.
    pairs = len(values) * (len(values) - 1) / 2
    tau = agreed.kendall_tau or 0.0
    return {
        "kendall_tau": tau,
        "wrong_pairs": pairs * (1 - tau) / 2,
        "regret": agreed.regret,
        "mse": float(
            np.mean([(value - world.truth[name]) ** 2 for name, value in estimated.items()])
        ),
    }
