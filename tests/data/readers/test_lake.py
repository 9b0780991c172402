"""A lake table gives its current rows, however its files are named."""

import shutil
import sys

import lakes
import numpy as np
import polars as pl
import pytest
from logs import evaluate, figures, random_log

import slatecast as sc

deltalake = pytest.importorskip("deltalake")
pytest.importorskip("pyiceberg")

LOG = random_log().with_columns(pl.col("market").replace("fr", "é a:b"))


def check(log, rows=LOG, **options):
    found, expected = evaluate(log, "ips", **options), evaluate(rows, "ips", **options)
    assert found.requests == expected.requests
    np.testing.assert_allclose(figures(found), figures(expected), rtol=1e-9)


@pytest.fixture(scope="module", params=[lakes.delta, lakes.iceberg])
def table(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake") / "shown é"
    request.param(str(folder), LOG)
    assert sum(len(pl.read_parquet(file)) for file in folder.rglob("*.parquet")) >= 2 * len(LOG)
    return folder


def test_the_table_by_any_name(table, monkeypatch):
    for log in (table, table.parent, table.as_uri(), table / "*", table / "**/*.parquet"):
        check(log)
    check(sorted(table.rglob("*.parquet")), by="market")
    monkeypatch.chdir(table)
    check(".", where="market = 'é a:b'")


def test_a_partition(table, tmp_path):
    folders = sorted(table.rglob("market=*"))
    (tmp_path / "link").symlink_to(folders[1])
    for log in (folders[1], folders[1] / "*.parquet", tmp_path / "link"):
        check(log, LOG.filter(market="de"))
    check(folders[0], LOG.filter(market="é a:b"))


def test_a_superseded_file(table):
    oldest = min(table.rglob("*.parquet"), key=lambda file: file.stat().st_mtime_ns)
    with pytest.raises(sc.InputError, match="Give the table's folder"):
        evaluate(oldest)


def test_without_the_extra(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    monkeypatch.setitem(sys.modules, "pyiceberg", None)
    for log in (table, next(table.rglob("market=de"))):
        with pytest.raises(sc.InputError, match=r"pip install '\.\[lake\]'"):
            evaluate(log)


def test_a_table_that_lacks_a_current_file(tmp_path):
    lakes.delta(str(tmp_path), LOG)
    shutil.rmtree(tmp_path / "market=uk")
    with pytest.raises(sc.InputError, match="market=uk"):
        evaluate(tmp_path)


def test_a_part_of_a_table_whose_columns_changed(tmp_path):
    table = lakes.iceberg(str(tmp_path), LOG.rename({"new": "old", "old": "new"}))
    for name, to in ("new", "other"), ("old", "new"):
        with table.update_schema() as schema:
            schema.rename_column(name, to)
    check(tmp_path)
    with pytest.raises(sc.InputError, match="changed its columns"):
        evaluate(tmp_path / "data/market=de")


def test_an_iceberg_table_that_was_made_anew(tmp_path):
    lakes.iceberg(str(tmp_path), LOG.head(9)).append(LOG.head(9).to_arrow())
    table = lakes.iceberg(str(tmp_path), LOG)
    with pytest.raises(sc.InputError, match=r"Give that \.metadata\.json"):
        evaluate(tmp_path)
    check(table.metadata_location)
    with pytest.raises(sc.InputError, match="given twice"):
        evaluate([*tmp_path.glob("metadata/*.json")])


def test_hudi_is_refused_and_a_folder_called_metadata_is_not(tmp_path):
    LOG.write_parquet(tmp_path / "log/metadata/a.parquet", mkdir=True)
    check(tmp_path / "log")
    (tmp_path / ".hoodie").mkdir()
    (tmp_path / ".hoodie/hoodie.properties").write_text("hoodie.table.name=log")
    with pytest.raises(sc.InputError, match="Hudi"):
        evaluate(tmp_path / "log")


def test_tables_in_a_store(bucket):
    lakes.delta("s3://lake/a/delta", LOG)
    store = {"s3.endpoint": bucket.meta.endpoint_url, "s3.region": "us-east-1"}
    lakes.iceberg("s3://lake/b/iceberg", LOG, **store)
    for url in ("a", "a/delta/", "b/iceberg", "b/*/data/**/*.parquet"):
        check(f"s3://lake/{url}")
    for url in ("a/delta/market=de", "b/iceberg/data/market=de"):
        check(f"s3://lake/{url}", LOG.filter(market="de"))
