"""Finding or starting Spark, and putting its failures into words."""

import atexit
import logging
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from pickle import PicklingError
from typing import TYPE_CHECKING, Any

from slatecast.errors import InputError, printable

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_NO_JAVA = (
    "Spark needs Java 17 or later, and could not start it.\n"
    "Install one, as with `apt install openjdk-17-jre-headless`, or point JAVA_HOME at it."
)
_CAUSE = re.compile(r"^(?:Caused by: |: )?[\w.]+(?:Error|Exception): .+", re.MULTILINE)


def session() -> "SparkSession":
    """The active session, the one that spark-submit or SPARK_REMOTE set up, or a local one."""
    if missing := [name for name in ("pyspark", "pandas") if not find_spec(name)]:
        raise InputError(
            f"The Spark engine needs {missing[0]}, which is not installed.\n"
            "Install Slatecast with its spark extra: in a clone, pip install '.[spark]'."
        )
    check_version()
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    with suppress(PySparkRuntimeError):
        return SparkSession.active()
    builder = SparkSession.builder.appName("slatecast")
    if os.environ.keys() & {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"}:
        with explained():
            return builder.getOrCreate()
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(home, "bin") if home else None):
        raise InputError(_NO_JAVA)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    atexit.register(shutil.rmtree, private := tempfile.mkdtemp(prefix="slatecast-"), True)
    quiet = Path(__file__).with_name("log4j2.properties").as_uri()
    settings: dict[str, Any] = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.driver.extraJavaOptions": f"-Dlog4j2.configurationFile={quiet}",
        "spark.executorEnv.POLARS_MAX_THREADS": 1,
        "spark.local.dir": private,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    with explained():
        try:
            return builder.master("local[*]").config(map=settings).getOrCreate()
        except PySparkRuntimeError:
            raise InputError(_NO_JAVA) from None


def check_version() -> None:
    """Spark 3 has no `DataFrame.toArrow`."""
    import pyspark

    if int(pyspark.__version__.partition(".")[0]) < 4:
        raise InputError(
            f"Slatecast needs PySpark 4.0 or later, and this is {pyspark.__version__}.\n"
            "Upgrade it, or write the log as Parquet and give its path to the local engine."
        )


def _is_not_an_interrupt(record: logging.LogRecord) -> bool:
    """On Ctrl-C, Py4J logs a traceback for the call that was cut, and one for cancelling it."""
    error = record.exc_info[1] if record.exc_info else None
    said = f"{error!r} {getattr(error, '__context__', None)!r}"
    return "py4j" not in record.pathname or not re.search("KeyboardInterrupt|reentrant call", said)


@contextmanager
def explained(
    what: str = "Spark failed", remedy: str = "Spark's own log has more."
) -> Iterator[None]:
    """Turn a failure in Spark into its root cause, without the stack trace."""
    from py4j.protocol import Py4JError  # type: ignore[import-untyped]
    from pyspark.errors import PySparkException

    logging.getLogger().addFilter(_is_not_an_interrupt)
    try:
        with warnings.catch_warnings():
            # PySpark asks for pandas even where, as here, only Arrow is used.
            warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
            yield
    except (PySparkException, Py4JError) as error:
        text = str(error).strip()
        cause = [text.partition("\n")[0], *_CAUSE.findall(text)][-1]
        if "No module named" in cause:
            remedy = "Install Slatecast, with its spark extra, in the Python of every executor."
        cause = cause.removeprefix("Caused by").removeprefix(": ").rstrip(".")
        # Whole, since a URL that is cut short could keep part of a credential.
        raise InputError(f"{what}: {printable(cause)}.\n{remedy}") from None
    except PicklingError as error:
        raise InputError(
            f"The job cannot be sent to Spark's executors: {printable(str(error))}.\n"
            "A function or model must hold no lock, connection or Spark object. Or put what it "
            "computes in a column of the candidates."
        ) from None
