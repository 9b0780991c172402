"""Writes tests/stored/VERSION: what this release saves, and every later one must open.

Run it once, on the final code of a release.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import slatecast as sc
from slatecast.simulate import search, shop

STORED = Path(__file__).resolve().parent.parent / "tests" / "stored"
#: Relative, as a result records the names of its inputs.
LOG, CANDIDATES = "log.parquet", "candidates.parquet"


def result():
    sc.evaluate(
        LOG,
        "p_*",
        propensities="independent",
        estimators=["auto", "ncis"],
        reward=["reward", "first_slot"],
        guardrails={"first_slot": "higher(margin=2%)"},
        by="x_budget",
        by_slot=True,
    ).save("result.json")


def model(world):
    trained = sc.train(
        world.log, world.candidates, logger=world.logger, context="x_*", features=world.features
    )
    trained.save("model.npz")
    contexts = world.log.select("request", *world.context).unique()
    known = world.candidates.gather_every(997).join(contexts, "request", maintain_order="left")
    # A known request is scored by its fold's fit, and a new one by the mean of the fits.
    asked = pl.concat([known, known.with_columns(request=-pl.col("request"))])
    asked = asked.select("request", "slot", "item", *world.features, *world.context)
    asked.with_columns(score=trained(asked)).write_parquet("scores.parquet")


def click_model(world):
    """A ranker with trees, and with an effect for each query and item."""
    trained = sc.train(
        world.log, world.candidates, logger="unknown", features=world.features, model="trees"
    )
    trained.save("clicks.npz")
    asked = world.candidates.select("query", "item", *world.features).gather_every(17)
    asked.with_columns(score=trained(asked)).write_parquet("clicks.parquet")


def abstraction(world):
    for spec in ("lips(beta=1, save=abstraction.npz)", "lips(load=abstraction.npz)"):
        found = sc.evaluate(
            LOG,
            "dear=softmax(price, temperature=30)",
            candidates=CANDIDATES,
            logger=world.logger,
            estimators=spec,
            context="x_budget",
            features="price",
        )
    found.save("abstraction.json")


#: Columns for groups, and for an item in a slot, which a slate never repeats.
MORE = {"half": pl.col("request") % 2, "placed": pl.format("{}-{}", "item", "slot")}
#: What each tally adds to the plainest job. Its files are tallies/NAME.npz, .json and .added.json.
TALLIES = {
    "models": {"estimators": ["dm", "dr", "pi-dr", "cascade-dr", "dr(predictions=price)"]},
    "slates": {"estimators": ["auto", "dr(model=mlp)"], "combine": "any"},
    "classes": {"estimators": ["lips(by=top(item))", "lips(beta=1)"]},
    "logger": {"estimators": ["snips", "auto"], "logger": "estimated", "user": "none"},
    "weights": {
        "estimators": [
            *("ips", "snips", "cis(cap=5)", "ncis", "ncis(cap=5, by=half)", "beta-ips", "pi"),
            *("pi-cv", "slot-ips", "rips", "mips(slots=1)", "ncis(cap=5, level=item)"),
        ]
    },
    "rankings": {
        "estimators": ["auto", "pi", "slot-ips", "rips"],
        "candidates": "rankings.parquet",
        "item": "placed",
        "logger": "uniform",
        "propensity": "none",
    },
    "exposure": {
        "estimators": ["auto", "pbm"],
        "candidates": "rankings.parquet",
        "item": "placed",
        "logger": "unknown",
        "propensity": "none",
    },
    "parts": {
        "estimators": "slot-ips",
        "reward": ["reward", "first_slot"],
        "guardrails": {"first_slot": "higher(margin=2%)"},
        "by": "half",
        "by_slot": True,
    },
}


def tally(world, name="tally", added="added.json", **options):
    job = {
        "policies": "dear=softmax(price, temperature=30)",
        "candidates": CANDIDATES,
        "logger": world.logger,
        "estimators": ["auto", "ncis"],
        "context": "x_budget",
        "features": "price",
    } | options
    log = pl.read_parquet(LOG).with_columns(**MORE) if options else LOG
    first = {"where": "request BETWEEN 1 AND 300", "save_tally": f"{name}.npz"}
    sc.evaluate(log, **job, **first).save(f"{name}.json")
    later = {"where": "request BETWEEN 301 AND 400", "add_to": shutil.copy(f"{name}.npz", "sum")}
    sc.evaluate(log, **job, **later).save(added)
    Path("sum").unlink()
    # Deflated, to keep the repository small. Every release reads both.
    np.savez_compressed(f"{name}.npz", **dict(np.load(f"{name}.npz")))


def tallies(world):
    Path("tallies").mkdir()
    ranked = pl.read_parquet(CANDIDATES).select("request", "price", placed=MORE["placed"])
    ranked.write_parquet("rankings.parquet")
    for name, options in TALLIES.items():
        tally(world, f"tallies/{name}", f"tallies/{name}.added.json", **options)


def write():
    world = shop(requests=400)
    log = world.log.drop("p_recently_viewed", "p_retrained")
    log.with_columns(first_slot=(pl.col("slot") == 1) * pl.col("reward")).write_parquet(LOG)
    columns = "request", "slot", "item", "price", "score_production"
    world.candidates.select(columns).write_parquet(CANDIDATES)
    result()
    abstraction(world)
    tally(world)
    tallies(world)
    model(shop(requests=3_000))
    click_model(search(requests=5_000))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write()
        shutil.copytree(
            scratch, folder := STORED / sc.__version__, ignore=shutil.ignore_patterns(".*")
        )
        shutil.copymode(STORED, folder)
