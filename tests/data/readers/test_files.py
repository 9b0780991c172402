"""Files as people and clusters save them."""

import bz2
import gzip
import json
import lzma
from math import inf, nan

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import zstandard
from logs import evaluate

import slatecast as sc
from slatecast.data.readers.blocks import LONGEST_LINE
from slatecast.data.readers.formats import open_sources

ROWS = pl.DataFrame({"reward": [1, 0, 0, 0], "propensity": 0.5, "new": 0.25})
HEADER = "reward,propensity,new"


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", f"{HEADER}\r1,0.5,0.25\r0,0.5,0.25\r"),
        ("a.csv", f"Clicks, March\n\nUser,ann\n{HEADER}\n1,0.5,0.25\n0,0.5,0.25\n"),
        ("a.csv", "sep=;\nreward;propensity;new\nTRUE;50 %;25%\nfalse;0,5;0,25\n"),
        ("a.csv", f'{HEADER}\nyes,"0,5","0,25"\nno,"0,5","0,25"\n'),
        ("a.csv", "reward;propensity;new\n1.000;0.5;0.25\n0;0.5;0.25\n"),
        ("a.csv", f'{HEADER},note\n1,0.5,0.25,"a, b, c, d,\ne, f"\n0,0.5,0.25,"5"" tv"\n'),
        ("a.json", json.dumps(ROWS.head(2).to_dicts(), indent=1)),
        ("a.csv", f'{HEADER},note\n1,0.5,0.25,{"x" * 140_000}\n0,0.5,0.25,"{"y, " * 50_000}"\n'),
        ("a.csv", "reward;propensity;new;a, b, c, d, e\n1;0,5;0,25\n0;0,5;0,25;x\n"),
        ("a.jsonl", "\ufeff" + ROWS.head(2).write_ndjson()),
    ],
    ids=range(10),
)
def test_a_dialect(saved, name, text):
    result = evaluate(saved(name, text), "ips")
    assert (result.requests, result.estimates[0].value) == (2, pytest.approx(0.25))


@pytest.mark.parametrize("row", ["1.234,5;0,5;0,5", "1,234.5;0.5;0.5"])
def test_thousands_beside_a_decimal_mark(saved, row):
    log = saved("a.csv", f"reward;propensity;new\n{row}\n")
    assert evaluate(log).logged.value == 1234.5


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", "reward;propensity;new\n1.000;0,5;0,5\n", "decimals or thousands"),
        ("a.csv", f'{HEADER},tags\n"1,000",0.5,0.5,"1,2"\n', "decimals or thousands"),
        ("a.csv", "reward;propensity;new\n1,000;0.5;0.5\n", "decimals or thousands"),
        ("a.csv", f'Title\n{HEADER},t\n1,1,1,a\n1,1,1,5" tv\n1,1,1,b\n', "line 4, column 't'"),
        ("a.csv", f'{HEADER},t\n1,1,1,"Heroes\n1,1,1,12"\n', "line 2, column 't': a quote opens"),
        ("a.tsv", 'reward\tpropensity\tnew\tt\n1\t1\t1\t"A\n0\t1\t1\tb\n0\t1\t1\t12"\n', "a quote"),
        ("a.csv", f"{HEADER}\n1,1,1\n".encode("utf-16"), "not UTF-8"),
        ("a.jsonl", ROWS.write_ndjson() + '{"reward": NaN,}\n', "line 5 is not one JSON object"),
        ("a.jsonl", '{"a":' + "[" * 2_000 + "]" * 2_000 + "}", "nested more than 64"),
        ("a.xlsx", HEADER, "cannot be read"),
        ("a.arrow", HEADER, "cannot be read"),
    ],
    ids=range(11),
)
def test_a_file_in_doubt(saved, name, text, words):
    with pytest.raises(sc.InputError, match=words):
        evaluate(saved(name, text))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.dsjson"])
def test_a_line_past_the_limit(saved, name):
    with pytest.raises(sc.InputError, match="more than 16 MiB"):
        evaluate(saved(name, "{}\n" * ("json" in name) + "1" * (LONGEST_LINE + 2)))


@pytest.mark.parametrize("pattern", ["", "**", "**/*.parquet", "*/*"])
def test_unfinished_parts_and_empty_ones_are_passed_over(saved, tmp_path, pattern):
    for folder in ("day=1", "_temporary", "_temporary/0"):
        saved(f"_logs/{folder}/a.parquet", ROWS)
    saved("_logs/day=1/b.parquet", b"")
    result = evaluate(tmp_path / "_logs" / pattern)
    assert (result.requests, result.warnings[0].code) == (4, "empty-files")


def test_partition_folders_give_columns(saved, tmp_path):
    saved("day=9/market=a%20b/a.parquet", ROWS.cast({"reward": pl.Int8}))
    saved("day=10/market=c/a.csv", ROWS.head(2).select(reversed(ROWS.columns)).write_csv() + ",,\n")
    segments = evaluate(tmp_path, by="market").segments
    assert [(each.label, each.requests) for each in segments] == [("a b", 4), ("c", 2)]
    assert evaluate(tmp_path, where="day > 9").requests == 2


