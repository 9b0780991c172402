"""What each release saved still opens, whole. scripts/store.py writes a release's files."""

import json
import math
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import slatecast as sc
from slatecast.workflows.tallies import tally_file

STORED = Path(__file__).parent / "stored"
#: Read only to check the others.
INPUTS = {f"{name}.parquet" for name in ("log", "candidates", "rankings", "scores", "clicks")}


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


def model(name, scores="scores.parquet"):
    asked = pl.read_parquet(scores)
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


#: These estimates rest on a model that a later release may fit anew, for the day that is added.
REFITTED = r"auto|pbm|dm|dr|pi-dr|cascade-dr|dr\(model=mlp\)"
#: Terms that 0.2.0 tallied and no conclusion reads: for --by-slot where slot weights are known,
#: and for estimates that `auto` no longer combines.
UNREAD = (
    r".*prefix weight.* by slot|\(1\*1\)|shortfall of .*|.*-usual \[.*|excess \[[^]]*\]"
    r"|\((.*)\*\1\) by slot|.*(prefix|pairwise) weight.*"
)


def job(then):
    """The run that made a stored tally, on any requests of the stored log."""
    keys = "policies", "logger", "estimators", "context", "features", "reward", "combine"
    options = {
        key: then.options[key]
        for key in (*keys, "item", "propensity", "user", "guardrails", "by", "by_slot")
    }
    log = pl.read_parquet("log.parquet").with_columns(
        half=pl.col("request") % 2, placed=pl.format("{}-{}", "item", "slot")
    )
    return partial(sc.evaluate, log, candidates=then.inputs["candidates"], **options)


def assert_same_values(now, then, refitted=None):
    """Of the whole log, and of its segments and slots."""
    assert now.requests == then.requests
    ours, theirs = (
        [each for part in (r, *r.segments, *r.slots) for each in part.estimates]
        for r in (now, then)
    )
    for new, old in zip(ours, theirs, strict=True):
        assert (new.policy, new.metric, new.estimator) == (old.policy, old.metric, old.estimator)
        if old.estimator == "auto" or (refitted and re.fullmatch(refitted, old.estimator)):
            reach = (old.high - old.low) / 2
            assert new.value == pytest.approx(old.value, abs=reach)
            # An interval includes the error of a logger that was fitted to only some of the rows.
            fitted = (now.inputs["estimated_logger"] or {"slots": now.items})["slots"]
            assert new.high - new.low < 3 * reach * (now.items / fitted) ** 0.5
        else:  # networks compute at single precision
            rel = 1e-4 if refitted and old.estimator == "lips(beta=1)" else 1e-9
            assert new.value == pytest.approx(old.value, rel=rel)


def tally(name):
    """Its sums are read as they were, by the names of their terms, and take another day."""
    alone = sc.Result.load(Path(name).with_suffix(".json"))
    added = sc.Result.load("added.json" if name == "tally.npz" else name[:-3] + "added.json")
    now, run = sc.merge([name]), job(added)
    assert_same_values(now, alone)
    for new, old in zip(now.estimates, alone.estimates, strict=True):
        assert new.method[:5] == old.method[:5] or old.estimator == "auto"
        assert ("model" in new.method) == ("model" in old.method)
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copy(name, scratch)
        summed = run(where="request BETWEEN 301 AND 400", add_to=copy)
        assert sc.merge(copy).estimates == summed.estimates
        # A term's name is the key of its sums. One that changed would be dropped here.
        dropped = tally_file.load(name).tally.sums.keys() - tally_file.load(copy).tally.sums.keys()
        unread = UNREAD + r"|.*\[clicks.*" * (added.options["logger"] == "uniform")
        assert [term for _, term in dropped if not re.fullmatch(unread, term)] == []
    assert_same_values(summed, added, ".*" if added.inputs["estimated_logger"] else REFITTED)


OPENERS = {"model.npz": model, "abstraction.npz": abstraction}
OPENERS["clicks.npz"] = partial(model, scores="clicks.parquet")


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(STORED.glob("*/**/*.*")) if path.name not in INPUTS],
    ids=lambda path: path.relative_to(STORED).as_posix(),
)
def test_what_a_release_saved_opens_whole(path, monkeypatch):
    release, *name = path.relative_to(STORED).parts
    monkeypatch.chdir(STORED / release)
    OPENERS.get(path.name, result if path.suffix == ".json" else tally)("/".join(name))


@pytest.mark.parametrize("path", sorted(STORED.glob("0.2.0/tallies/*.npz")), ids=lambda p: p.stem)
def test_every_sum_of_format_1_is_kept(path, tmp_path):
    old = np.load(path)
    index = json.loads(old["index"].tobytes())
    tally = json.loads(old["description"].tobytes())["tally"][2]["tally"]
    first = min(map(int, re.findall(r'"array", "a(\d+)"', json.dumps(tally))))
    sums = sum(math.prod(shape) for key, (_, shape) in index.items() if int(key[1:]) >= first)
    sc.merge(path, save_tally=tmp_path / "new.npz")
    new = np.load(tmp_path / "new.npz")
    assert np.array_equal(new["float64"][-sums:], old["float64"][-sums:])
    assert b"BETWEEN 1" not in new["description"].tobytes()


@pytest.mark.parametrize("first", [1, 61], ids=["again", "a rolling window"])
def test_requests_in_a_tally_of_format_1_are_known(first, monkeypatch, tmp_path):
    monkeypatch.chdir(STORED / "0.2.0")
    run, copy = job(sc.Result.load("tally.json")), shutil.copy("tally.npz", tmp_path)
    with pytest.raises(sc.InputError, match="count twice"):
        run(where=f"request BETWEEN {first} AND {first + 299}", add_to=copy)


def test_a_model_whose_form_is_gone_is_fitted_once_more(monkeypatch, tmp_path):
    monkeypatch.chdir(STORED / "0.2.0")
    run, old = job(sc.Result.load("tallies/models.json")), "tallies/models.npz"
    day = run(where="request BETWEEN 301 AND 360", models_from=old, save_tally=tmp_path / "1.npz")
    both = sc.merge([old, tmp_path / "1.npz"], save_tally=tmp_path / "all.npz")
    before, after, summed = (each.table["value"].to_numpy() for each in (sc.merge(old), day, both))
    assert summed == pytest.approx((300 * before + 60 * after) / 360, rel=1e-9)
    monkeypatch.setattr("slatecast.models.rewards.learner.RewardLearner.fit", None)
    found = run(where="request BETWEEN 361 AND 400", add_to=tmp_path / "all.npz")
    assert (found.requests, found.inputs["requests_fitted_to"]) == (400, 60)


def test_a_guardrail_that_format_1_assumed_need_not_be_given(monkeypatch, tmp_path):
    monkeypatch.chdir(STORED / "0.2.0")
    arrays = dict(np.load("tallies/parts.npz"))
    text = arrays["description"].tobytes().replace(b"margin=2%", b"margin=0")
    np.savez(old := tmp_path / "t.npz", **arrays | {"description": np.frombuffer(text, np.uint8)})
    run = job(sc.Result.load("tallies/parts.json"))
    found = run(where="request BETWEEN 301 AND 400", guardrails=(), add_to=old)
    assert found.decision.guardrails[0].direction == "none"
