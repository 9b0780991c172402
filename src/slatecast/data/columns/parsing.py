"""Numbers, labels, ids and times, from the ways in which people write them."""

import polars as pl

#: R, databases and Hive write these three for a blank.
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0", "na": None, "null": None, "\\n": None}
#: What other programs write where they have no value.
_PLACEHOLDERS = ["na", "n/a", "#n/a", "<na>", "nan", "NaN", "NaT", "\\n", "-", "?"]
_PLACEHOLDERS += ["null", "(null)", "<null>", "none", "(none)", "nil", "undefined"]
#: A letter is a truth only beside its opposite. Beside `m`, `f` is something else.
_LETTERS = ({"t": "1", "f": "0"}, {"y": "1", "n": "0"})
_SPACES = " \t\n\v\f\r"
TIME = pl.Datetime("us")
_TIMES = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d")


def parse_numbers(raw: pl.Series, decimal_comma: bool = False) -> tuple[pl.Series, pl.Series]:
    """Values as float64, and which of them are neither numbers nor blank. Durations are seconds."""
    if raw.dtype == pl.Duration:
        raw = raw.dt.total_seconds(fractional=True)
    if raw.dtype in (pl.Float32, pl.Int32, pl.Int64) and not raw.null_count():
        raw = pl.Series(raw.name, raw.to_numpy().astype(float))  # into memory that is reused
    if raw.dtype.is_numeric() or raw.dtype in (pl.Boolean, pl.Null):
        return raw.cast(pl.Float64), pl.Series([], dtype=pl.Boolean)
    text = raw.cast(pl.String)
    if not text.head(9).cast(pl.Int64, strict=False).has_nulls():  # whole numbers parse fastest
        whole = text.cast(pl.Int64, strict=False)
        if whole.null_count() == text.null_count():
            return parse_numbers(whole)
    if decimal_comma and _may_have(text, "."):
        # 1.000 may be one or a thousand, so it must not parse. 1.000,5 is plain.
        text = text.str.replace(r"^\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*%?\s*$", "?")
        grouped = text.str.contains(r"^\s*[-+]?\d{1,3}(\.\d{3})+,")
        text = text.str.replace_all(".", "", literal=True).zip_with(grouped.fill_null(False), text)
    text = text.str.replace(",", ".", literal=True) if decimal_comma else text
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        text = parse_labels(text).str.to_lowercase().replace(_WORDS).str.replace("^−", "-")
        for pair in _LETTERS:
            text = text.replace(pair) if text.is_in([*pair]).all() else text
        grouped = text.str.contains(r"^[-+]?\d{1,3}(,\d{3})+\.\d+$").fill_null(False)
        text = text.str.replace_all(",", "", literal=True).zip_with(grouped, text)
        numbers = text.str.replace(r"(\d)\s*%$", "${1}e-2").cast(pl.Float64, strict=False)
    return numbers, numbers.is_null() & text.is_not_null()


def parse_labels(raw: pl.Series, padded: bool = True) -> pl.Series:
    """Values as text, with null for a blank."""
    if raw.dtype.is_float():  # pandas turns whole numbers into floats beside a blank
        return raw.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if raw.dtype == pl.Duration:
        return raw.dt.to_string()
    text = raw.bin.encode("hex") if raw.dtype == pl.Binary else raw.cast(pl.String)
    text = text.str.strip_chars() if padded and _may_have(text, _SPACES) else text
    return text.replace("", None) if text.str.len_bytes().min() == 0 else text


def are_plain_ids(raw: pl.Series, padded: bool) -> bool:
    """Whether they are text in which `parse_ids` and `rounded_ids` would find nothing."""
    return raw.dtype == pl.String and not _may_have(raw, "." + _SPACES * padded)


def parse_ids(raw: pl.Series, padded: bool) -> pl.Series:
    """As labels, where 1.0 and 1.00 are 1."""
    text = parse_labels(raw, padded)
    fractions = text.str.contains(".", literal=True).any()
    return text.str.replace(r"^(-?\d+)\.0+$", "${1}") if fractions else text


def is_placeholder(labels: pl.Series, *more: str) -> pl.Series:
    """Which are blank, or a word for a blank."""
    words = [case(w) for w in (*_PLACEHOLDERS, *more) for case in (str, str.upper, str.title)]
    return labels.is_in(words).fill_null(True)


def is_value(raw: pl.Series, text: str) -> pl.Series:
    """Which ids are the one that a user typed. An empty text or `null` stands for a blank too."""
    ids, typed = parse_ids(raw, padded=True), parse_ids(pl.Series([text]), padded=True)
    return ids.eq_missing(typed) | (ids.is_null() & is_placeholder(typed))


def rounded_ids(raw: pl.Series) -> pl.Series:
    """Which ids have been through a float that is too short for them."""
    if raw.dtype.is_float():
        return raw.abs().fill_nan(None) >= 2 ** (53 if raw.dtype == pl.Float64 else 24)
    if raw.dtype == pl.String and _may_have(raw, "+"):
        return raw.str.contains(r"^\d\.\d+[eE]\+\d\d$")
    return pl.Series([], dtype=pl.Boolean)


def parse_times(raw: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Values as times in UTC, and which of them are neither blank nor written year first."""
    if raw.dtype in (pl.Date, pl.Datetime):
        zoned = getattr(raw.dtype, "time_zone", None)
        naive = raw.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if zoned else raw
        return naive.cast(TIME), pl.Series([], dtype=pl.Boolean)
    text = parse_labels(raw).str.replace(r"(\d)T", "${1} ").str.replace(" UTC$", "Z")
    dashed = pl.first().str.replace_all("/", "-", literal=True)
    dated = pl.when(pl.first().str.contains(r"^\d{4}[-/]")).then(dashed)
    plain = (dated.str.to_datetime(form, time_unit="us", strict=False) for form in _TIMES)
    zoned = (
        dated.str.to_datetime(form + "%#z", time_unit="us", strict=False).dt.replace_time_zone(None)
        for form in _TIMES[:2]
    )
    times = text.to_frame().select(pl.coalesce(*plain, *zoned)).to_series()
    return times, times.is_null() & ~is_placeholder(text)


def _may_have(text: pl.Series, marks: str) -> bool:
    """Whether any value has one of the marks, or is not ASCII. One search beats one a value."""
    joined: str = text.str.join("").item()
    return not joined.isascii() or any(mark in joined for mark in marks)
