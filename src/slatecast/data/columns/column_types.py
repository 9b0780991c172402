"""What a whole column holds: numbers, truths, times or text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from slatecast.data.columns.parsing import TIME as TIME
from slatecast.data.columns.parsing import parse_labels, parse_numbers
from slatecast.data.readers.source import Source

NUMBER, TEXT, TRUTH = pl.Float64(), pl.String(), pl.Boolean()
WHOLE = (pl.Int64(), pl.Int128())


@dataclass(frozen=True)
class ColumnType:
    dtype: pl.DataType
    #: Whether a text file writes any of its numbers with a leading zero.
    padded: bool = False

    @classmethod
    def of(cls, dtype: pl.DataType) -> "ColumnType":
        """One in which sums and differences neither wrap nor underflow."""
        if isinstance(dtype, pl.Decimal):
            return cls(NUMBER if dtype.scale else WHOLE[1])
        if dtype.is_integer():
            return cls(WHOLE[dtype in (pl.UInt64, pl.Int128, pl.UInt128)])
        if dtype.is_float() or dtype in (pl.Duration, pl.Null):
            return cls(NUMBER)
        if dtype in (pl.Date, pl.Datetime):
            return cls(TIME)
        return cls(dtype if dtype.is_nested() or dtype == TRUTH else TEXT)

    @classmethod
    def common(cls, parts: Iterable["ColumnType"]) -> "ColumnType":
        distinct = set(parts)
        found, padded = {each.dtype for each in distinct}, any(each.padded for each in distinct)
        if len(found) == 1:
            return cls(found.pop(), padded)
        if found and found <= {TRUTH, *WHOLE}:
            return cls(WHOLE[WHOLE[1] in found], padded)
        return cls(NUMBER if all(t.is_numeric() or t == TRUTH for t in found) else TEXT, padded)


def types_in(source: Source, place: int) -> set[ColumnType]:
    """Where the file does not say, all of the column's values are read."""
    if source.text:
        return set(_parsed_types(source, place))
    dtype = source.dtype(place)
    return set() if dtype == pl.Null else {ColumnType.of(dtype)}


def _parsed_types(source: Source, place: int) -> Iterator[ColumnType]:
    for chunk in source.chunks([place]):
        values = parse_labels(chunk.to_series()).drop_nulls()
        numbers, unparsed = parse_numbers(values, source.decimal_comma)
        if unparsed.any():
            yield ColumnType(TEXT)
            return
        if (values := values.filter(numbers.is_not_null())).is_empty():
            continue
        dtype: pl.DataType = next(
            (t for t in WHOLE if not values.cast(t, strict=False).has_nulls()), NUMBER
        )
        if dtype == NUMBER and numbers.drop_nulls().is_in([0.0, 1.0]).all():
            dtype = dtype if values.str.contains(r"\d").any() else TRUTH
        yield ColumnType(dtype, dtype in WHOLE and values.str.contains(r"^0\d").any())
