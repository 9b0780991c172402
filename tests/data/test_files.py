"""Files as people and clusters save them."""

import json

import polars as pl
import pytest
import xlsxwriter
from logs import evaluate

import slatecast as sc
from slatecast.data.readers.text import LONGEST_LINE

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
        ("a.jsonl", "\ufeff" + ROWS.head(2).write_ndjson()),
    ],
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
        ("a.jsonl", ROWS.write_ndjson() + '{"reward": NaN}\n', "line 5 .* NaN is not JSON"),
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
    with pytest.raises(sc.InputError, match="--user none"):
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
