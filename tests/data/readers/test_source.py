"""A source shows a faulty row cheaply, and can be sent to a cluster."""

from dataclasses import replace

import polars as pl
import pytest

from slatecast.data.readers.formats import open_sources
from slatecast.data.readers.source import scanned
from slatecast.errors import InputError

ROWS = pl.LazyFrame({"id": ["a", "b"], "tags": [[1], [2, 3]], "note": ["x", None]})


def test_a_faulty_row_is_read_in_one_pass():
    whole, passes = scanned("log", ROWS), []

    def stream(places):
        passes.append(places)
        return whole.select(places).collect().iter_slices(1)

    with pytest.raises(InputError, match=r"The row: id=b, tags=\[2, 3\], note=\(blank\)\n"):
        replace(whole, stream=stream, count=lambda: 2).reject(1, [], ": wrong", "Mend it.")
    assert len(passes) == 1


def test_an_unreadable_column_leaves_the_rest_of_the_row_to_show():
    source = scanned("log", ROWS.with_columns(tags=pl.col("id").cast(pl.Int64)))
    with pytest.raises(InputError, match=r"The row: id=a, tags=\?, note=x\n"):
        source.reject(0, [], ": wrong", "Mend it.")


def test_a_pandas_frame_can_be_sent_to_a_cluster():
    pandas, shipping = pytest.importorskip("pandas"), pytest.importorskip("pyspark.cloudpickle")
    (source,) = open_sources(pandas.DataFrame({"a": [1, 2]}), "log")
    sent = shipping.loads(shipping.dumps(source))
    assert sent.select([0]).collect()["a"].to_list() == [1, 2]
