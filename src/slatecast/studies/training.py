"""The training study (Gruson et al., 2019): debiased production data, shuffled data, or raw?"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

import slatecast as sc
from slatecast.simulate.training_world import TrainingWorld, home_page
from slatecast.studies.runner import Row, Runner

_RAW = "raw production"
#: The production log has this many times the requests of the shuffled one.
_SHUFFLED_RATIO = 20
_CONTEXTS = {"all": True, "without tastes": False}


def study(runner: Runner, repeats: int, requests: int, seed: int) -> dict[str, pl.DataFrame]:
    """One table of true values. Each repeat has a world of its own, so gains are paired."""
    trials = [
        {"context": context, "requests": requests, "seed": seed + n}
        for context in _CONTEXTS
        for n in range(repeats)
    ]
    raw = pl.col("value").filter(pl.col("data") == _RAW).first().over("context", "seed")
    rows = runner.run(trial, trials).with_columns(gain=pl.col("value") - raw)
    summary = rows.group_by("context", "data").agg(
        pl.col("value").mean(),
        gain_over_raw=pl.col("gain").mean(),
        gain_error=pl.col("gain").std() / pl.len().sqrt(),
        beats_raw=(pl.col("gain") > 0).mean(),
    )
    return {"training": summary.sort("context", "value", descending=[False, True])}


def trial(context: str, requests: int, seed: int) -> list[Row]:
    draw = partial(home_page, tastes=_CONTEXTS[context], seed=seed)
    world, small = draw(requests=requests), requests // _SHUFFLED_RATIO
    logs = {
        "debiased production": (world, "regression"),
        _RAW: (world, "unweighted"),
        "shuffled, real size": (draw(requests=small, logging="shuffled"), "unweighted"),
        "shuffled, equal size": (draw(requests=requests, logging="shuffled"), "unweighted"),
        "true rewards": (draw(requests=requests, logging="revealed"), "unweighted"),
    }
    return [{"data": name, "value": world.value(trained(*log))} for name, log in logs.items()]


def trained(world: TrainingWorld, method: str) -> Callable[[pl.DataFrame], np.ndarray]:
    """A log that is refused for its few rewards leaves nothing better than a shuffle."""
    try:
        return sc.train(world.log, method=method, model="linear", **world.options)
    except sc.InputError as error:
        if "too few" not in str(error):
            raise
        return lambda candidates: np.zeros(len(candidates))
