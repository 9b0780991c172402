"""Output files that appear whole or not at all."""

import errno
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from slatecast.errors import InputError
from slatecast.paths import would_take
from slatecast.scratch import private_folder
from slatecast.urls import as_url

_FULL = {errno.ENOSPC, errno.EFBIG, errno.EDQUOT}


def local(path: str | os.PathLike[str]) -> Path:
    """A path to write to. As a `Path`, a URL would name a folder `s3:`."""
    if url := as_url(os.fspath(path)):
        raise InputError(f"{url!r} is a URL, and outputs go to disk.\nWrite a file, then copy it.")
    return Path(path)


def make_folder(path: str | os.PathLike[str]) -> Path:
    try:
        (folder := local(path)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{os.fspath(path)!r} cannot be made: {error.strerror}.") from None
    return folder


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
        drafts = dict(_drafted(path, read, stack) for path in paths)
        with _blaming(paths[0] if len(paths) == 1 else Path(paths[0]).parent):
            yield [*drafts.values()]
            for draft in drafts.values():
                with draft.open("rb+") as file:
                    os.fsync(file)  # some file systems report a full disk only now
            for target, draft in drafts.items():
                draft.replace(target)


def check_writable(path: str | os.PathLike[str], inputs: Iterable[str]) -> None:
    """Refuse now what `writing` would refuse after a long job."""
    with ExitStack() as stack:
        _drafted(path, list(inputs), stack)


def _drafted(
    path: str | os.PathLike[str], inputs: Sequence[str], stack: ExitStack
) -> tuple[Path, Path]:
    """The file to replace, and a draft on the same disk that lasts as long as `stack`."""
    with _blaming(path):
        target = local(path).resolve()
        _check(target, repr(os.fspath(path)), inputs)
        return target, stack.enter_context(private_folder(target.parent)) / target.name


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
        if would_take(Path(read).expanduser(), target):
            raise joins_input(name, read)


def joins_input(quoted: str, read: str) -> InputError:
    return InputError(
        f"{quoted} would be read as part of the input {read!r} next time.\nWrite it somewhere else."
    )
