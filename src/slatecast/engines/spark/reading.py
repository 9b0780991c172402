"""Which inputs Spark reads itself: its own frames, and Parquet at a URL."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from slatecast.data.source import Source
from slatecast.data.sources import Data, named_format
from slatecast.engines.spark.session import explained
from slatecast.errors import printable
from slatecast.urls import is_url, redacted

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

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
            data = session.read.parquet(*paths)
    if not is_frame(data):
        return None
    from slatecast.engines.spark.frames import Frame

    return [Frame(label, data).source()]


def _is_parquet(url: str, file_format: str | None) -> bool:
    """So is a folder, unless `--format` says otherwise."""
    named = named_format(Path(re.split(r"\?[\w.-]+=", url)[0]))
    return (file_format or named or "parquet").strip().lower() == "parquet"
