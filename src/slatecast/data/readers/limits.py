"""The limits on formats that can only be read whole."""

from collections import Counter

from slatecast.data.readers.files import File, opened
from slatecast.errors import InputError

ARRAYS, BOOKS, PACKED = "JSON arrays", "workbooks", "compressed Parquet or Arrow files"
#: The most bytes of each, decompressed, in one table.
LIMITS = {ARRAYS: 128 << 20, BOOKS: 512 << 20, PACKED: 512 << 20}
#: Rows that are slow to decode are kept while a table's take no more.
_SPARE = 64 << 20
_REMEDIES = {
    ARRAYS: "Write an object a line, or use Parquet.",
    BOOKS: "Save it as CSV or Parquet.",
    PACKED: "Decompress it first.",
}


class MemoryBudget:
    """How much the files of one table hold in memory."""

    def __init__(self) -> None:
        self._bytes = Counter[str]()

    def add(self, name: str, kind: str, size: int) -> None:
        self._bytes[kind] += size
        if self._bytes[kind] > LIMITS[kind]:
            raise InputError(
                f"{name}: {kind} are read whole, and a table may have {LIMITS[kind] >> 20} MiB "
                f"of them when decompressed.\n{_REMEDIES[kind]}"
            )

    def has_room(self, size: int) -> bool:
        """Whether to keep this much more of what could be read again."""
        self._bytes["spare"] += size
        return self._bytes["spare"] <= _SPARE

    def read(self, name: str, kind: str, file: File) -> bytes:
        parts = []
        with opened(file) as stream:
            while part := stream.read(1 << 20):
                self.add(name, kind, len(part))
                parts.append(part)
        return b"".join(parts)
