"""Excel and OpenDocument workbooks."""

import io
import logging
import zipfile
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

import fastexcel
import polars as pl

from slatecast.data.names import TOP_ROWS, header_row
from slatecast.data.readers.files import File, Partition
from slatecast.data.readers.limits import BOOKS, MemoryBudget
from slatecast.data.readers.source import Source, scanned
from slatecast.errors import InputError, listed

# Otherwise it prints a warning for each empty column.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def read(
    name: str, file: File, keys: Partition, names: Collection[str], budget: MemoryBudget
) -> Source:
    """The sheet that names most of the job's columns."""
    content = budget.read(name, BOOKS, file)
    with suppress(zipfile.BadZipFile):  # .xls is not zipped
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        budget.add(name, BOOKS, sum(part.file_size for part in parts) - len(content))
    try:
        book = fastexcel.read_excel(content)
        tops = {
            sheet: book.load_sheet(
                sheet, header_row=None, skip_rows=0, n_rows=TOP_ROWS, dtypes="string"
            )
            .to_polars()
            .fill_null("")
            .rows()
            for sheet in book.sheet_names
        }
        headers = {sheet: header_row(rows, names) for sheet, rows in tops.items() if rows}
        most = max((named for _, named in headers.values()), default=0)
        sheets = [sheet for sheet, (_, named) in headers.items() if named == most]
        if not sheets:
            raise pl.exceptions.NoDataError
        if len(sheets) > 1:
            raise InputError(
                f"{name}: the sheets {listed(sheets)} could each be the table.\n"
                "Save each as a file of its own."
            )
        above = headers[sheets[0]][0]
        load = partial(book.load_sheet, sheets[0], header_row=above, schema_sample_rows=None)
        rows = _unrounded(load().to_polars(), lambda: load(dtypes="float").to_polars())
    except fastexcel.FastExcelError as error:
        raise ValueError(error) from None
    # fastexcel would call a second `reward` column `reward_1`, and hide the clash.
    spelt = [cell for cell in tops[sheets[0]][above] if cell]
    if twice := [cell for cell in spelt if spelt.count(cell) > 1]:
        raise InputError(f"{name} has two columns named {twice[0]!r}. Rename one.")
    filled = rows.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    rows = rows.filter(filled).with_columns(pl.col(pl.String).str.strip_chars())
    numbers = filled.arg_true()
    return replace(
        scanned(name, rows.lazy(), keys), locate=lambda row: f"row {numbers[row] + above + 2}"
    )


def _unrounded(rows: pl.DataFrame, as_numbers: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    """In a column that also has text, fastexcel writes numbers with only nine decimals."""
    rounded = rows.select(pl.col(pl.String).cast(pl.Float64, strict=False))
    if not (mixed := [column for column in rounded if column.count()]):
        return rows
    exact = as_numbers()

    def restored(column: pl.Series) -> pl.Series:
        differs = (exact[column.name] != column).fill_null(False)
        return exact[column.name].cast(pl.String).zip_with(differs, rows[column.name])

    return rows.with_columns(map(restored, mixed))
