"""JSON: an object a line, or one array of objects.

A first pass finds the keys and types of all lines, and Polars then reads with those. Its own
search takes three times the CPU of msgspec's check, and fails on a key whose type varies.
"""

import codecs
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from typing import Annotated, Any, TypeAlias

import msgspec
import polars as pl

from slatecast.data.readers.blocks import blocks
from slatecast.data.readers.files import File, Partition, opened
from slatecast.data.readers.limits import ARRAYS, MemoryBudget
from slatecast.data.readers.source import DEEPEST, Source, first_line, reading, streamed
from slatecast.errors import InputError

#: What a key has held: None, bool, int, float, a list of one shape, or a dict of shapes. It is
#: `str` for text and for values of several types, which are read as their text.
Shape: TypeAlias = Any

#: An inner object with more keys is a map, such as a score for each item, and is read as text.
_MOST_KEYS = 1_000
#: How much is checked at once, and searched in Python if it has a new key or type.
_SEARCHED_BYTES = 16_384
_TYPES = {None: pl.Null, bool: pl.Boolean, int: pl.Int64, float: pl.Float64, str: pl.String}
#: All up to the next NaN or infinity that is not in a string, as Python and C write them.
_NOT_FINITE = re.compile(
    rb'((?:[^"nNiI-]++|"(?:[^"\\\n]++|\\.)*+"|null|-(?=\d))*+)'
    rb"(?:(?i:(-?nan(?:\(ind\))?)|(-?)(inf(?:inity)?)))?"
)
#: An escaped backslash or emoji, or else half an emoji, as when text is cut to a length.
_ESCAPES = re.compile(rb"\\(?:(\\|ud[89ab]..\\ud[c-f]..)|ud[89a-f]..)", re.IGNORECASE)
#: It stands in for infinity, which JSON lacks.
_LARGEST = sys.float_info.max


def read(name: str, file: File, keys: Partition, budget: MemoryBudget) -> Source:
    with opened(file) as stream:
        is_array = stream.read(4_096).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
    lines: Callable[[], Iterable[bytes]] = partial(blocks, name, file)
    survey = _KeySurvey()
    with reading(name, explain := None if is_array else partial(_find_bad_line, name, file)):
        if is_array:
            content = budget.read(name, ARRAYS, file).removeprefix(codecs.BOM_UTF8)
            lines = partial(iter, [survey.leniently(_as_lines, content)])
        for block in lines():
            survey.leniently(survey.add, block)
        if not survey.shape:
            raise pl.exceptions.NoDataError
    if {"_label_cost", "_outcomes"} & set(survey.shape):
        raise InputError(f"{name} has the keys of Vowpal Wabbit's logs.\nPass --format dsjson.")
    schema = pl.Schema({key: _dtype(shape) for key, shape in survey.shape.items()})
    is_strict = survey.is_strict

    def parts(_: object) -> Iterator[pl.LazyFrame]:
        for block in filterfalse(bytes.isspace, lines()):
            if is_strict:
                yield pl.scan_ndjson(block, schema=schema)
            else:
                rows = pl.scan_ndjson(mended(block), schema=schema)
                yield rows.select(_infinite(pl.nth(n), t) for n, t in enumerate(schema.dtypes()))

    return replace(streamed(name, schema, keys, parts), explain=explain)


def mended(text: bytes) -> bytes:
    """Valid JSON, with null for NaN, the largest number for infinity, and no half characters."""

    def mend(match: re.Match[bytes]) -> bytes:
        before, nan, sign, infinity = match.groups()
        return before + (b"null" if nan else b"%b%a" % (sign, _LARGEST) if infinity else b"")

    return _ESCAPES.sub(
        lambda escape: escape[0] if escape[1] else b"?", _NOT_FINITE.sub(mend, text)
    )


def _infinite(values: pl.Expr, dtype: Any) -> pl.Expr:
    if dtype == pl.List:
        return values.list.eval(_infinite(pl.element(), dtype.inner))
    if dtype == pl.Struct:
        return values.struct.with_fields(_infinite(pl.field(f.name), f.dtype) for f in dtype.fields)
    if dtype == pl.Float64:
        return values.replace([-_LARGEST, _LARGEST], [-float("inf"), float("inf")])
    return values


