"""Typed dataclasses come back as they were, and name no class."""

import json
import math
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from slatecast.arrays import Floats, Keys
from slatecast.codec import Form, convert, flatten, pack, unpack, with_arrays


@dataclass(frozen=True)
class Inner:
    weights: Floats
    limit: float = math.inf


@dataclass(frozen=True)
class Outer:
    parts: dict[tuple[str | None, int], Inner]
    hashes: Keys | None
    rows: pl.DataFrame
    #: A user's text may look like the format's own.
    labels: dict[str, list[str]]


VALUE = Outer(
    {(None, 1): Inner(np.arange(6.0).reshape(2, 3).T), ("a", 2): Inner(np.zeros(0), np.float32(2))},
    np.array([2**64 - 1], np.uint64),
    pl.DataFrame({"item": ["x", None]}),
    {"$pairs": ["a"], "$array": []},
)


def through_json(value):
    flat, pools = flatten(value)
    text = json.dumps(flat)
    assert "Inner" not in text
    return convert(with_arrays(json.loads(text), pools), Outer)


@pytest.mark.parametrize("trip", [through_json, lambda value: unpack(pack(value))])
def test_a_value_comes_back_with_its_types(trip):
    found = trip(VALUE)
    assert found.parts[None, 1].weights.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert found.parts[None, 1].weights.flags.writeable
    assert [each.limit for each in found.parts.values()] == [math.inf, 2]
    assert found.hashes.tolist() == [2**64 - 1]
    assert found.rows.equals(VALUE.rows)
    assert found.labels == VALUE.labels


def test_a_type_may_gain_and_lose_fields():
    assert convert({"weights": np.ones(1), "gone": 1}, Inner).limit == math.inf
    with pytest.raises(ValueError, match=r"Expected an array, got list - at `\$.weights`"):
        convert({"weights": [1.0]}, Inner)


def test_a_form_reads_only_its_own_version():
    stored = Form("inner", 1, Inner).store(Inner(np.ones(2)))
    assert Form("inner", 1, Inner).read(stored).weights.tolist() == [1, 1]
    assert [Form("inner", version, Inner).reads(stored) for version in (1, 2)] == [True, False]


def test_an_object_is_never_pickled():
    with pytest.raises(TypeError, match="not plain data"):
        pack(Inner(np.array([{}])))
