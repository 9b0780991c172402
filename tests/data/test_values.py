"""Values mean the same in every format, and in expressions."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest
from logs import evaluate

import slatecast as sc

LONG = 1234567890123456789


def log(**columns):
    return pl.DataFrame(columns).with_columns(propensity=0.5, new=0.5)


def mean(data, reward="reward", **options):
    return evaluate(data, "ips", reward=reward, **options).logged.value


@pytest.fixture(params=["frame", "csv", "jsonl"])
def saved(request, tmp_path):
    def save(frame):
        path = tmp_path / f"log.{request.param}"
        (frame.write_csv if request.param == "csv" else frame.write_ndjson)(path)
        return frame if request.param == "frame" else path

    return save


@pytest.mark.parametrize(
    ("columns", "reward", "expected"),
    [
        ({"s": [float("nan"), 40.0]}, "coalesce(s, 0)", 20),
        (
            {"a": pl.Series([0, 0], dtype=pl.UInt8), "b": pl.Series([1, 3], dtype=pl.UInt8)},
            "a - b",
            -2,
        ),
        ({"a": pl.Series([100, 100], dtype=pl.Int8)}, "a + a", 200),
        ({"a": pl.Series([-120, -120], dtype=pl.Float32)}, "ln(exp(a))", -120),
        ({"a": pl.Series([0.7, 0.6], dtype=pl.Float32)}, "a >= 0.7", 0.5),
        ({"item": [LONG, LONG + 1], "clicked": [LONG, LONG]}, "item = clicked", 0.5),
        ({"item": ["007", "7"], "clicked": ["7", "7"]}, "item = clicked", 0.5),
        ({"item": ["a", "7"], "clicked": [7, 7]}, "item = clicked", 0.5),
        ({"code": [200, 404], "s": [9, 10]}, "code = '200' AND s < 10", 0.5),
        ({"user": [7, 10]}, "user >= 8", 0.5),
        ({"hour": ["07", "10"]}, "hour >= 8", 0.5),
        ({"event": [None] * 2_499 + ["buy"]}, "coalesce(event, '') = 'buy'", 1 / 2_500),
        ({"day": [date(2024, 1, 31), date(2024, 2, 1)]}, "day >= '2024-02-01'", 0.5),
        (
            {"ts": [datetime(2024, 1, 1, h, tzinfo=UTC) for h in (9, 10)]},
            "ts <= '2024-01-01 09:00'",
            0.5,
        ),
    ],
)
def test_expressions(saved, columns, reward, expected):
    assert mean(saved(log(**columns)), reward) == pytest.approx(expected)


def test_nan_passes_no_comparison(saved):
    with pytest.raises(sc.InputError, match="blank or NaN"):
        mean(saved(log(s=[float("nan"), 0.0])), "s >= 30")


@pytest.mark.parametrize("day", ["01/02/2024", 20240201])
def test_a_date_in_doubt_is_refused(saved, day):
    with pytest.raises(sc.InputError, match="not a date"):
        mean(saved(log(day=[day])), "day >= '2024-02-01'")


def test_times_are_compared_in_utc():
    midnight = datetime(2024, 2, 1, tzinfo=ZoneInfo("Europe/Berlin"))
    assert mean(log(ts=[midnight]), "ts < '2024-02-01'") == 1


def test_durations_are_seconds_and_may_be_ids():
    spans = [timedelta(seconds=1.5), timedelta(minutes=1)]
    assert mean(log(reward=spans, request=spans)) == 30.75


@pytest.mark.parametrize(
    "ids", [["1.0", "2.0"], [Decimal("1.00"), Decimal("2.00")], [1.0, 2.0], ["1", "2"]]
)
def test_ids_match_however_a_whole_number_is_written(ids):
    candidates = pl.DataFrame({"item": [1, 2], "new": [0.75, 0.25]})
    result = evaluate(log(item=ids, reward=[1, 0]), "ips", candidates=candidates)
    assert result.estimates[0].value == pytest.approx(0.75)


@pytest.mark.parametrize("ids", [[float(LONG)], ["1.23457E+18"]])
def test_an_id_that_was_rounded_is_refused(ids):
    with pytest.raises(sc.InputError, match="lost its last digits"):
        mean(log(request=ids, reward=[1]))


@pytest.mark.parametrize("key", [["day", "page"], "day, page"])
def test_a_request_may_take_several_columns(key):
    rows = log(day=[1, 1, 1, 11], page=[11, 11, 2, 1], slot=[1, 2, 1, 1], reward=[1, 0, 0, 0])
    assert evaluate(rows, "ips", request=key).requests == 3


@pytest.mark.parametrize(
    "groups",
    [pd.period_range("2024", periods=2, freq="M"), pd.cut([1, 5], 2), [1, "x"]],
)
def test_pandas_periods_bins_and_mixed_columns_are_text(groups):
    result = evaluate(log(reward=[1, 0]).to_pandas().assign(group=groups), "ips", by="group")
    assert [segment.label for segment in result.segments] == [str(group) for group in groups]


def test_a_pandas_column_of_objects_is_named():
    with pytest.raises(sc.InputError, match="column 'reward': it holds int, object"):
        mean(log(x=[1, 0]).to_pandas().assign(reward=[1, object()]))


@pytest.mark.parametrize("option", [{"request": 1}, {"reward": pl.col("a")}, {"reward_range": 1}])
def test_an_option_of_the_wrong_type(option):
    with pytest.raises(sc.InputError, match="takes"):
        evaluate(log(reward=[1]), **option)