def _as_lines(array: bytes) -> bytes:
    each = msgspec.json.decode(array, type=list[msgspec.Raw])
    return b"\0".join(each).translate(bytes.maketrans(b"\0\n\r", b"\n  "))


class _KeySurvey:
    def __init__(self) -> None:
        self.shape: dict[str, Shape] = {}
        #: Whether all so far was valid JSON, without NaN or infinity.
        self.is_strict = True
        self._decoder = msgspec.json.Decoder(_checked(self.shape))

    def leniently(self, step: Callable[[bytes], Any], text: bytes) -> Any:
        if self.is_strict:
            try:
                return step(text)
            except ValueError:
                self.is_strict = False
        return step(mended(text))

    def add(self, block: bytes) -> None:
        start = 0
        while start < len(block):
            end = block.find(b"\n", start + _SEARCHED_BYTES) + 1 or len(block)
            lines, start = block[start:end], end
            try:
                self._decoder.decode_lines(lines)
            except msgspec.ValidationError:
                for line in filter(bytes.strip, lines.split(b"\n")):
                    self.shape = _widened(self.shape, _object(line), 0)
                self._decoder = msgspec.json.Decoder(_checked(self.shape))


def _object(line: bytes) -> dict[str, Any]:
    found = msgspec.json.decode(line)
    if not isinstance(found, dict):
        raise ValueError(f"it holds a {type(found).__name__} where an object should be")
    return found


def _widened(shape: Shape, value: Any, depth: int) -> Shape:
    """The narrowest shape that holds this one and the value."""
    if depth > DEEPEST:
        raise RecursionError
    if value is None or shape is str:
        return shape
    if isinstance(value, dict) and isinstance(shape, dict | None):
        shape = shape or {}
        for key, inner in value.items():
            shape[key] = _widened(shape.get(key), inner, depth + 1)
        return str if depth and len(shape) > _MOST_KEYS else shape
    if isinstance(value, list) and isinstance(shape, list | None):
        (each,) = shape or [None]
        for inner in value:
            each = _widened(each, inner, depth + 1)
        return [each]
    kind = str if isinstance(value, int) and not -(2**63) <= value < 2**63 else type(value)
    if kind in (bool, int, float) and shape in (None, kind):
        return kind
    return float if (shape, kind) in ((int, float), (float, int)) else str


def _checked(shape: Shape) -> Any:
    """The type with which msgspec accepts only the values that fit a shape."""
    if shape is str:
        return msgspec.Raw

    def optional(inner: Shape) -> Any:
        return _checked(inner) if inner in (None, str) else _checked(inner) | None

    if isinstance(shape, dict):
        names = {f"key{number}": key for number, key in enumerate(shape)}
        # msgspec cannot name a key that JSON escapes. Such lines are searched in Python.
        names = {n: key for n, key in names.items() if not re.search(r'["\\\0-\x1f]', key)}
        fields = [(name, optional(shape[key]), None) for name, key in names.items()]
        return msgspec.defstruct("Line", fields, rename=names, forbid_unknown_fields=True, gc=False)
    if isinstance(shape, list):
        return tuple[optional(shape[0]), ...]  # type: ignore[misc]
    return Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] if shape is int else shape


def _dtype(shape: Shape) -> Any:
    if isinstance(shape, dict):
        fields = {key: _dtype(inner) for key, inner in shape.items()}
        return pl.Struct(fields) if fields else pl.String
    return pl.List(_dtype(shape[0])) if isinstance(shape, list) else _TYPES[shape]


def _find_bad_line(name: str, file: File) -> None:
    lines = (line for block in blocks(name, file) for line in io.BytesIO(block))
    for number, line in enumerate(lines, 1):
        try:
            _object(mended(line).strip() or b"{}")
        except ValueError as error:
            raise bad_line(name, number, line, error) from None


def bad_line(name: str, number: int, line: bytes, error: Exception) -> InputError:
    line.decode()  # another encoding has an error of its own
    cause = first_line(error).replace("Input data was truncated", "it does not end there")
    return InputError(
        f"{name}, line {number} is not one JSON object: {cause}.\n"
        "Write an object a line, or one array of them. If the file is truncated, export it again."
    )
