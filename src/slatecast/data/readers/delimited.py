"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice, tee
from pathlib import Path

import polars as pl

from slatecast.data.names import TOP_ROWS, header_row
from slatecast.data.readers.files import File, as_text, is_zipped
from slatecast.data.readers.parts import in_parts
from slatecast.data.readers.source import Source
from slatecast.data.readers.text import LONGEST_LINE, blocks, line_ends, too_long
from slatecast.errors import InputError

_PEEK = 65_536
_SEPARATORS = ",;\t|"
_QUOTES = 'Put the whole cell in double quotes, and write a quote inside it twice: "5"" tv".'
#: A fraction that cannot be a group of thousands, as in 0,125 or 12,5.
_FRACTION = r"\s*[-+]?(0?{0}\d+|\d+{0}(\d\d?|\d{{4,}}))([eE][-+]?\d+)?\s*%?\s*"


def read(
    name: str, file: File, keys: Mapping[str, str | None], names: Collection[str], separator: str
) -> Source:
    with as_text(file) as text:
        lines = io.StringIO(text.read(_PEEK) + text.readline(LONGEST_LINE), newline="").readlines()
    if lines and len(lines[-1]) >= LONGEST_LINE:
        raise too_long(name)
    top = [re.split(f"[{_SEPARATORS}]", line.replace('"', "")) for line in lines[:TOP_ROWS]]
    skipped, _ = header_row(top, names)
    first = "".join(lines[skipped : skipped + 1])
    marks = [mark for mark in _SEPARATORS if mark in first]
    if marks and marks != [separator]:
        separator = csv.Sniffer().sniff(first, "".join(marks)).delimiter
    end = b"\r" if first.endswith("\r") else b"\n"
    # A heading in quotes may span lines.
    headers = accumulate(lines[skipped:])
    header = next((each for each in headers if each.count('"') % 2 == 0), first).encode()
    start = len("".join(lines[:skipped]).encode()) + len(header)
    scan = partial(pl.scan_csv, separator=separator, eol_char=end.decode(), infer_schema=False)
    schema = scan(header).collect_schema()

    def check_end(tail: bytes) -> None:
        _, newline, last = tail[-_PEEK:].rpartition(end)
        is_short = last.strip() and last.count(separator.encode()) < len(schema) - 1
        if newline and is_short and last.count(b'"') % 2 == 0:
            raise InputError(f"{name} is truncated: its last row stops short.\nExport it again.")

    def locate(row: int) -> str:
        return f"line {row + skipped + 2}"

    decimal_comma = _has_decimal_commas(lines[skipped + 1 :], separator)

    def typed(block: bytes, numbers: Sequence[int]) -> pl.LazyFrame:
        """Plain numbers are parsed fastest as they are read. Any others are left as text."""
        # Beside decimal commas, Polars would take 1.000 for one.
        if numbers and not (decimal_comma and (separator == "," or b"." in block)):
            types = {c: pl.Float64 if n in numbers else pl.String for n, c in enumerate(schema)}
            with suppress(pl.exceptions.ComputeError):
                return (
                    scan(block, schema_overrides=types, decimal_comma=decimal_comma)
                    .collect()
                    .lazy()
                )
        return scan(block)

    def parts(numbers: Sequence[int] = ()) -> Iterator[pl.LazyFrame]:
        for number, block in enumerate(blocks(name, file, end, header, start)):
            check_end(block)
            if b'"' in block and line_ends(block, end)[1].any():
                cells = scan(block).collect()
                for row, column in _swallowing(cells, separator):
                    row += sum(part.collect().height for part in islice(parts(), number))
                    raise InputError(
                        f"{name}, {locate(row)}, column {column!r}: a quote opens here and "
                        f"closes on a later line, which would hide the rows between.\n{_QUOTES}"
                    )
                yield cells.lazy()
            else:
                yield typed(block, numbers)

    if isinstance(file, Path) and not is_zipped(file):
        with file.open("rb") as stream:  # now, and not only after hours of reading
            stream.seek(max(0, file.stat().st_size - _PEEK))
            check_end(stream.read())
    source = replace(
        in_parts(name, schema, keys, parts),
        text=True,
        separator=separator,
        decimal_comma=decimal_comma,
        locate=locate,
        explain=partial(_explain, name, file, separator, skipped),
    )
    return replace(
        source,
        with_numbers=lambda numbers: replace(
            source, stream=in_parts(name, schema, keys, partial(parts, numbers)).stream
        ),
    )


def _has_decimal_commas(lines: Sequence[str], separator: str) -> bool:
    """One answer for the file. A number that it leaves in doubt is refused where it is parsed."""
    cells = [cell for row in csv.reader(lines[:200], delimiter=separator) for cell in row]
    commas, points = (
        len([*filter(re.compile(_FRACTION.format(m)).fullmatch, cells)]) for m in (",", r"\.")
    )
    return commas > points or (commas == points and separator == ";")


def _swallowing(rows: pl.DataFrame, separator: str) -> Iterator[tuple[int, str]]:
    """Two stray quotes make one cell of all the rows between them, which must not go unseen."""
    # Prose has a space after its commas.
    between = re.escape(separator) + (r"\S" if separator in ",;" else "")
    for column in rows:
        if (broken := column.str.contains_any(["\n", "\r"])).any():
            cells = column.filter(broken)
            breaks = cells.str.count_matches("\r\n|\r|\n")
            held = cells.str.count_matches(between) >= breaks * max(rows.width - 1, 1)
            if held.any():
                yield int(broken.arg_true().filter(held)[0]), column.name


def _explain(name: str, file: File, separator: str, skipped: int) -> None:
    csv.field_size_limit(LONGEST_LINE)
    quoted = re.compile(rf'(?<![^{separator}\n])"(?:[^"]|"")*+"(?![^{separator}\r\n])')
    with as_text(file) as text:
        lines, again = tee(islice(text, skipped, None))
        rows = csv.reader(lines, delimiter=separator)
        header, done = list[str](), 0
        for row in _until_endless(rows):
            raw, place = "".join(islice(again, rows.line_num - done)), skipped + done + 1
            header, done = header or row, rows.line_num
            if '"' in raw and (stray := quoted.sub("", raw)).count('"'):
                cell = stray.partition('"')[0].rpartition("\n")[2].count(separator)
                column = header[min(cell, len(header) - 1)]
                raise InputError(
                    f"{name}, line {place}, column {column!r}: a stray quote.\n{_QUOTES}"
                )
            if len(row) > len(header):
                raise InputError(
                    f"{name}, line {place} has {len(row)} cells, and the header {len(header)}.\n"
                    f"Put a cell that holds {separator!r} in double quotes."
                )


def _until_endless(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """The rows, up to a cell that passes the limit, as after a quote that is never closed."""
    try:
        yield from rows
    except csv.Error:
        yield []
