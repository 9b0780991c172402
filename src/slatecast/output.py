"""Output files that appear whole or not at all."""

import errno
import glob
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from slatecast.errors import InputError

_FULL = {errno.ENOSPC, errno.EFBIG, errno.EDQUOT}
#: Its input ends when the process that started it does, however that comes about.
_SWEEPER = """
import signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.stdin.read()
import shutil
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


def local(path: str | os.PathLike[str]) -> Path:
    """A path to write to. As a `Path`, a URL would name a folder `s3:`."""
    if re.match(r"[A-Za-z][A-Za-z\d+.-]+:/", name := os.fspath(path)):
        url = re.sub(":/+", "://", name, count=1)
        raise InputError(f"{url!r} is a URL, and outputs go to disk.\nWrite a file, then copy it.")
    return Path(path)


@contextmanager
def writing(path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> Iterator[Path]:
    """A draft to write, which then takes the place of `path`.

    `inputs` are files, which are never replaced, or folders and globs, which are never added to.
    """
    with writing_all([path], inputs) as (draft,):
        yield draft


@contextmanager
def writing_all(
    paths: Sequence[str | os.PathLike[str]], inputs: Iterable[str] = ()
) -> Iterator[list[Path]]:
    """As `writing`. No file appears until all are on disk."""
    read = list(inputs)
    with ExitStack() as stack:
        drafts: dict[Path, Path] = {}
        for path in paths:
            with _blaming(path):
                _check(target := local(path).resolve(), repr(os.fspath(path)), read)
                drafts[target] = stack.enter_context(private_folder(target.parent)) / target.name
        with _blaming(paths[0] if len(paths) == 1 else Path(paths[0]).parent):
            yield [*drafts.values()]
            for draft in drafts.values():
                with draft.open("rb+") as file:
                    os.fsync(file)  # some file systems report a full disk only now
            for target, draft in drafts.items():
                draft.replace(target)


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


def paths_among(*given: object) -> list[str]:
    """The files, folders and globs among tables as users give them."""
    each = (one for data in given for one in (data if isinstance(data, list | tuple) else [data]))
    return [os.fspath(one) for one in each if isinstance(one, str | os.PathLike)]


@contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Polars gives the system's error only as text, which a caller may have passed on.
        quoted = re.search(r"\(os error (\d+)\)", str(error))
        code = getattr(error, "errno", None) or (int(quoted[1]) if quoted else 0)
        if code not in _FULL and not isinstance(error, OSError):
            raise
        cause = os.strerror(code) if code in errno.errorcode else error
        remedy = "\nFree some room there, or write to another disk." * (code in _FULL)
        raise InputError(f"{os.fspath(path)!r} cannot be written: {cause}.{remedy}") from None


def _check(target: Path, name: str, inputs: Sequence[str]) -> None:
    if target.exists():
        if not target.is_file():
            raise InputError(f"{name} is a folder or a device.\nName a file to write.")
        if any(os.path.isfile(read) and target.samefile(read) for read in inputs):  # noqa: PTH113
            raise InputError(f"{name} is one of the inputs.\nWrite to another file.")
    for read in inputs:
        if _would_take(Path(read).expanduser(), target):
            raise InputError(
                f"{name} would be read as part of the input {read!r} next time.\n"
                "Write it somewhere else."
            )


def _would_take(pattern: Path, file: Path) -> bool:
    """Whether a folder or glob would stand for this file too, once it exists."""

    def matches(path: Path) -> list[Path]:
        is_glob = not os.path.exists(path)  # noqa: PTH110 (Path.exists raises on an overlong name)
        found = glob.glob(str(path), recursive=True) if is_glob else [str(path)]  # noqa: PTH207
        return [Path(each).resolve() for each in found]

    if os.path.isfile(pattern):  # noqa: PTH113
        return False
    below = [file.relative_to(top).parts for top in matches(pattern) if top in file.parents]
    if glob.escape(str(pattern)) != str(pattern) and file.parent in matches(pattern.parent):
        below += [(file.name,)] * fnmatch(file.name, pattern.name)
    # Readers pass over hidden names, but not over a partition such as _day=1.
    return any(not any(re.match(r"\.|_[^=]*$", part) for part in parts) for parts in below)
