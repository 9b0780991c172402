"""A table as it was given, with more columns, in bounded memory."""

import gzip
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.io.plugins import register_io_source

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.data.columns.table import COPY_MARK, ORIGIN, ROW_BITS, Table
from slatecast.data.fields import columns_of
from slatecast.data.grouping.row_values import RowValues
from slatecast.data.inputs import Inputs
from slatecast.data.names import fold
from slatecast.data.readers.formats import WRITABLE, open_sources
from slatecast.data.readers.source import Source, reading, scanned
from slatecast.errors import InputError, listed
from slatecast.output import FileKind

_Finish = Callable[[pl.Series], pl.Series]
_VALUE = "value"

#: Text that would not survive as a float: 007, +1, or an integer of 16 digits.
_NOT_A_QUANTITY = r"^(\+|-?0\d|-?\d{16,}$)"


class Column:
    """A new column for a table. Any thread may put its values, in any order."""

    def __init__(self, name: str, table: Table, dtype: type[np.generic] = np.float64) -> None:
        check_new(name, table)
        self.name, self.table = name, table
        self.dtype = pl.Series(np.empty(0, dtype)).dtype
        self.values = RowValues(pl.Schema({ORIGIN: pl.Int64(), _VALUE: self.dtype}))

    def put(self, origins: Ints, values: NDArray[Any]) -> None:
        self.values.put(pl.DataFrame({ORIGIN: origins, _VALUE: values}, self.values.schema))

    def put_batch(self, batch: Batch, values: NDArray[Any]) -> None:
        """Values by [request, slot], or by [request] for all of its rows."""
        self.put(*batch.by_row(values))

    def sums(self, cap: float) -> Floats:
        """Of the capped values, and of their squares."""
        capped = (np.minimum(rows[_VALUE].to_numpy(), cap) for rows in self.values)
        return np.asarray(np.sum([(each.sum(), each @ each) for each in capped], axis=0))

    def close(self) -> None:
        self.values.close()


class Nothing:
    """The result of a job that only fills columns."""

    def merge(self, other: "Nothing") -> "Nothing":
        return self


def check_new(name: str, table: Table, flag: str = "--column") -> None:
    if not name.strip() or name in table:
        raise InputError(
            f"{table.name} has a column {name!r} already, or that is no name.\n"
            f"Name the new one with {flag} NAME."
        )


def id_columns(inputs: Inputs) -> set[str]:
    roles = inputs.roles
    ids = [roles.request, roles.item, roles.user]
    ids += [inputs.candidates.request, inputs.candidates.item] if inputs.candidates else []
    return columns_of(ids)


def added(columns: Sequence[Column], ids: Collection[str] | None, finish: _Finish) -> pl.LazyFrame:
    """The columns' table, and then they. `finish` is for the last. `ids` is as for `whole`."""
    sources, scan = whole(columns[-1].table, ids)
    schema, name = scan.collect_schema(), columns[-1].name

    def chunks(*_: object) -> Iterator[pl.DataFrame]:
        for number, source in enumerate(sources):
            origin = number << ROW_BITS
            for rows in source.chunks(range(len(source.columns))):
                origins, origin = origin + np.arange(rows.height), origin + rows.height
                *more, values = (c.values.at(origins)[_VALUE].alias(c.name) for c in columns)
                rows = _conformed(rows, schema).with_columns(*more, finish(values))
                # A row has no value if it is padding, or a blank line of a text file.
                yield rows.drop_nulls(name) if values.null_count() else rows

    return register_io_source(chunks, schema={**schema, **{c.name: c.dtype for c in columns}})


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


def table_with(column: str) -> FileKind:
    """The kind of file that `write` makes."""

    def recognises(path: Path) -> bool:
        (source,) = open_sources(path, "the output")
        return source.columns[-1] == column

    return FileKind(f"a table that ends with the column {column!r}", recognises)


def write(
    columns: Sequence[Column], draft: Path, ids: Collection[str], finish: _Finish = lambda x: x
) -> None:
    """Write the columns' table with them, in the format that the path's ending names."""
    form, table = format_of(draft), columns[-1].table
    # One file has one decimal mark, so numbers that came with both must be parsed.
    mixed = len({source.decimal_comma for source in table.sources}) > 1
    rows = added(columns, None if form in ("csv", "tsv") and not mixed else ids, finish)
    first = table.sources[0]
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
            f"{table.name} cannot be written as {draft.name!r}: "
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
