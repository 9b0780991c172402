"""A text file gives the same rows wherever its blocks end."""

import gzip
import io
import json
import zipfile

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import slatecast as sc
from slatecast.data.readers import blocks, columnar, json_lines, limits
from slatecast.data.readers.formats import open_sources

ROWS = pl.DataFrame({"reward": [1, 0, 0, 0] * 10, "propensity": 0.5, "new": 0.25})
HEADER = "reward,propensity,new,note\n"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 50)
    monkeypatch.setattr(json_lines, "_SEARCHED_BYTES", 1)
    monkeypatch.setattr(columnar, "_PART_BYTES", 200)


def rows(path):
    (source,) = open_sources(path, "")
    places = range(len(source.names))
    whole = pl.concat(source.chunks(places))
    assert source.select(places).collect_schema() == whole.schema
    assert source.height == whole.height
    return whole


def evaluate(path):
    return sc.evaluate(path, "new", estimators="ips")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_quoted_cells_may_cross_blocks(tmp_path, name, end):
    notes = ["x^", f'a "b"{end}c', "é, " * 30, f"{end}z" * 40, None]
    table = pl.DataFrame({"note": notes * 2, f"two{end}lines": "1", "reward": "1"})
    table = table.select("note", "reward", f"two{end}lines")
    content = f'\ufeffSales of 5" sets{end}{table.write_csv(line_terminator=end)}'.encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if "gz" in name else content)
    assert_frame_equal(rows(tmp_path / name), table)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("1,oops,0.25,a\n", "line 22, column 'propensity'.*\n.*propensity=oops"),
        ("1,0.5,0.25,a,b\n", "line 22 has 5 cells"),
        ('1,0.5,0.25,5" tv\n', "line 22, column 'note': a stray quote"),
        ('1,0.5,0.25,"a\n1,0.5,0.25,b"\n', "line 22, column 'note': a quote opens"),
    ],
)
def test_a_fault_in_a_late_block_is_located(tmp_path, lines, words):
    good = "1,0.5,0.25,a\n" * 20
    (tmp_path / "a.csv").write_text(HEADER + good + lines + good)
    with pytest.raises(sc.InputError, match=words):
        evaluate(tmp_path / "a.csv")


def test_a_quote_that_is_never_closed_is_found_without_holding_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "LONGEST_LINE", 200)
    (tmp_path / "a.csv").write_text(HEADER + '1,0.5,0.25,"a\n' + "1,0.5,0.25,a\n" * 99)
    with pytest.raises(sc.InputError, match="line 2, column 'note': a stray quote"):
        evaluate(tmp_path / "a.csv")


def test_a_gzipped_file_that_stops_short(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(f"{HEADER}1,0.5,0.25,a\n1,0.5,0.2".encode()))
    with pytest.raises(sc.InputError, match="truncated"):
        evaluate(tmp_path / "a.csv.gz")


SCALARS = st.sampled_from([None, 1, -20, 0.5, 1e-9, 2**62, "a", '","k2":"', "\\"])
INNER = st.dictionaries(st.sampled_from(["x", "y"]), SCALARS, min_size=1)
EVENT = st.fixed_dictionaries(
    {"id": st.just(1)},
    optional={"k1": SCALARS, "k2": SCALARS, "é.*": SCALARS, "s": INNER, "l": st.lists(INNER)},
)


@settings(max_examples=25, phases=[Phase.generate])
@given(st.lists(EVENT, min_size=1, max_size=6))
def test_json_has_the_keys_and_types_of_all_its_lines(tmp_path_factory, objects):
    content = "\n".join(json.dumps(each, ensure_ascii=False) for each in objects).encode()
    (path := tmp_path_factory.mktemp("json") / "a.jsonl").write_bytes(b"\xef\xbb\xbf" + content)
    expected = pl.scan_ndjson(content, infer_schema_length=None).collect()
    found = rows(path)[expected.columns]
    assert len({json.dumps(each.to_dicts(), sort_keys=True) for each in (found, expected)}) == 1


@pytest.mark.parametrize("spare", [0, 200, 1 << 20])
def test_dsjson_is_the_same_whether_its_rows_are_kept_or_read_again(tmp_path, monkeypatch, spare):
    monkeypatch.setattr(limits, "_SPARE", spare)
    event = {"_label_probability": 0.5, "_label_Action": 1, "a": [1, 2]}
    lines = [
        event | {"_label_cost": -n, "c": {"u": {"id": n}}, "_skipLearn": n % 3 == 0}
        for n in range(6)
    ]
    (path := tmp_path / "a.dsjson").write_text("\n[checkpoint]\n".join(map(json.dumps, lines)))
    found = rows(path)
    assert found["reward"].to_list() == found["c.u.id"].to_list() == [1, 2, 4, 5]
    (source,) = open_sources(path, "")
    assert [source.locate(row) for row in range(4)] == ["line 3", "line 5", "line 9", "line 11"]
    assert "2 of 6 events" in source.notes["skipped-events"]
    assert sc.evaluate(path, "uniform", estimators="ips").estimates[0].value == 3


@pytest.mark.parametrize("name", ["a.arrows", "a.arrows.gz"])
def test_an_arrow_stream_is_read_in_parts(tmp_path, name):
    table = ROWS.with_columns(kind=pl.Series(["a", "b"] * 20, dtype=pl.Categorical)).to_arrow()
    opener = gzip.open if "gz" in name else open
    with opener(tmp_path / name, "wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=5)
    assert_frame_equal(rows(tmp_path / name), pl.DataFrame(table))
    assert max(map(len, open_sources(tmp_path / name, "")[0].chunks([0]))) <= 10


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Int128])
def test_an_arrow_file_is_read_in_slices(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr("slatecast.data.readers.source._SLICE_CELLS", 6)
    table = ROWS.with_columns(id=pl.int_range(40).cast(dtype))
    table.write_ipc(tmp_path / "a.arrow", record_batch_size=4)
    assert_frame_equal(rows(tmp_path / "a.arrow"), table)
    assert max(map(len, open_sources(tmp_path / "a.arrow", "")[0].chunks([0]))) == 7


def test_an_arrow_stream_of_a_type_that_arrow_lacks(tmp_path):
    ROWS.cast({"reward": pl.Int128}).write_ipc_stream(tmp_path / "a.arrows")
    with pytest.raises(sc.InputError, match="Write it as an Arrow file"):
        evaluate(tmp_path / "a.arrows")


def test_formats_that_are_read_whole_share_a_limit_in_each_table(tmp_path, monkeypatch):
    ROWS.write_parquet(parquet := io.BytesIO())
    ROWS.write_excel(book := io.BytesIO())
    unzipped = sum(part.file_size for part in zipfile.ZipFile(book).infolist())
    for kind, ending, content, size in [
        (limits.ARRAYS, "json", ROWS.write_json().encode(), len(ROWS.write_json())),
        (limits.PACKED, "parquet.gz", gzip.compress(parquet.getvalue()), len(parquet.getvalue())),
        (limits.BOOKS, "xlsx", book.getvalue(), unzipped),
    ]:
        monkeypatch.setitem(limits.LIMITS, kind, size)
        for stem in "ab":
            (tmp_path / f"{stem}.{ending}").write_bytes(content)
        assert evaluate(tmp_path / f"a.{ending}").requests == 40
        with pytest.raises(sc.InputError, match=f"b.{ending}: {kind} are read whole"):
            evaluate(tmp_path / f"*.{ending}")
