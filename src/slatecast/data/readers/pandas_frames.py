"""pandas frames. Only the columns in use are converted: others may hold what Arrow cannot."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl

from slatecast.data.names import fold
from slatecast.data.readers.source import Source, in_utc
from slatecast.errors import InputError

_LISTS = (list, tuple, np.ndarray)


def read(label: str, frame: Any) -> Source:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(column) for column in frame.columns]

    # Not `functools.cache`, whose local functions cannot be sent to a cluster.
    converted: dict[int, pl.Series] = {}

    def column(place: int) -> pl.Series:
        values = frame.iloc[:, place]
        if isinstance(values.dtype, pd.SparseDtype):
            values = values.sparse.to_dense()
        if _is_for_reading(values):
            values = values.astype(object).map(str, na_action="ignore").astype("string")
        try:
            return pl.Series(names[place], pl.from_pandas(values))
        except (ValueError, TypeError, OverflowError, NotImplementedError):
            kinds = ", ".join(sorted({type(value).__name__ for value in values.dropna()}))
            raise InputError(
                f"{label}, column {names[place]!r}: it holds {kinds}, which make no one type.\n"
                "Give it numbers, text, or lists of either."
            ) from None

    def select(places: Sequence[int]) -> pl.LazyFrame:
        converted.update({place: column(place) for place in places if place not in converted})
        return in_utc(pl.DataFrame([converted[place] for place in places]).lazy())

    firsts = zip(names, frame.iloc[0], strict=True) if len(frame) else ()
    lists = frozenset(fold(name) for name, value in firsts if isinstance(value, _LISTS))
    return Source(label, names, select, lists=lists)


def _is_for_reading(values: Any) -> bool:
    """Whether its values are best taken as their text: periods, bins, UUIDs and mixed scalars."""
    kind = pd.api.types.infer_dtype(getattr(values.dtype, "categories", values))
    if kind in ("mixed", "mixed-integer", "unknown-array"):
        return all(isinstance(value, str | int | float | UUID) for value in values.dropna())
    return kind in ("period", "interval")
