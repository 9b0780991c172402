"""The weighting estimators give the figures that release 0.2.0 gave.

Run as a script under that release, this file writes them.
"""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from logs import WEIGHTING, random_log
from polars.testing import assert_frame_equal

import slatecast as sc

PATH = Path(__file__).with_name("released_values.csv")
CHOSEN_CAPS = ["cis", "ncis", "ncis(level=item)"]


def independent_slots():
    specs = [*WEIGHTING, *CHOSEN_CAPS]
    return sc.evaluate(random_log(), "new", propensities="independent", estimators=specs)


def heavy_weights():
    log = random_log(seed=1).with_columns(new=pl.col("new") ** 3 / pl.col("propensity") ** 2 / 2.6)
    log = log.with_columns(pl.col("new").clip(0, 1))
    specs = ["ips", "snips", "beta-ips", "rips", "cis", "ncis"]
    return sc.evaluate(log, "new", propensities="conditional", estimators=specs, per="item")


def scored_rankings():
    rng = np.random.default_rng(2)
    old, new = rng.normal(size=(2, 300, 5))
    shown = np.argsort(-old - rng.gumbel(size=old.shape))[:, :3].ravel()
    request = np.arange(300)
    offered = {"request": request.repeat(5), "item": np.tile(np.arange(5), 300)}
    log = {"request": request.repeat(3), "slot": np.tile([1, 2, 3], 300), "item": shown}
    return sc.evaluate(
        pl.DataFrame(log | {"reward": rng.random(900) < 0.1 + shown / 10}),
        ["soft=softmax(new, temperature=2)", "greedy=top(new, epsilon=0.3)"],
        candidates=pl.DataFrame(offered | {"old": old.ravel(), "new": new.ravel()}),
        logger="softmax(old)",
        estimators=["ips", "snips", "pi", "pi-cv", "slot-ips", "rips", "mips(slots=2)"],
    )


def figures(job):
    return job().table.select(pl.lit(job.__name__).alias("job"), pl.all())


JOBS = independent_slots, heavy_weights, scored_rankings


@pytest.mark.parametrize("job", JOBS)
def test_every_figure_is_as_it_was(job):
    now = figures(job)
    then = pl.read_csv(PATH, schema_overrides=now.schema).filter(job=job.__name__)
    assert_frame_equal(now.select(then.columns), then, rel_tol=1e-9, abs_tol=1e-12)


if __name__ == "__main__":
    pl.concat(map(figures, JOBS)).write_csv(PATH)
