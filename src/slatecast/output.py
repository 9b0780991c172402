"""Output files: they appear whole or not at all, and replace only files of their own kind."""

import errno
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from slatecast.errors import InputError
from slatecast.options import File
from slatecast.paths import would_take
from slatecast.scratch import private_folder
from slatecast.urls import as_url

_FULL = {errno.ENOSPC, errno.EFBIG, errno.EDQUOT}
_HEAD_BYTES = 4_096


@dataclass(frozen=True)
class FileKind:
    """What an output holds."""

    #: For messages, as in "a report".
    name: str
    #: Whether an existing file is one. It may raise anything if it is not.
    recognises: Callable[[Path], object]

    @classmethod
    def beginning(cls, name: str, pattern: bytes) -> "FileKind":
        """One whose first lines match a regular expression."""

        def recognises(path: Path) -> object:
            with path.open("rb") as file:
                return re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL)

        return cls(name, recognises)


#: For a file whose name no user chose, such as an entry in a cache.
UNNAMED = FileKind("a working file", lambda _: True)
Output = tuple[File, FileKind]


def local(path: File) -> Path:
    """A path to write to. As a `Path`, a URL would name a folder `s3:`."""
    if url := as_url(os.fspath(path)):
        raise InputError(f"{url!r} is a URL, and outputs go to disk.\nWrite a file, then copy it.")
    return Path(path)


def make_folder(path: File) -> Path:
    try:
        (folder := local(path)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{os.fspath(path)!r} cannot be made: {error.strerror}.") from None
    return folder


@contextmanager
def writing(path: File, inputs: Iterable[str] = (), kind: FileKind = UNNAMED) -> Iterator[Path]:
    """A draft to write, which then takes the place of `path`, and its permissions.

    `inputs` are files, which are never replaced, or folders and globs, which are never added to.
    """
    with writing_all([(path, kind)], inputs) as (draft,):
        yield draft


@contextmanager
def writing_all(outputs: Sequence[Output], inputs: Iterable[str] = ()) -> Iterator[list[Path]]:
    """As `writing`. No file appears until all are on disk."""
    if not outputs:
        yield []
        return
    read, paths = list(inputs), [path for path, _ in outputs]
    targets = _targets(outputs, read)
    with ExitStack() as stack:
        drafts = []
        for path, target in zip(paths, targets, strict=True):
            with _blaming(path):
                drafts.append(stack.enter_context(private_folder(target.parent)) / target.name)
        with _blaming(paths[0] if len(paths) == 1 else Path(paths[0]).parent):
            yield drafts
            for draft in drafts:
                with draft.open("rb+") as file:
                    os.fsync(file)  # some file systems report a full disk only now
            _targets(outputs, read)  # a file may have appeared during a long job
            for draft, target in zip(drafts, targets, strict=True):
                if target.exists():
                    _copy_permissions(target, draft)
                draft.replace(target)


def check_outputs(outputs: Sequence[Output], inputs: Iterable[str] = ()) -> None:
    """Refuse now what `writing_all` would refuse after a long job."""
    for (path, _), target in zip(outputs, _targets(outputs, list(inputs)), strict=True):
        with _blaming(path), tempfile.TemporaryFile(dir=target.parent):
            pass


def pipe(text: str) -> None:
    """Write an output to standard output, which may fail as a file may."""
    with _blaming("-"):
        try:
            print(text, flush=True)
        except OSError:
            silence(sys.stdout)
            raise


def silence(stream: IO[str]) -> None:
    """Once a stream has failed, what it has buffered would fail again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _targets(outputs: Sequence[Output], inputs: Sequence[str]) -> list[Path]:
    """The files that the outputs would become, if they may."""
    kinds: dict[Path, FileKind] = {}
    for path, kind in outputs:
        with _blaming(path):
            target, name = local(path).resolve(), repr(os.fspath(path))
            if target in kinds:
                raise InputError(
                    f"{name} is named for {kinds[target].name} and for {kind.name}.\n"
                    "Give each a file of its own."
                )
            _check(target, name, kind, inputs)
        kinds[target] = kind
    return [*kinds]


def _copy_permissions(old: Path, new: Path) -> None:
    before = old.stat()
    if hasattr(os, "chown"):
        for owner, group in (-1, before.st_gid), (before.st_uid, -1):
            with suppress(OSError):  # only root may give a file away
                os.chown(new, owner, group)
    shutil.copystat(old, new)  # unlike the mode alone, with any access control list
    os.utime(new)


@contextmanager
def _blaming(path: File) -> Iterator[None]:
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


def _check(target: Path, name: str, kind: FileKind, inputs: Sequence[str]) -> None:
    if target.exists():
        if not target.is_file():
            raise InputError(f"{name} is a folder or a device.\nName a file to write.")
        if any(os.path.isfile(read) and target.samefile(read) for read in inputs):  # noqa: PTH113
            raise InputError(f"{name} is one of the inputs.\nWrite to another file.")
        if target.stat().st_size and not _is_a(kind, target):
            raise InputError(
                f"{name} exists and is not {kind.name}, so it is left as it is.\n"
                "Name another file, or delete this one first."
            )
    for read in inputs:
        if would_take(Path(read).expanduser(), target):
            raise joins_input(name, read)


def _is_a(kind: FileKind, path: Path) -> bool:
    with suppress(Exception):  # parsers raise many kinds of error on a file of another format
        return bool(kind.recognises(path))
    return False


def joins_input(quoted: str, read: str) -> InputError:
    return InputError(
        f"{quoted} would be read as part of the input {read!r} next time.\nWrite it somewhere else."
    )
