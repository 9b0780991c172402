"""Arrays to long tables."""

from collections.abc import Sequence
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


def ids(count: int, first: int = 1) -> NDArray[np.int32]:
    return np.arange(first, first + count, dtype=np.int32)


def named(column: str, names: Sequence[str]) -> pl.Expr:
    """Replaces a column of indices with the names that they stand for."""
    return pl.lit(pl.Series(column, names)).gather(pl.col(column))
