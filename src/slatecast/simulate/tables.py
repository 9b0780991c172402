"""Arrays to long tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray


def long_table(columns: dict[str, NDArray[Any]]) -> pl.DataFrame:
    """One row for each cell of the arrays, once they are broadcast against each other."""
    shape = np.broadcast_shapes(*(column.shape for column in columns.values()))
    return pl.DataFrame(
        {name: np.broadcast_to(column, shape).ravel() for name, column in columns.items()}
    )


def ids(count: int) -> NDArray[np.int32]:
    return np.arange(1, count + 1, dtype=np.int32)


def named(column: str, names: Sequence[str], dtype: pl.DataType | None = None) -> pl.Expr:
    """Replaces a column of indices with the names that they stand for."""
    return pl.lit(pl.Series(column, names, dtype)).gather(pl.col(column))


def batches(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that are short enough for their working arrays to stay in the cache."""
    step = max(1, 100_000 // width)
    return (slice(start, start + step) for start in range(0, rows, step))
