"""Temporary files and folders, which never outlive the process."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from slatecast.errors import InputError

#: Its input ends when the process that started it does, however that comes about.
_SWEEPER = """
import signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.stdin.read()
import shutil
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


@contextmanager
def room() -> Iterator[None]:
    """Turn the failure of a temporary file into an error about the disk."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"This job needs room for temporary files in {tempfile.tempdir or 'TMPDIR'}: "
            f"{error.strerror or error}.\nFree some, or set TMPDIR to a folder on a larger disk."
        ) from None


def discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing fails to write what is buffered
        file.close()


@contextmanager
def private_folder(parent: Path | None = None) -> Iterator[Path]:
    """A hidden folder that is removed afterwards, even if this process is killed.

    A second process sees to that. A signal handler would have to wait for Polars to return.
    """
    with ExitStack() as sweeper, tempfile.TemporaryDirectory(None, ".slatecast-", parent) as folder:
        if sys.executable and not getattr(sys, "frozen", False):
            with suppress(OSError):
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _SWEEPER, folder],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
                sweeper.callback(sweeper.enter_context(process).kill)
        yield Path(folder)
