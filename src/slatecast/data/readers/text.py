"""Text files as blocks of whole lines."""

import codecs
from collections.abc import Iterator

import numpy as np

from slatecast.arrays import Ints
from slatecast.data.readers.files import File, opened
from slatecast.errors import InputError

LONGEST_LINE = 16 << 20
BLOCK_BYTES = 8 << 20


def blocks(
    name: str, file: File, end: bytes = b"\n", header: bytes = b"", start: int = 0
) -> Iterator[bytes]:
    """The lines from `start` bytes after any byte-order mark.

    A `header` is put before each block, and says that a line does not end between quotes.
    """
    with opened(file) as stream:
        rest = stream.read(start + len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)[start:]
        while more := stream.read(BLOCK_BYTES):
            if len(rest) + (more.find(end) + 1 or len(more)) > LONGEST_LINE + 1:
                if header and end in rest:
                    raise ValueError("a quote is never closed")
                raise too_long(name)
            if header and (b'"' in more or b'"' in rest):
                ends, is_quoted = line_ends(rest + more, end)
                cut = int(ends[~is_quoted].max(initial=-1)) + 1 - len(rest)
            else:
                cut = more.rfind(end) + 1
            if cut > 0:
                yield b"".join([header, rest, memoryview(more)[:cut]])
            rest = more[cut:] if cut > 0 else rest + more
        if rest:
            yield header + rest


def line_ends(text: bytes, end: bytes) -> tuple[Ints, np.typing.NDArray[np.bool_]]:
    """Where they are, and which of them come after an odd number of quotes."""
    codes = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(codes == ord(end))
    return ends, np.searchsorted(np.flatnonzero(codes == ord('"')), ends) % 2 == 1


def too_long(name: str) -> InputError:
    return InputError(
        f"{name} has a line of more than {LONGEST_LINE >> 20} MiB, the most allowed.\n"
        "Write one row or event a line, or use Parquet."
    )
