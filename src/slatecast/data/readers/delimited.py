"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, tee
from pathlib import Path

import polars as pl

from slatecast.data.names import TOP_ROWS, header_row
from slatecast.data.readers.text import LONGEST_LINE, check_lines, opened
from slatecast.data.source import Source, scanned
from slatecast.errors import InputError

_PEEK = 65_536
_SEPARATORS = ",;\t|"
_QUOTES = 'Put the whole cell in double quotes, and write a quote inside it twice: "5"" tv".'
#: A fraction that cannot be a group of thousands, as in 0,125 or 12,5.
_FRACTION = r"\s*[-+]?(0?{0}\d+|\d+{0}(\d\d?|\d{{4,}}))([eE][-+]?\d+)?\s*%?\s*"


def read(
    name: str, path: Path, keys: Mapping[str, str | None], names: Collection[str], separator: str
) -> Source:
    with opened(path, "rt") as file:
        lines = io.StringIO(file.read(_PEEK), newline="").readlines()
    top = [re.split(f"[{_SEPARATORS}]", line.replace('"', "")) for line in lines[:TOP_ROWS]]
    skipped, _ = header_row(top, names)
    header = "".join(lines[skipped : skipped + 1])
    marks = [mark for mark in _SEPARATORS if mark in header]
    if marks and marks != [separator]:
        separator = csv.Sniffer().sniff(header, "".join(marks)).delimiter
    end = "\r" if header.endswith("\r") else "\n"
    check_lines(name, path, end.encode())
    scan = pl.scan_csv(
        path, separator=separator, skip_lines=skipped, eol_char=end, infer_schema=False, glob=False
    )
    source = scanned(name, scan, keys)
    if path.suffix.lower() != ".gz" and _ends_mid_row(path, separator, end, len(source.columns)):
        raise InputError(f"{name} is truncated: its last row stops short.\nExport it again.")
    source = replace(
        source,
        text=True,
        separator=separator,
        decimal_comma=_has_decimal_commas(lines[skipped + 1 :], separator),
        locate=lambda row: f"line {row + skipped + 2}",
        explain=partial(_explain, name, path, separator, skipped),
    )
    with opened(path) as file:
        has_quotes = any(b'"' in block for block in iter(partial(file.read, 1 << 20), b""))
    return replace(source, stream=partial(_chunks, source)) if has_quotes else source


def _has_decimal_commas(lines: Sequence[str], separator: str) -> bool:
    """One answer for the file. A number that it leaves in doubt is refused where it is parsed."""
    cells = [cell for row in csv.reader(lines[:200], delimiter=separator) for cell in row]
    commas, points = (
        len([*filter(re.compile(_FRACTION.format(m)).fullmatch, cells)]) for m in (",", r"\.")
    )
    return commas > points or (commas == points and separator == ";")


def _chunks(source: Source, places: Sequence[int]) -> Iterator[pl.DataFrame]:
    """Two stray quotes make one cell of all the rows between them, which must not go unseen."""
    assert source.separator is not None
    # Prose has a space after its commas.
    between = re.escape(source.separator) + (r"\S" if source.separator in ",;" else "")
    start = 0
    for chunk in source.chunks(places):
        for column in chunk:
            if (broken := column.str.contains_any(["\n", "\r"])).any():
                cells = column.filter(broken)
                breaks = cells.str.count_matches("\r\n|\r|\n")
                held = cells.str.count_matches(between) >= breaks * max(len(source.columns) - 1, 1)
                if held.any():
                    row = start + int(broken.arg_true().filter(held)[0])
                    raise InputError(
                        f"{source.place(row)}, column {column.name!r}: a quote opens here and "
                        f"closes on a later line, which would hide the rows between.\n{_QUOTES}"
                    )
        start += chunk.height
        yield chunk


def _explain(name: str, path: Path, separator: str, skipped: int) -> None:
    csv.field_size_limit(LONGEST_LINE)
    quoted = re.compile(rf'(?<![^{separator}\n])"(?:[^"]|"")*+"(?![^{separator}\r\n])')
    with opened(path, "rt") as file:
        lines, again = tee(islice(file, skipped, None))
        rows = csv.reader(lines, delimiter=separator)
        header, done = list[str](), 0
        for row in rows:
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


def _ends_mid_row(path: Path, separator: str, end: str, width: int) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _PEEK))
        _, newline, last = file.read().rpartition(end.encode())
    may_span_lines = last.count(b'"') % 2
    short = last.strip() and last.count(separator.encode()) < width - 1
    return bool(newline and short and not may_span_lines)
