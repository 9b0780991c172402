"""The files that a path or URL stands for: their formats, partition columns and bytes."""

import bz2
import glob
import gzip
import lzma
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path, PurePath
from typing import IO, Any, TypeAlias
from urllib.parse import unquote

from slatecast.data.names import KNOWN, fold
from slatecast.data.readers.stores import Remote
from slatecast.errors import InputError
from slatecast.paths import is_hidden, matching
from slatecast.urls import as_url, is_url

File: TypeAlias = Path | Remote
#: The columns that a file has from the names of its folders.
Partition: TypeAlias = Mapping[str, str | None]

#: The formats that can be written as well as read, by ending.
WRITABLE = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
ENDINGS = {
    **WRITABLE,
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    ".dsjson": "dsjson",
}
COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")


def _unzstd(stream: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(stream, "zstd")


#: By a file's first bytes, since a.parquet.gz is often Parquet with gzip inside it.
_CODECS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18": _unzstd,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


@dataclass(frozen=True)
class Listing:
    #: What was typed, or the folder before its first wildcard.
    top: File
    is_glob: bool
    files: Sequence[File]
    #: In a store, all that lies below `top`, wanted or not.
    seen: Sequence[Remote] = ()


def find(pattern: str) -> Listing:
    """The files of a path, a folder or a glob. A URL may be given with or without escapes."""
    if local := re.fullmatch(r"file://(?:localhost)?(.*)", pattern, re.IGNORECASE):
        found = _on_disk(local[1])
        found = found if found.files else _on_disk(unquote(local[1]))
    else:
        found = _in_store(Remote.parse(pattern)) if is_url(pattern) else _on_disk(pattern)
    if not found.files:
        was_path = as_url(pattern) is not None and not is_url(pattern)
        hint = " Give a URL as text, not as a Path." * was_path
        raise InputError(f"No file found at {pattern!r}.\nGive a file, a folder or a glob.{hint}")
    return found


def _on_disk(pattern: str) -> Listing:
    path = Path(pattern).expanduser()
    matches = matching(path)
    top = path if matches == [str(path)] else Path(*_plain(path.parts))
    files = (
        file
        for match in map(Path, matches)
        for file in (sorted(match.rglob("*")) if match.is_dir() else [match])
        if file.is_file() and not _is_hidden(file.parts[len(top.parts) :], path.parts)
    )
    return Listing(top, top != path, list(dict.fromkeys(files)))


def _in_store(pattern: Remote) -> Listing:
    if pattern.is_web:
        return Listing(pattern, False, [pattern])
    parts = pattern.url.rstrip("/").split("/")
    plain = _plain(parts)
    top, wanted = replace(pattern, url="/".join(plain)), parts[len(plain) :]
    may_be_one = not wanted and not pattern.url.endswith("/")
    seen: list[Remote] = []
    # One may be allowed to read an object, and not to list.
    with suppress(*[InputError] * bool(may_be_one and named_format(pattern))):
        seen = [*top.below()]
        if not seen and "%" in top.url:
            seen = [*(unescaped := replace(top, url=unquote(top.url))).below()]
            top = unescaped if seen else top
    if may_be_one and not seen:
        return Listing(pattern, False, [pattern])
    below = {file: file.url[len(top.url) + 1 :].split("/") for file in seen}
    exact = [file for file in seen if below[file][: len(wanted)] == wanted]
    matches = exact or [file for file in seen if _matches(below[file], wanted)]
    files = [file for file in matches if not _is_hidden(below[file], parts)]
    return Listing(top, bool(wanted), sorted(files, key=str), seen)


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


def canonical(file: File) -> File:
    return file.resolve() if isinstance(file, Path) else file


def named_format(file: File) -> str | None:
    path = path_of(file)
    return ENDINGS.get((Path(path.stem) if _ends_compressed(file) else path).suffix.lower())


def partitions(paths: Sequence[PurePath], named: Collection[str]) -> list[Partition]:
    """Each file's columns, from folders named as Hive names them.

    A folder that all files share, such as /home/user=alice, takes no role unless it is `named`.
    """
    found = [
        {
            unquote(key): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)
            for key, equals, text in (folder.partition("=") for folder in path.parent.parts)
            if key and equals
        }
        for path in paths
    ]
    roles = KNOWN.difference(map(fold, named))
    for key in {key for each in found for key in each if fold(key) in roles}:
        if len({each[key] for each in found if key in each}) == 1:
            found = [{k: value for k, value in each.items() if k != key} for each in found]
    return [*found]


@contextmanager
def opened(file: File) -> Iterator[IO[bytes]]:
    """Its bytes, decompressed."""
    with file.open() if isinstance(file, Remote) else file.open("rb") as stream:
        codec = _codec(stream.peek(8))
        yield codec(stream) if codec else stream


def is_compressed(file: File) -> bool:
    if isinstance(file, Remote) and not _ends_compressed(file):  # which spares a request
        return False
    with file.open() if isinstance(file, Remote) else file.open("rb") as stream:
        return _codec(stream.read(8)) is not None


def _ends_compressed(file: File) -> bool:
    return path_of(file).suffix.lower() in COMPRESSED


def _codec(start: bytes) -> Callable[[IO[bytes]], Any] | None:
    return next((codec for magic, codec in _CODECS.items() if re.match(magic, start)), None)
