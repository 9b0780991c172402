"""CSV and TSV."""

import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from slatecast.data.names import TOP_ROWS, fold, header_row
from slatecast.data.readers.blocks import LONGEST_LINE, blocks, too_long
from slatecast.data.readers.files import File, Partition, is_compressed, opened
from slatecast.data.readers.source import Source, streamed, unrepeated
from slatecast.errors import InputError

_PEEK = 65_536
_SEPARATORS = ",;\t|"
_QUOTES = 'Put the whole cell in double quotes, and write a quote inside it twice: "5"" tv".'
_QUOTED = '"(?:[^"]++|"")*+"'
#: A fraction that cannot be a group of thousands, as in 0,125 or 12,5.
_FRACTION = r"\s*[-+]?(0?{0}\d+|\d+{0}(\d\d?|\d{{4,}}))([eE][-+]?\d+)?\s*%?\s*"


def read(name: str, file: File, keys: Partition, names: Collection[str], separator: str) -> Source:
    with opened(file) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        lines = io.StringIO(text.read(_PEEK) + text.readline(LONGEST_LINE), newline="").readlines()
    if lines and len(lines[-1]) >= LONGEST_LINE:
        raise too_long(name)
    top = [re.split(f"[{_SEPARATORS}]", line.replace('"', "")) for line in lines[:TOP_ROWS]]
    skipped, _ = header_row(top, names)
    header = next(_records(lines[skipped:]), "")
    if not header.strip():
        raise pl.exceptions.NoDataError
    start = len("".join([*lines[:skipped], header]).encode())
    end = b"\r" if header.endswith("\r") else b"\n"

    def fit(mark: str) -> tuple[int, int]:
        cells = _cells(header, mark)
        return sum(fold(cell) in names for cell in cells), len(cells)

    separator = max(separator + _SEPARATORS, key=fit)
    schema = pl.Schema(dict.fromkeys(unrepeated(_cells(header, separator)), pl.String))
    body = "".join(lines[skipped:])[len(header) :]
    decimal_comma = _has_decimal_commas(body, separator)
    # Polars would keep a heading's doubled quotes, so it sees only the columns' numbers.
    numbered = separator.join(map(str, range(len(schema)))).encode() + end
    scan = partial(
        pl.scan_csv,
        separator=separator,
        eol_char=end.decode(),
        infer_schema=False,
        decimal_comma=decimal_comma and separator != ",",
    )

    def check_end(tail: bytes) -> None:
        _, newline, last = tail[-_PEEK:].rpartition(end)
        is_short = last.strip() and last.count(separator.encode()) < len(schema) - 1
        if newline and is_short and last.count(b'"') % 2 == 0:
            raise InputError(
                f"{name}: its last row stops short of the header's cells, with no line end.\n"
                "If the file is truncated, export it again. If not, end that row with a new line."
            )

    def locate(row: int) -> str:
        return f"line {row + skipped + 2}"

    def typed(block: bytes, numbers: Sequence[int]) -> pl.DataFrame:
        """Plain numbers are parsed fastest as they are read. Any others are left as text."""
        # Beside decimal commas, Polars would take 1.000 for one.
        if numbers and not (decimal_comma and (separator == "," or b"." in block)):
            with suppress(pl.exceptions.ComputeError):
                types = {str(place): pl.Float64 for place in numbers if place < len(schema)}
                return scan(block, schema_overrides=types).collect()
        return scan(block).collect()

    def parts(wanted: list[str], numbers: Sequence[int] = ()) -> Iterator[pl.LazyFrame]:
        done = 0
        for block in blocks(name, file, end, numbered, start):
            check_end(block)
            if not wanted:  # to count the rows
                yield scan(block)
                continue
            rows = typed(block, numbers)
            rows.columns = schema.names()
            for row, column in _swallowing(rows, separator) if b'"' in block else ():
                raise InputError(
                    f"{name}, {locate(done + row)}, column {column!r}: a quote opens here and "
                    f"closes on a later line, which would hide the rows between.\n{_QUOTES}"
                )
            done += rows.height
            yield rows.lazy()

    if isinstance(file, Path) and not is_compressed(file):
        with file.open("rb") as stream:  # now, and not only after hours of reading
            stream.seek(max(0, file.stat().st_size - _PEEK))
            check_end(stream.read())
    source = replace(
        streamed(name, schema, keys, parts),
        separator=separator,
        decimal_comma=decimal_comma,
        locate=locate,
        explain=partial(_explain, name, file, separator, skipped),
    )
    return replace(
        source,
        with_numbers=lambda numbers: replace(
            source, stream=streamed(name, schema, keys, partial(parts, numbers=numbers)).stream
        ),
    )


def _records(lines: Iterable[str]) -> Iterator[str]:
    """Lines, joined while a quote is open. One that is never closed ends them."""
    held, size, quotes = [], 0, 0
    for line in lines:
        held.append(line)
        size, quotes = size + len(line), quotes + line.count('"')
        if size > LONGEST_LINE:
            break
        if quotes % 2 == 0:
            yield "".join(held)
            held, size = [], 0
    yield from held[:1]


def _cells(record: str, separator: str) -> list[str]:
    """Python's csv module would refuse a cell of more than 128 kB."""
    mark = re.escape(separator)
    cell = f"{mark}(?: *({_QUOTED}) *(?![^{mark}])|([^{mark}]*))"
    cells = re.findall(cell, separator + record.rstrip("\r\n"))
    return [quoted[1:-1].replace('""', '"') or plain for quoted, plain in cells]


def _has_decimal_commas(body: str, separator: str) -> bool:
    """One answer for the file. A number that it leaves in doubt is refused where it is parsed."""
    records = islice(_records(io.StringIO(body, newline="")), 200)
    cells = [cell for record in records for cell in _cells(record, separator)]
    commas, points = (
        len([*filter(re.compile(_FRACTION.format(m)).fullmatch, cells)]) for m in (",", r"\.")
    )
    return commas > points or (commas == points and separator == ";")


def _swallowing(rows: pl.DataFrame, separator: str) -> Iterator[tuple[int, str]]:
    """Two stray quotes make one cell of all the rows between them, which must not go unseen."""
    # Prose has a space after its commas.
    between = re.escape(separator) + (r"\S" if separator in ",;" else "")
    for column in rows.select(pl.col(pl.String)):
        if (broken := column.str.contains_any(["\n", "\r"])).any():
            cells = column.filter(broken)
            breaks = cells.str.count_matches("\r\n|\r|\n")
            held = cells.str.count_matches(between) >= breaks * max(rows.width - 1, 1)
            if held.any():
                yield int(broken.arg_true().filter(held)[0]), column.name


def _explain(name: str, file: File, separator: str, skipped: int) -> None:
    quoted = re.compile(rf"(?<![^{separator}]){_QUOTED}(?![^{separator}\r\n])")
    header, line = list[str](), skipped + 1
    with opened(file) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        for record in _records(islice(text, skipped, None)):
            header = header or _cells(record, separator)
            before, stray, _ = quoted.sub("", record).partition('"')
            cells = before.count(separator) + 1
            if stray:
                column = header[min(cells, len(header)) - 1]
                raise InputError(
                    f"{name}, line {line}, column {column!r}: a stray quote.\n{_QUOTES}"
                )
            if cells > len(header):
                raise InputError(
                    f"{name}, line {line} has {cells} cells, and the header {len(header)}.\n"
                    f"Put a cell that holds {separator!r} in double quotes."
                )
            line += record.count("\n") or record.count("\r")
