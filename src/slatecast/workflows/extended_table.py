"""A table as it was given, with more columns, in bounded memory."""

import gzip
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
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
from slatecast.data.readers.source import Source, reading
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
    (schema, parts), name = whole(columns[-1].table, ids), columns[-1].name

    def chunks(*_: object) -> Iterator[pl.DataFrame]:
        for origins, given in parts:
            *more, values = (c.values.at(origins)[_VALUE].alias(c.name) for c in columns)
            rows = given.with_columns(*more, finish(values))
            # A row has no value if it is padding, or a blank line of a text file.
            yield rows.drop_nulls(name) if values.null_count() else rows

    return register_io_source(chunks, schema={**schema, **{c.name: c.dtype for c in columns}})


def whole(
    table: Table, ids: Collection[str] | None
) -> tuple[pl.Schema, Iterator[tuple[Ints, pl.DataFrame]]]:
    """All the columns of its sources, and then its rows in chunks, with their origins.

    Without `ids` the cells of a CSV file stay text. With them, a column becomes numbers where
    that loses nothing; the columns that `ids` names may become only whole numbers.
    """
    with reading(table.name):
        spellings: dict[str, str] = {}
        blanks, sources = zip(*(_restored(s, ids, spellings) for s in table.sources), strict=True)
        blank = pl.concat(blanks, how="diagonal_relaxed")

    def chunks() -> Iterator[tuple[Ints, pl.DataFrame]]:
        for number, source in enumerate(sources):
            origin = number << ROW_BITS
            for rows in source:
                both = [rows] if rows.schema == blank.schema else [blank, rows]
                origins, origin = origin + np.arange(rows.height), origin + rows.height
                yield origins, pl.concat(both, how="diagonal_relaxed")

    return blank.schema, chunks()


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
            rows.sink_parquet(draft, compression_level=1)  # faster, and nearly as small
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


def _restored(
    source: Source, ids: Collection[str] | None, spellings: dict[str, str]
) -> tuple[pl.DataFrame, Iterator[pl.DataFrame]]:
    """No rows, and all: with the keys of partition folders, and typed if they are text.

    Its columns take the `spellings` of earlier sources, to which it adds its own.
    """
    source = source.lenient() if source.lenient else source
    keys = [name for name in source.inner if f"{name}=" in source.name]
    places = [*range(len(source.columns)), *(source.names.index(key) for key in keys)]
    own = (blank := source.select(places).clear().collect()).columns
    readings = _readings(source, places, ids) if source.text and ids is not None else [pl.all()]
    alike = Counter(map(fold, own))
    names = {name: spellings.setdefault(fold(name), name) for name in own if alike[fold(name)] == 1}
    chunks = (rows.select(readings).rename(names) for rows in chain([blank], source.chunks(places)))
    return next(chunks), chunks


def _readings(source: Source, places: Sequence[int], ids: Collection[str]) -> list[pl.Expr]:
    """Spaces around an id or a number are no part of it, as when the file is read as a log."""
    options, checks = [], {}
    for number, place in enumerate(places):
        text = pl.nth(number).cast(pl.String).str.strip_chars().replace("", None)
        integer, is_id = text.cast(pl.Int64, strict=False), fold(source.names[place]) in ids
        pointed = text.str.replace_many([",", "."], [".", " "]) if source.decimal_comma else text
        real = pointed.cast(pl.Float64, strict=False)
        parses = text.is_null() | (real.is_not_null() & ~text.str.contains(_NOT_A_QUANTITY))
        checks[f"whole {number}"] = integer.cast(pl.String).eq_missing(text).all()
        checks[f"real {number}"] = parses.all()
        options.append((integer, text, text) if is_id else (integer, real, pl.nth(number)))
    found = [rows.select(**checks).row(0) for rows in source.chunks(places)]
    holds: Any = np.reshape(found, (-1, len(places), 2)).all(axis=0)
    return [each[[*passed, True].index(True)] for each, passed in zip(options, holds, strict=True)]
