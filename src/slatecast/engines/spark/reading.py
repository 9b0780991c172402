"""Which inputs Spark reads itself: its own frames, and Parquet at a URL."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from slatecast.data.names import fold
from slatecast.data.readers.files import named_format, partitions
from slatecast.data.readers.lake import given_twice
from slatecast.data.readers.source import Source
from slatecast.engines.spark.session import check_version, explained
from slatecast.errors import printable
from slatecast.options import Data
from slatecast.urls import is_url, redacted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_REMEDY = (
    "Spark reads it as Parquet, with its own connectors and credentials: for S3, that is usually "
    "s3a://. Name any other format with --format."
)
_TABLE_FILES = "{_delta_log/*.json,.hoodie/*.properties,metadata/*.metadata.json}"


def is_frame(data: Data) -> bool:
    sql = sys.modules.get("pyspark.sql")
    return sql is not None and isinstance(data, sql.DataFrame)


def spark_sources(
    data: Data, label: str, file_format: str | None, session: "SparkSession | None"
) -> list[Source] | None:
    """None for an input that Slatecast's own readers take."""
    paths = data if isinstance(data, list | tuple) else [data]
    if session and paths and all(is_url(path) and _is_parquet(path, file_format) for path in paths):
        label = printable(", ".join(map(redacted, paths)))
        with explained(f"{label} cannot be read", _REMEDY):
            data = _parquet(session, paths)
    if not is_frame(data):
        return None
    check_version()
    from slatecast.engines.spark.frames import Frame

    return [Frame(label, data).source()]


def _parquet(session: "SparkSession", urls: Sequence[str]) -> "DataFrame | None":
    """The files and partition columns that the local engine would find. None for a lake table.

    Spark's own discovery skips subfolders, reads a file as often as it is named, and takes the
    columns from one file.
    """
    from pyspark.sql import functions as sql

    lister = session.read.format("binaryFile").option("recursiveFileLookup", True)
    files = Counter(file for url in urls for file in lister.load(url).inputFiles())
    if twice := [file for file, times in files.items() if times > 1]:
        raise given_twice(min(twice))
    folders = sorted({file.rpartition("/")[0] for file in files})
    if _is_in_table(session, folders):
        return None
    data = session.read.options(recursiveFileLookup=True, mergeSchema=True).parquet(*urls)
    found = partitions([PurePosixPath(unquote(folder), "rows") for folder in folders], ())
    keys = {key for each in found for key in each if fold(key) not in map(fold, data.columns)}
    if not keys:  # Spark Connect refuses to add no columns
        return data
    path, columns = data.metadataColumn("_metadata")["file_path"], {}
    for key in sorted(keys):
        pattern = f".*/{re.escape(quote(key))}=([^/]*)/"
        texts = (re.match(pattern, f"{folder}/") for folder in folders)
        # Hive escapes a value in its folder's name, and the URL escapes that.
        escaped = {
            t[1]: each[key] for t, each in zip(texts, found, strict=True) if t and t[1] != each[key]
        }
        columns[key] = raw = sql.regexp_extract(path, pattern, 1)
        if escaped:
            pairs = (sql.lit(each).cast("string") for pair in escaped.items() for each in pair)
            value = sql.try_element_at(sql.create_map(*pairs), raw)
            columns[key] = sql.when(raw.isin(*escaped), value).otherwise(raw)
    return data.withColumns(columns)


def _is_in_table(session: "SparkSession", folders: Sequence[str]) -> bool:
    """Spark looks, since it may reach a store that Slatecast cannot."""
    from py4j.protocol import Py4JError  # type: ignore[import-untyped]
    from pyspark.errors import PySparkException

    above = {top for each in folders for top in accumulate(each.split("/"), "{}/{}".format)}
    # A table is a folder, and not a partition of one.
    for folder in sorted(f for f in above if f.count("/") > 1 and not re.search("(/|=[^/]*)$", f)):
        escaped = re.sub(r"[][{}*?\\]", r"\\\g<0>", unquote(folder))
        with suppress(PySparkException, Py4JError):  # none there, or no right to look
            if session.read.format("binaryFile").load(f"{escaped}/{_TABLE_FILES}").inputFiles():
                return True
    return False


def _is_parquet(url: str, file_format: str | None) -> bool:
    """So is a folder, unless `--format` says otherwise."""
    named = named_format(Path(re.split(r"\?[\w.-]+=", url)[0]))
    # Spark cannot read Parquet from a web address.
    is_web = url.lower().startswith(("http://", "https://"))
    return not is_web and (file_format or named or "parquet").strip().lower() == "parquet"
