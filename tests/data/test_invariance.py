"""The same rows give the same result, however they arrive."""

import gzip

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import WEIGHTING, evaluate, figures, random_log

import slatecast as sc
from slatecast.data.grouping import ordering, spill, stream
from slatecast.data.keys import stable_hash
from slatecast.engines import local
from slatecast.simulate import playlists

LOG = random_log()
SPECS = ["auto", *WEIGHTING]
EXPECTED = figures(evaluate(LOG, SPECS))
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "parquet": lambda frame, path: frame.write_parquet(path, row_group_size=70),
    "jsonl": pl.DataFrame.write_ndjson,
}


def same(log, expected=EXPECTED, specs=SPECS, **options):
    np.testing.assert_allclose(
        figures(evaluate(log, specs, **options)), expected, rtol=1e-9, atol=1e-12
    )


def shuffled(frame, seed=0):
    return frame.sample(fraction=1, shuffle=True, seed=seed)


def in_files(frame, folder, rows):
    folder.mkdir(exist_ok=True)
    for number, part in enumerate(frame.iter_slices(rows)):
        part.write_parquet(folder / f"{number:03}.parquet")
    return folder


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(stream, "CHUNK_ROWS", 1)
    monkeypatch.setattr(spill, "PART_CELLS", 2_000)
    monkeypatch.setattr("slatecast.data.readers.source._SLICE_CELLS", 400)
    monkeypatch.setattr(local, "BATCH_ROWS", 100)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("ending", WRITERS)
def test_formats(ending, zipped, tmp_path):
    path = tmp_path / f"log [1].{ending}"
    WRITERS[ending](LOG, path)
    if zipped:
        content, path = path.read_bytes(), tmp_path / f"log.{ending.upper()}.gz"
        path.write_bytes(gzip.compress(content))
    same(path)


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow]
)
def test_frames(convert):
    same(convert(LOG))


def test_a_pandas_index_is_a_column_and_unused_objects_do_no_harm():
    same(LOG.to_pandas().assign(extra=object()).set_index(["request", "slot"]))


@settings(max_examples=5)
@given(seed=st.integers(0, 1_000))
def test_row_order(seed):
    same(shuffled(LOG, seed))


@pytest.mark.parametrize("rows", [37, 300])
@pytest.mark.parametrize("order", [lambda log: log, shuffled, lambda log: log.sort("slot")])
def test_batch_size_and_file_split(order, rows, tmp_path, small_chunks):
    same(in_files(order(LOG), tmp_path, rows))


def test_row_groups_are_cut_and_joined(tmp_path, small_chunks):
    for size in (7, 200):
        LOG.write_parquet(tmp_path / "log.parquet", row_group_size=size)
        same(tmp_path / "log.parquet")


def test_one_late_row_is_not_mistaken_for_a_skipped_slot(tmp_path, small_chunks):
    late = (pl.col("request") == LOG.filter(pl.col("slot") == 3)["request"][0]) & (
        pl.col("slot") == 2
    )
    same(in_files(pl.concat([LOG.filter(~late), LOG.filter(late)]), tmp_path, 200))


def test_files_may_differ_in_format_column_order_and_spelling(tmp_path):
    LOG.head(301).write_parquet(tmp_path / "a.parquet")
    rest = LOG.slice(301).select(reversed(LOG.columns))
    rest.rename(lambda name: f" {name.title()} ").write_csv(tmp_path / "b.csv")
    (tmp_path / "_SUCCESS").touch()
    for log in (tmp_path, str(tmp_path / "*"), [tmp_path / "b.csv", tmp_path / "a.parquet"]):
        same(log)


def test_slots_may_start_at_zero():
    same(LOG.with_columns(pl.col("slot") - 1))


def test_text_ids_keep_their_leading_zeros(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("request,slot,reward,propensity,new\n7,1,1,.5,.5\n007,1,0,.5,.5\n")
    assert evaluate(path).requests == 2


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace("\n", "\n\n,,,,,,,\n", 3) + "\n \n",
        lambda text: text.rstrip("\n"),
    ],
)
def test_csv_as_people_save_it(save, tmp_path):
    (tmp_path / "log.csv").write_bytes(save(LOG.write_csv()).encode())
    same(tmp_path / "log.csv")


@pytest.mark.parametrize("counted", [1, 3, 100])
def test_identical_rows_without_ids_count_apart_in_any_order(
    counted, tmp_path, small_chunks, monkeypatch
):
    monkeypatch.setattr(ordering, "_COUNTED", counted)
    monkeypatch.setattr(stream, "CHUNK_ROWS", counted)
    log = pl.DataFrame({"reward": [1, 0, 0, 0] * 500, "propensity": 0.5, "new": 0.5})
    result = evaluate(log, "ips")
    normal = 2 * 1.96 * np.sqrt(0.25 * 0.75 / 2_000)
    assert result.logged.high - result.logged.low == pytest.approx(normal, rel=0.15)
    same(in_files(shuffled(log), tmp_path, 300), figures(result), "ips")


@pytest.mark.parametrize("held", [0, 10**9])
@pytest.mark.parametrize("order", [lambda frame: frame, shuffled])
def test_candidates_join_by_key(order, held, tmp_path, monkeypatch):
    world = playlists(requests=60, slots=3, cards=20)

    def run(log, candidates):
        specs = dict(list(world.policies.items())[:2])
        options = {"logger": world.logger, "estimators": ["ips", "slot-ips"]}
        return figures(sc.evaluate(log, specs, candidates=candidates, **options))

    expected = run(world.log, world.candidates)
    monkeypatch.setattr(stream, "CHUNK_ROWS", 1)
    monkeypatch.setattr(spill, "PART_CELLS", 2_000)
    monkeypatch.setattr(ordering, "HELD_CELLS", held)
    found = run(shuffled(world.log), in_files(order(world.candidates), tmp_path, 170))
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_the_hash_never_changes():
    # 0xE220A8397B1DCDAF is SplitMix64's first output from the seed 0.
    assert stable_hash(pl.Series([0])).tolist() == [0xE220A8397B1DCDAF]
    assert stable_hash(pl.Series(["0", "123456789x"]))[0] == 0xE220A8397B1DCDAF
    # 0x352441C2 is the CRC-32 of "abc".
    assert stable_hash(pl.Series(["abc"]))[0] == stable_hash(pl.Series([0x352441C2]))[0]
