"""JSON: an object a line, or one array of objects."""

import codecs
import io
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from slatecast.data.readers.files import File, opened
from slatecast.data.readers.held import ARRAYS, Held
from slatecast.data.readers.parts import in_parts
from slatecast.data.readers.source import Source, reading, scanned
from slatecast.data.readers.text import blocks
from slatecast.errors import InputError

#: Polars takes minutes to type a value that is nested a thousand deep.
DEEPEST = 64
_OTHER_BYTES = bytes(set(range(256)) - set(b"[]{}\n"))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_FIRST_LINES = 200
#: Past this length, a pattern is slower than typing the lines.
_LONGEST_PATTERN = 10_000
_WHOLE = r"-?[0-9]{1,18}"
_SCALARS = {
    pl.Int64: _WHOLE,
    pl.Float64: rf"{_WHOLE}(?:[.eE][-+0-9eE]+)?",
    pl.Boolean: "true|false",
    pl.String: r'"(?:[^"\\]|\\.)*"',
}


def read(name: str, file: File, keys: Mapping[str, str | None], held: Held) -> Source:
    with opened(file) as stream:
        is_array = stream.read(4_096).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
    if is_array:
        content = held.read(name, ARRAYS, file).removeprefix(codecs.BOM_UTF8)
        check_depth(name, content.replace(b"\n", b""))
        return scanned(name, pl.read_json(content, infer_schema_length=None).lazy(), keys)
    with reading(name, explain := partial(find_bad_line, name, file)):
        schema = _schema(name, file)
    if {"_label_cost", "_outcomes"} & set(schema):
        raise InputError(f"{name} has the keys of Vowpal Wabbit's logs.\nPass --format dsjson.")

    def parts() -> Iterator[pl.LazyFrame]:
        return (pl.scan_ndjson(block, schema=schema) for block in blocks(name, file))

    return replace(in_parts(name, schema, keys, parts), explain=explain)


def _schema(name: str, file: File) -> pl.Schema:
    """Of all lines. Typing one costs twice as much as reading it, so most are only matched."""
    typed = pl.DataFrame()

    def unlike(lines: pl.Series) -> pl.Series:
        pattern = _pattern(pl.Struct(typed.schema))
        if len(pattern) < _LONGEST_PATTERN:
            with suppress(pl.exceptions.ComputeError):  # too large once compiled
                return lines.filter(~lines.str.contains(rf"^[ \t]*(?:{pattern})?[ \t]*$"))
        return lines

    for block in blocks(name, file):
        lines = pl.read_lines(block).to_series()
        for some in (lines[:_FIRST_LINES], lines[_FIRST_LINES:]):
            if text := "\n".join(unlike(some).to_list()).strip().encode():
                check_depth(name, text)
                found = pl.scan_ndjson(text, infer_schema_length=None).collect_schema()
                typed = pl.concat([typed, pl.DataFrame(schema=found)], how="diagonal_relaxed")
    if not typed.width:
        raise pl.exceptions.NoDataError
    return typed.schema


def _pattern(dtype: Any) -> str:
    """A regular expression for values that have no key or type beyond `dtype`."""
    if dtype == pl.Struct:
        pairs = "|".join(
            f"{pl.escape_regex(json.dumps(each.name, ensure_ascii=False))} *: *"
            + _pattern(each.dtype)
            for each in dtype.fields
        )
        own = rf"\{{ *(?:(?:{pairs}) *(?:, *)?)*\}}"
    elif dtype == pl.List:
        own = rf"\[ *(?:{_pattern(dtype.inner)} *(?:, *)?)*\]"
    else:
        own = _SCALARS.get(dtype.base_type(), "null")
    return f"(?:null|{own})"


def check_depth(name: str, lines: bytes) -> None:
    marks = np.frombuffer(b"\n" + lines.translate(None, _OTHER_BYTES), np.uint8)
    depths, starts = _STEPS[marks].cumsum(), np.flatnonzero(marks == ord("\n"))
    if (np.maximum.reduceat(depths, starts) - depths[starts]).max() > DEEPEST:
        raise InputError(
            f"{name} has a value nested more than {DEEPEST} deep, the most allowed.\n"
            "Export only the keys that the job needs."
        )


def find_bad_line(name: str, file: File) -> None:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON, where a blank is null")

    lines = (line for block in blocks(name, file) for line in io.BytesIO(block))
    for number, line in enumerate(map(bytes.decode, lines), 1):
        try:
            json.loads(line.strip() or "{}", parse_constant=refuse)
        except ValueError as error:
            raise InputError(
                f"{name}, line {number} is not one JSON object: {getattr(error, 'msg', error)}."
                "\nWrite each object on one line. If the file is truncated, export it again."
            ) from None
