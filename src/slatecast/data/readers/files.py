"""Finding the files that a path or URL stands for, and opening them."""

import glob
import gzip
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path, PurePath
from typing import IO, Any, TypeAlias

from slatecast.data.readers.stores import Remote
from slatecast.errors import InputError
from slatecast.paths import is_hidden, matching

File: TypeAlias = Path | Remote


def on_disk(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    matches = matching(path)
    typed = len(path.parts if matches == [str(path)] else _plain(path.parts))
    files: dict[Path, None] = {}
    for match in map(Path, matches):
        for file in sorted(match.rglob("*")) if match.is_dir() else [match]:
            if file.is_file() and not _is_hidden(file.parts[typed:], path.parts):
                files[file] = None
    return list(files)


def in_store(pattern: Remote, is_named_as_file: bool) -> list[Remote]:
    """As `on_disk`. Polars' own globs have no `?`, and do not look inside what they match."""
    if pattern.is_web:
        return [pattern]
    parts = pattern.url.rstrip("/").split("/")
    plain = _plain(parts)
    folder = replace(pattern, url="/".join(plain))
    may_be_one = plain == parts and not pattern.url.endswith("/")
    found: list[Remote] = []
    # One may be allowed to read an object, and not to list.
    with suppress(*[InputError] * (may_be_one and is_named_as_file)):
        found = folder.below()
    if may_be_one and not found:
        return [pattern]
    below = {file: file.url.split("/")[len(plain) :] for file in found}
    wanted = parts[len(plain) :]
    exact = [file for file in found if below[file][: len(wanted)] == wanted]
    matches = exact or [file for file in found if _matches(below[file], wanted)]
    return [file for file in matches if not _is_hidden(below[file], parts)]


def _plain(parts: Iterable[str]) -> list[str]:
    return [*takewhile(lambda part: part == glob.escape(part), parts)]


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether the pattern matches this file, or a folder above it."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _is_hidden(found: Iterable[str], typed: Sequence[str]) -> bool:
    """A name that the user typed is never passed over."""
    return any(is_hidden(part) for part in found if part not in typed)


def path_of(file: File) -> PurePath:
    return file.path if isinstance(file, Remote) else file


def is_zipped(file: File) -> bool:
    return path_of(file).suffix.lower() == ".gz"


def opened(file: File) -> IO[bytes]:
    """Its bytes, unzipped. Of a remote file, only text can be had."""
    opener: Any = gzip.open if is_zipped(file) else open
    return file.open() if isinstance(file, Remote) else opener(file, "rb")


def as_text(file: File) -> IO[str]:
    return io.TextIOWrapper(opened(file), encoding="utf-8-sig", newline="")
