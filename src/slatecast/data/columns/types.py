"""What a column's values are to an expression: numbers, text, truths or times."""

import polars as pl

from slatecast.data.columns.parsing import parse_labels, parse_numbers
from slatecast.data.readers.source import Source

NUMBER, TEXT, TIME = pl.Float64(), pl.String(), pl.Datetime("us")
_WHOLE = (pl.Int64(), pl.Int128())
_TIMES = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d")


def kinds(source: Source, place: int) -> set[pl.DataType]:
    """The types of a column's values. Where the file does not say, all of them are read."""
    dtype = source.dtype(place)
    if not source.text:
        return set() if dtype == pl.Null else {_widened(dtype)}
    found: set[pl.DataType] = set()
    for chunk in source.select([place]).collect_batches():
        values = parse_labels(chunk.to_series()).drop_nulls()
        numbers, unparsed = parse_numbers(values, source.decimal_comma)
        if unparsed.any():
            return {TEXT}
        if (values := values.filter(numbers.is_not_null())).is_empty():
            continue
        if whole := next((t for t in _WHOLE if not values.cast(t, strict=False).has_nulls()), None):
            found.add(whole)
        else:
            truths = values.str.to_lowercase().is_in(["true", "false"]).all()
            found.add(pl.Boolean() if truths else NUMBER)
    return found


def is_padded(source: Source, place: int) -> bool:
    """Whether a column of text has a number with a leading zero."""
    padded = pl.first().str.contains(r"^\s*0\d").any()
    return source.text and bool(source.select([place]).select(padded).collect().item())


def common(found: set[pl.DataType]) -> pl.DataType:
    if len(found) == 1:
        return next(iter(found))
    if found and found <= {pl.Boolean(), *_WHOLE}:
        return _WHOLE[_WHOLE[1] in found]
    return NUMBER if all(t.is_numeric() or t == pl.Boolean for t in found) else TEXT


def _widened(dtype: pl.DataType) -> pl.DataType:
    """A type in which sums and differences neither wrap nor underflow."""
    if isinstance(dtype, pl.Decimal):
        return NUMBER if dtype.scale else _WHOLE[1]
    if dtype.is_integer():
        return _WHOLE[dtype in (pl.UInt64, pl.Int128, pl.UInt128)]
    if dtype.is_float() or dtype == pl.Duration:
        return NUMBER
    if dtype in (pl.Date, pl.Datetime):
        return TIME
    return dtype if dtype.is_nested() or dtype == pl.Boolean else TEXT


def parse_times(raw: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Values as times in UTC, and which of them are neither ISO 8601 nor blank."""
    if raw.dtype in (pl.Date, pl.Datetime):
        zoned = getattr(raw.dtype, "time_zone", None)
        naive = raw.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if zoned else raw
        return naive.cast(TIME), pl.Series([], dtype=pl.Boolean)
    text = parse_labels(raw).str.replace(r"(\d)T", "${1} ").str.replace(" UTC$", "Z")
    dated = pl.when(pl.first().str.contains(r"^\d{4}-")).then(pl.first()).str
    offset = dated.to_datetime(_TIMES[0] + "%#z", time_unit="us", strict=False)
    plain = (dated.to_datetime(form, time_unit="us", strict=False) for form in _TIMES)
    times = (
        text.to_frame().select(pl.coalesce(*plain, offset.dt.replace_time_zone(None))).to_series()
    )
    return times, times.is_null() & text.is_not_null()
