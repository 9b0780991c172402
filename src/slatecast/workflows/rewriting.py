"""A table as it was given, with one more column, in bounded memory."""

import gzip
import os
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.io.plugins import register_io_source

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.source import Source, reading, scanned
from slatecast.data.sources import WRITABLE
from slatecast.data.spill import discard, room
from slatecast.data.table import COPY_MARK, ROW_BITS, Table, fold
from slatecast.errors import InputError, listed

_WINDOW_BITS = 18
#: Text that would not survive as a float: 007, +1, or an integer of 16 digits.
_NOT_A_QUANTITY = r"^(\+|-?0\d|-?\d{16,}$)"


class Column:
    """A value for each row of a table, put in any order and kept in a file that has no name."""

    def __init__(self, name: str, table: Table, dtype: type[np.generic] = np.float64) -> None:
        if not name.strip() or any(name in Table([source]) for source in table.sources):
            raise InputError(
                f"{table.name} has a column {name!r} already, or that is no name.\n"
                "Name the new one with --column NAME."
            )
        self.name, self.table, self.dtype = name, table, dtype
        with room():
            self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._held: tuple[int, pl.Series] | None = None

    def close(self) -> None:
        discard(self._file)

    def put(self, origins: Ints, values: NDArray[Any]) -> None:
        """A later value replaces an earlier one. Any thread may call this."""
        if (origins[1:] < origins[:-1]).any():
            order = origins.argsort()
            origins, values = origins[order], values[order]
        windows = origins >> _WINDOW_BITS
        edges = [0, *np.flatnonzero(np.diff(windows)) + 1, len(origins)]
        places = (origins & (1 << _WINDOW_BITS) - 1).astype(np.int32)
        with self._lock, room():
            for start, stop in pairwise(edges):
                end = self._file.seek(0, os.SEEK_END)
                self._pieces[int(windows[start])].append((end, stop - start))
                self._file.write(places[start:stop].data)
                self._file.write(np.ascontiguousarray(values[start:stop], self.dtype).data)
            self._file.flush()

    def put_batch(self, batch: Batch, values: NDArray[Any]) -> None:
        """Values by [request, slot], or by [request] for all of its rows."""
        self.put(*batch.by_row(values))

    def sums(self, cap: float) -> Floats:
        """Of the capped values, and of their squares."""
        sums = np.zeros(2)
        for window in sorted(self._pieces):
            kept = np.minimum(self._window(window).drop_nulls().to_numpy(), cap)
            sums += kept.sum(), kept @ kept
        return sums

    def added(
        self,
        finish: Callable[[pl.Series], pl.Series] = lambda values: values,
        ids: Collection[str] | None = None,
    ) -> pl.LazyFrame:
        """The table with the column last. `ids` is as for `whole`."""
        sources, scan = whole(self.table, ids)
        schema = scan.collect_schema()

        def chunks(*_: object) -> Iterator[pl.DataFrame]:
            for number, source in enumerate(sources):
                origin = number << ROW_BITS
                for rows in source.chunks(range(len(source.columns))):
                    values = self._get(origin, origin := origin + rows.height)
                    rows = _conformed(rows, schema).with_columns(finish(values).alias(self.name))
                    # Only a blank line of a text file has no value.
                    yield rows.drop_nulls(self.name) if values.null_count() else rows

        dtype = pl.Series(np.empty(0, self.dtype)).dtype
        return register_io_source(chunks, schema={**schema, self.name: dtype})

    def _get(self, start: int, stop: int) -> pl.Series:
        parts = []
        for window in range(start >> _WINDOW_BITS, (max(stop - 1, start) >> _WINDOW_BITS) + 1):
            if self._held is None or self._held[0] != window:
                self._held = window, self._window(window)
            first = window << _WINDOW_BITS
            parts.append(self._held[1][max(start - first, 0) : stop - first])
        return pl.concat(parts)

    def _window(self, window: int) -> pl.Series:
        values, blank = np.zeros(1 << _WINDOW_BITS, self.dtype), np.ones(1 << _WINDOW_BITS, bool)
        for start, count in self._pieces[window]:
            self._file.seek(start)
            places = np.frombuffer(self._file.read(4 * count), np.int32)
            values[places] = np.frombuffer(self._file.read(values.itemsize * count), self.dtype)
            blank[places] = False
        return pl.Series(values).set(pl.Series(blank), None) if blank.any() else pl.Series(values)


