"""Reading a data set's lines, and saying where one is damaged."""

import gzip
import hashlib
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from slatecast.errors import InputError, printable


def kind(path: Path) -> str:
    """The file's ending, whether or not it is gzipped."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line's number and its text, stripped."""
    try:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            yield from enumerate(map(str.strip, file), start=1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{str(path)!r} cannot be read: {error}.\nFetch it again.") from None


def damaged(path: Path, number: int, line: str, wanted: str) -> InputError:
    return InputError(f"{str(path)!r}, line {number}: {printable(line[:80])}\nExpected {wanted}.")


def digest(paths: Sequence[Path], *texts: str) -> str:
    """A name for these files' contents, wherever they lie."""
    total = hashlib.sha256(repr(texts).encode())
    for path in paths:
        try:
            with path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"{str(path)!r} cannot be read: {error.strerror}.") from None
    return total.hexdigest()[:20]
