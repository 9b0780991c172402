"""What the text formats share: opening, and the limits on a line."""

import gzip
from pathlib import Path
from typing import IO, Any

from slatecast.errors import InputError

LONGEST_LINE = 16 << 20


def opened(path: Path, mode: str = "rb") -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    options = {"encoding": "utf-8-sig", "newline": ""} if mode == "rt" else {}
    file: IO[Any] = opener(path, mode, **options)
    return file


def too_long(name: str) -> InputError:
    return InputError(
        f"{name} has a line of more than {LONGEST_LINE >> 20} MiB, the most allowed.\n"
        "Write one row or event a line, or use Parquet."
    )


def check_lines(name: str, path: Path, end: bytes = b"\n") -> None:
    """Any line past twice the limit covers one of these blocks, and is refused unread."""
    with opened(path) as file:
        start = 0
        while head := file.read(65_536):
            rest = b"" if end in head else file.read(LONGEST_LINE - len(head) + 1)
            if len(head) + len(rest) > LONGEST_LINE and end not in rest:
                raise too_long(name)
            file.seek(start := start + LONGEST_LINE + 1)
