"""Text files as blocks of whole lines.

Polars parses each block. Its own scans map the whole file, so their memory grows with it, and
PyArrow's streaming CSV reader takes 1.4 to 1.7 times the CPU and refuses a row that leaves out
its last blank cells.
"""

import codecs
from collections.abc import Iterator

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
            cut = more.rfind(end) + 1
            if header and (b'"' in more or b'"' in rest):
                quotes = rest.count(b'"') + more.count(b'"', 0, cut)
                while cut and quotes % 2:
                    cut, later = more.rfind(end, 0, max(more.rfind(b'"', 0, cut), 0)) + 1, cut
                    quotes -= more.count(b'"', cut, later)
            if cut:
                yield b"".join([header, rest, memoryview(more)[:cut]])
            rest = more[cut:] if cut else rest + more
        if rest:
            yield header + rest


def too_long(name: str) -> InputError:
    return InputError(
        f"{name} has a line of more than {LONGEST_LINE >> 20} MiB, the most allowed.\n"
        "Write one row or event a line, or use Parquet."
    )