def whole(table: Table, ids: Collection[str] | None) -> tuple[list[Source], pl.LazyFrame]:
    """The sources with all their columns, and those as one scan.

    Without `ids` the cells of a CSV file stay text. With them, a column becomes numbers where
    that loses nothing; the columns that `ids` names may become only whole numbers.
    """
    with reading(table.name):
        spellings: dict[str, str] = {}
        sources = [_restored(source, ids, spellings) for source in table.sources]
        scans = [source.select(range(len(source.columns))) for source in sources]
        (scan := pl.concat(scans, how="diagonal_relaxed")).collect_schema()
    return sources, scan


def format_of(path: str | os.PathLike[str]) -> str:
    name = os.fspath(path).lower()
    found = WRITABLE.get(Path(name.removesuffix(".gz")).suffix)
    if found is None or (found == "parquet" and name.endswith(".gz")):
        raise InputError(
            f"The ending of {os.fspath(path)!r} must say what to write: one of {listed(WRITABLE)}."
            "\nA text format may add '.gz'."
        )
    return found


def write(
    column: Column,
    draft: Path,
    ids: Collection[str],
    finish: Callable[[pl.Series], pl.Series] = lambda values: values,
) -> None:
    """Write a column's table with it, in the format that the path's ending names."""
    form = format_of(draft)
    # One file has one decimal mark, so numbers that came with both must be parsed.
    mixed = len({source.decimal_comma for source in column.table.sources}) > 1
    rows = column.added(finish, None if form in ("csv", "tsv") and not mixed else ids)
    first = column.table.sources[0]
    separator = "\t" if form == "tsv" else first.separator if first.separator in (";", "|") else ","
    try:
        if form == "parquet":
            rows.sink_parquet(draft)
            return
        opener: Any = gzip.open if draft.suffix.lower() == ".gz" else open
        with opener(draft, "wb") as file:
            if form == "jsonl":
                rows.sink_ndjson(file)
                return
            # Polars renames a repeated heading.
            header = [[COPY_MARK.sub("", name) or None for name in rows.collect_schema()]]
            heading = pl.DataFrame(header, orient="row")
            file.write(heading.write_csv(separator=separator, include_header=False).encode())
            file.flush()
            style = {"separator": separator, "decimal_comma": first.decimal_comma and not mixed}
            rows.sink_csv(file, include_header=False, **style)  # type: ignore[call-overload]
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{column.table.name} cannot be written as {draft.name!r}: "
            f"{str(error).partition(chr(10))[0][:200]}.\nParquet holds columns of every type."
        ) from None


def _restored(source: Source, ids: Collection[str] | None, spellings: dict[str, str]) -> Source:
    """With the keys of its partition folders, and typed if it is text and `ids` is given.

    Its columns take the `spellings` of earlier sources, to which it adds its own.
    """
    source = source.lenient() if source.lenient else source
    keys = [name for name in source.inner if f"{name}=" in source.name]
    places = [*range(len(source.columns)), *(source.names.index(key) for key in keys)]
    scan = source.select(places)
    readings = _readings(scan, source, ids) if source.text and ids is not None else [pl.all()]
    own = scan.collect_schema().names()
    alike = Counter(map(fold, own))
    names = {name: spellings.setdefault(fold(name), name) for name in own if alike[fold(name)] == 1}
    return replace(
        scanned(source.name, scan.select(readings).rename(names)),
        stream=lambda _: (rows.select(readings).rename(names) for rows in source.chunks(places)),
    )


def _readings(scan: pl.LazyFrame, source: Source, ids: Collection[str]) -> list[pl.Expr]:
    """Spaces around an id or a number are no part of it, as when the file is read as a log."""
    readings, checks = [], []
    for place, name in enumerate(scan.collect_schema()):
        text = pl.nth(place).cast(pl.String).str.strip_chars().replace("", None)
        integer, is_id = text.cast(pl.Int64, strict=False), fold(name) in ids
        pointed = text.str.replace_many([",", "."], [".", " "]) if source.decimal_comma else text
        real = pointed.cast(pl.Float64, strict=False)
        exact = integer.cast(pl.String).eq_missing(text)
        parses = text.is_null() | (real.is_not_null() & ~text.str.contains(_NOT_A_QUANTITY))
        readings.append([integer, text] if is_id else [integer, real, pl.nth(place)])
        misses = (~exact).any() * (1 + (~parses).any().cast(pl.Int64) * (not is_id))
        checks.append(misses.cast(pl.Int64).alias(name))
    chosen = scan.select(checks).collect(engine="streaming").row(0)
    return [options[n] for options, n in zip(readings, chosen, strict=True)]


def _conformed(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """With these columns and types. A column that the rows lack is blank."""
    if rows.schema == schema:
        return rows
    return pl.concat([pl.DataFrame(schema=schema), rows], how="diagonal_relaxed")
