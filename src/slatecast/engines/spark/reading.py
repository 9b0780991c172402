"""Which inputs Spark reads itself: its own frames, and Parquet at a URL."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from slatecast.data.names import fold
from slatecast.data.readers.formats import Data, given_twice, named_format, partition_value
from slatecast.data.readers.source import Source
from slatecast.engines.spark.session import explained
from slatecast.errors import printable
from slatecast.urls import is_url, redacted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_REMEDY = (
    "Spark reads it as Parquet, with its own connectors and credentials: for S3, that is usually "
    "s3a://. Name any other format with --format."
)


def is_frame(data: Data) -> bool:
    sql = sys.modules.get("pyspark.sql")
    return sql is not None and isinstance(data, sql.DataFrame)


def spark_sources(
    data: Data, label: str, file_format: str | None, session: "SparkSession | None"
) -> list[Source] | None:
    """None for an input that Slatecast's own readers take."""
    paths = data if isinstance(data, list | tuple) else [data]
    if session and paths and all(map(is_url, paths)):
        if any(not _is_parquet(path, file_format) for path in paths):
            return None
        label = printable(", ".join(map(redacted, paths)))
        with explained(f"{label} cannot be read", _REMEDY):
            data = _parquet(session, paths)
    if not is_frame(data):
        return None
    from slatecast.engines.spark.frames import Frame

    return [Frame(label, data).source()]


def _parquet(session: "SparkSession", urls: Sequence[str]) -> "DataFrame":
    """The files and partition columns that the local engine would find.

    Spark's own discovery skips subfolders, reads a file as often as it is named, and takes the
    columns from one file.
    """
    from pyspark.sql import functions as sql

    reader = session.read.options(recursiveFileLookup=True, mergeSchema=True)
    data = reader.parquet(*urls)
    each = [reader.parquet(url) for url in urls] if len(urls) > 1 else [data]
    files = Counter(file for one in each for file in one.inputFiles())
    if twice := [file for file, times in files.items() if times > 1]:
        raise given_twice(min(twice))
    folders = {name for file in files for name in urlsplit(file).path.split("/")[:-1]}
    found: dict[str, dict[str, str | None]] = {}
    for key, equals, text in sorted(name.partition("=") for name in folders):
        if key and equals and fold(unquote(key)) not in map(fold, data.columns):
            # Hive escapes a value in its folder's name, and the URL escapes that.
            value = partition_value(unquote(text))
            found.setdefault(key, {}).update({text: value} if value != text else {})
    columns = {}
    for key, escaped in found.items():
        path = data.metadataColumn("_metadata")["file_path"]
        raw = column = sql.regexp_extract(path, f"/{re.escape(key)}=([^/]*)/", 1)
        if escaped:
            pairs = sql.create_map(
                *(sql.lit(each).cast("string") for pair in escaped.items() for each in pair)
            )
            column = sql.when(raw.isin(*escaped), sql.try_element_at(pairs, raw)).otherwise(raw)
        columns[unquote(key)] = column
    return data.withColumns(columns)


def _is_parquet(url: str, file_format: str | None) -> bool:
    """So is a folder, unless `--format` says otherwise."""
    named = named_format(Path(re.split(r"\?[\w.-]+=", url)[0]))
    # Spark cannot read Parquet from a web address.
    is_web = url.lower().startswith(("http://", "https://"))
    return not is_web and (file_format or named or "parquet").strip().lower() == "parquet"
