"""What each release saved still opens, whole. scripts/store.py writes a release's files."""

import json
import shutil
import tempfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import slatecast as sc

STORED = Path(__file__).parent / "stored"
#: Read only to check the others.
INPUTS = {"log.parquet", "candidates.parquet", "scores.parquet"}


def lost(saved, loaded, place=""):
    """The places where `loaded` lacks what was saved. It may have gained keys."""
    if isinstance(saved, dict) and isinstance(loaded, dict) and saved.keys() <= loaded.keys():
        return [at for key in saved for at in lost(saved[key], loaded[key], f"{place}.{key}")]
    if isinstance(saved, list) and isinstance(loaded, list) and len(saved) == len(loaded):
        return lost(dict(enumerate(saved)), dict(enumerate(loaded)), place)
    return [] if saved == loaded else [place]


def result(name):
    loaded = sc.Result.load(name)
    assert lost(json.loads(Path(name).read_bytes()), json.loads(loaded.to_json())) == []
    assert loaded.version == Path.cwd().name
    assert loaded.decision.ranking[0] in loaded.to_html()


def model(name):
    asked = pl.read_parquet("scores.parquet")
    scores = sc.Model.load(name)(asked.drop("score"))
    assert scores == pytest.approx(asked["score"].to_numpy(), abs=1e-5)


def abstraction(name):
    then = sc.Result.load(Path(name).with_suffix(".json"))
    same = {key: then.options[key] for key in ("policies", "logger", "context", "features")}
    now = sc.evaluate(
        "log.parquet", candidates="candidates.parquet", estimators=f"lips(load={name})", **same
    )
    assert now.estimates[0].value == pytest.approx(then.estimates[0].value, rel=1e-4)
    classes = (pl.DataFrame(each.exhibits[0].rows).sort("class") for each in (now, then))
    assert_frame_equal(*classes, rel_tol=1e-3)


def tally(name):
    """Its sums are read as they were, and its model serves a later log."""
    alone, added = sc.Result.load("tally.json"), sc.Result.load("added.json")
    keys = "policies", "logger", "estimators", "context", "features"
    with tempfile.TemporaryDirectory() as scratch:
        summed = sc.evaluate(
            "log.parquet",
            candidates="candidates.parquet",
            where="request BETWEEN 301 AND 400",
            add_to=shutil.copy(name, scratch),
            **{key: added.options[key] for key in keys},
        )
    for now, then in ((sc.merge([name]), alone), (summed, added)):
        assert now.requests == then.requests
        columns = "policy", "estimator", "value", "ess", "mean_weight"
        assert_frame_equal(now.table[columns], then.table[columns], rel_tol=1e-4)


OPENERS = {
    "result.json": result,
    "abstraction.json": result,
    "tally.json": result,
    "added.json": result,
    "tally.npz": tally,
    "model.npz": model,
    "abstraction.npz": abstraction,
}


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(STORED.glob("*/*")) if path.name not in INPUTS],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_what_a_release_saved_opens_whole(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    OPENERS[path.name](path.name)