def test_a_user_column_in_later_files_only_is_not_ignored(saved):
    files = [saved("a.parquet", ROWS), saved("b.parquet", ROWS.with_columns(user=1))]
    with pytest.raises(sc.InputError, match='user="none"'):
        evaluate(files)
    assert evaluate(files, user="none").requests == 8


def test_a_key_that_first_appears_late(saved):
    text = ROWS.write_ndjson() * 600 + ROWS.with_columns(user=1).write_ndjson()
    assert evaluate(saved("a.jsonl", text)).inputs["clustered_by"] == "user"


def test_a_workbook_with_a_title_a_gap_and_another_sheet(tmp_path):
    def book(last):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as file:
            file.add_worksheet("Notes").write(0, 0, "Read me")
            sheet = file.add_worksheet("Log")
            rows = [[], ["March"], [], ["Reward", "Propensity ", "new"], [1, 0.5, 0.25], [], last]
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
        return tmp_path / "a.xlsx"

    assert evaluate(book([0, "50%", 0.25]), "ips").estimates[0].value == pytest.approx(0.25)
    with pytest.raises(sc.InputError, match="row 7, column 'Propensity'"):
        evaluate(book([0, 5, 0.25]))


def table(path):
    (source,) = open_sources(path, "")
    return pl.concat(source.chunks(range(len(source.columns))))


def test_numbers_beside_text_in_a_workbook_keep_their_digits(tmp_path):
    cells = [1.23456789012e-7, 1e-12, "50%", "007", 2, True]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as file:
        file.add_worksheet().write_column(0, 0, ["propensity", *cells])
    found = table(tmp_path / "a.xlsx")["propensity"].to_list()
    assert [*map(float, found[:2]), *found[2:]] == [*cells[:4], "2", "true"]


def test_quotes_in_a_header(saved):
    path = saved("a.csv", '"5"" tv","a;b",,"""",x,x\n1,2,3,4,5,6\n')
    assert table(path).columns == ['5" tv', "a;b", "", '"', "x", "x_duplicated_0"]


@pytest.mark.parametrize(
    ("ending", "compress"),
    [("zst", zstandard.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("gz", bytes)],
)
def test_compression(saved, ending, compress):
    for name, text in ("a.csv", ROWS.write_csv()), ("a.jsonl", ROWS.write_ndjson()):
        content = compress(text[:30].encode()) + compress(text[30:].encode())
        assert evaluate(saved(f"{name}.{ending}", content)).requests == 4
        with pytest.raises(sc.InputError, match="truncated"):
            evaluate(saved(f"{name}.{ending}", content[:-7]))


def test_compression_is_known_by_content(saved):
    assert evaluate(saved("a.parquet.gzip", ROWS)).requests == 4
    assert evaluate(saved("a.csv", gzip.compress(ROWS.write_csv().encode()))).requests == 4


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        [1.5, nan, inf, -inf],
        [[nan, 1], {"a": [inf]}, 'say "NaN", nan', None],
        [True, 2, {}, []],
        [{}, {}, {}, {}],
        [[], [{}], [[]], None],
        [2**70, 1, "\ud83d", 0.5],
        [{f"item {n} {m}": m for m in range(600)} for n in range(4)],
        [{'a"b': 1}, {"a\\b": nan}, {"": 2}, None],
    ],
    ids=range(8),
)
def test_a_json_key_that_is_not_used_may_hold_anything(saved, values, as_array):
    rows = [row | {"other": value} for row, value in zip(ROWS.to_dicts(), values, strict=True)]
    text = json.dumps(rows, indent=1) if as_array else "\n".join(map(json.dumps, rows))
    assert evaluate(saved("a.json", text), "ips").estimates[0].value == pytest.approx(0.125)


def test_nan_in_json_is_blank_and_infinity_is_infinite(saved):
    text = '{"a": NaN, "b": [-Infinity, 1], "c": {"d": inf}, "e": "-Infinity \\" NaN"}\n{"a": -2}'
    first = {"a": None, "b": [-inf, 1], "c": {"d": inf}, "e": '-Infinity " NaN'}
    assert table(saved("a.jsonl", text)).row(0, named=True) == first


def test_a_time_at_an_offset(tmp_path):
    times = pa.array([0, 0, 3_600, 3_600], pa.timestamp("s", "+05:30"))
    rows = ROWS.to_arrow().append_column("at", times)
    pq.write_table(rows, tmp_path / "a.parquet")
    with pa.ipc.new_file(tmp_path / "a.arrow", rows.schema) as writer:
        writer.write(rows)
    for log in (tmp_path / "a.parquet", tmp_path / "a.arrow", rows, rows.to_pandas()):
        assert evaluate(log).requests == 4
        assert evaluate(log, where="at > '1970-01-01 00:30:00'").requests == 2


def test_a_folder_that_all_files_share_takes_no_role(saved, tmp_path):
    files = [saved(f"user=alice/day={day}/a.parquet", ROWS) for day in (1, 2)]
    for log in (files[0], files, tmp_path / "user=alice", tmp_path):
        assert evaluate(log, where="day = 1").inputs["clustered_by"] != "user"
    saved("user=bob/day=1/a.parquet", ROWS)
    assert evaluate(tmp_path).inputs["clustered_by"] == "user"
