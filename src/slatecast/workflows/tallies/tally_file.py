"""A tally's file: reading it, and replacing it without the loss of a log."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from slatecast.archive import Archive
from slatecast.errors import InputError, listed
from slatecast.options import File
from slatecast.output import writing
from slatecast.urls import is_url
from slatecast.version import __version__
from slatecast.workflows.pipeline import id_columns
from slatecast.workflows.result import Result
from slatecast.workflows.tallies.format1 import migrated
from slatecast.workflows.tallies.ids import without_ids
from slatecast.workflows.tallies.record import Record

ARCHIVE = Archive(
    "tally",
    Record,
    "Write one with `slatecast evaluate --save-tally FILE`.",
    migrated,
    lambda record: record.parts,
)


def file_name(given: File) -> str:
    if not isinstance(given, str | os.PathLike) or (name := os.fspath(given)) in ("", "-"):
        raise InputError(f"A tally is a file, and {str(given)[:40]!r} names none.")
    if is_url(name):
        raise InputError(f"{name!r}: a tally is a local file.\nCopy it to and from the store.")
    return name


def load(name: str) -> Record:
    record = ARCHIVE.load(name)
    ids = id_columns(record.settings.roles)  # format 1 kept them in its conditions
    parts = [replace(part, where=without_ids(part.where, ids)) for part in record.parts]
    return replace(record, settings=record.settings.with_options(), parts=parts)


@contextmanager
def locked(name: str | None) -> Iterator[None]:
    """Waits for any other job that is changing this tally. A job that dies frees the lock."""
    with ExitStack() as stack:
        if name is not None and Path(name).exists():
            path = Path(name).resolve()
            try:
                stack.enter_context(FileLock(path.with_name(f".{path.name}.lock"), mode=0o666))
            except OSError as error:
                raise InputError(f"{name!r} cannot be locked: {error.strerror}.") from None
        yield


def _check_replaceable(name: str, record: Record) -> None:
    """A single run may be redone: on any log if it read one file, and else on the same files."""
    old = load(name).parts if Path(name).exists() and Path(name).stat().st_size else []
    files = {file for part in record.parts for file in part.read.log}
    if len(old) == 1 and (old[0].files == 1 or files.issuperset(old[0].read.log)):
        return
    digests = {part.fingerprint.digest for part in record.parts}
    for part in old:
        ours = part.fingerprint
        if ours.digest not in digests and not any(p.fingerprint.holds(ours) for p in record.parts):
            logs = len(old) if old[1:] else part.files
            raise InputError(
                f"{name!r} is a tally of {logs:,} logs, and the new one lacks the requests of "
                f"{listed(part.read.log, 3)}.\nAdd a log to it with --add-to. To start again, "
                "delete it or name another file."
            )


def commit(
    record: Record,
    target: str | None,
    sources: list[str],
    read: list[str],
    json: File | None,
    report: File | None,
) -> Result:
    """Call this with the lock held. The tally changes last, so a run that fails can be repeated.

    `sources` are the tallies that it came from, and `read` the files that it must not replace.
    """
    result = record.conclude().resting_on(*sources, *filter(None, [target]))
    with ExitStack() as stack:
        if target is not None:
            draft = stack.enter_context(writing(target, read, ARCHIVE.file_kind))
            _check_replaceable(target, record)
            ARCHIVE.write(replace(record, version=__version__), draft)
        result.publish(json, report)
    return result
