"""The published JSON Schema describes the results that are written."""

import json
import runpy
from importlib.resources import files
from pathlib import Path

import polars as pl
import pytest
from jsonschema import Draft202012Validator

import slatecast as sc
from slatecast.simulate import shop

TESTS = Path(__file__).parent
SCHEMA = json.loads(files("slatecast").joinpath("result.schema.json").read_bytes())
VALIDATOR = Draft202012Validator(SCHEMA)


def test_the_schema_is_that_of_the_dataclasses():
    Draft202012Validator.check_schema(SCHEMA)
    generated = runpy.run_path(str(TESTS.parent / "scripts" / "schema.py"))["generated"]()
    assert generated == SCHEMA, "Run `python scripts/schema.py`."


def test_results_of_every_kind_are_valid(tmp_path):
    world = shop(requests=600)
    log = world.log.with_columns(first_slot=(pl.col("slot") == 1) * pl.col("reward"), never=0.0)
    stated = {"propensities": "independent", "reward": ["reward", "first_slot"]}
    scored = {"candidates": world.candidates, "logger": world.logger, "context": "x_*"}
    sc.evaluate(log, "p_*", **stated, save_tally=tmp_path / "tally.npz")
    results = [
        sc.evaluate(log, "p_*", estimators=["ncis", "auto"], by="x_budget", by_slot=True, **stated),
        sc.evaluate(log, "never", estimators="snips", **stated),
        sc.evaluate(log.head(4), "p_*", **stated),
        sc.evaluate(log, world.policies, estimators="lips(by=top(category))", **scored),
        sc.evaluate(log, world.policies, estimators="ips", **scored | {"logger": "estimated"}),
        sc.merge([tmp_path / "tally.npz"]),
        sc.learn(log, estimators="slot-ips", features="price", **scored).result,
    ]
    written = [json.loads(result.to_json()) for result in results]
    for each in written:
        VALIDATOR.validate(each)
    lists = {"differences", "warnings", "segments", "slots", "paths", "weights", "exhibits"}
    assert lists <= {key for each in written for key in each if each[key]}
    assert written[0]["decision"]["guardrails"]
    assert written[1]["estimates"][0]["value"] is None


@pytest.mark.parametrize(
    "path", sorted(TESTS.glob("stored/*/result.json")), ids=lambda p: p.parent.name
)
def test_a_stored_result_is_valid_until_it_is_damaged(path):
    saved = json.loads(path.read_bytes())
    VALIDATOR.validate(saved)
    for damage in (
        {"schema": 0},
        {"logged": {"value": 0.3}},
        {"estimates": [saved["estimates"][0] | {"value": "0.3"}]},
        {"decision": saved["decision"] | {"verdicts": {"new": "best"}}},
    ):
        assert not VALIDATOR.is_valid(saved | damage)
