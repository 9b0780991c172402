"""Dataclasses from parsed JSON, checked against their annotations."""

import math
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

_hints = cache(get_type_hints)


class Mismatch(ValueError):
    """Names the place in the JSON that is missing, or holds the wrong kind of value."""


def decode(kind: Any, value: Any, place: str = "") -> Any:
    """`value` as a `kind`. Unknown keys are ignored, so that a schema can gain some."""
    origin, args = get_origin(kind), get_args(kind)
    if kind is Any or (value is None and NoneType in args):
        return value
    if origin in (UnionType, Union):
        return decode(args[0], value, place)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        hints, prefix = _hints(kind), f"{place}." if place else ""
        needed = (f.name for f in fields(kind) if f.default is f.default_factory is MISSING)
        if absent := [name for name in needed if name not in value]:
            raise Mismatch(f"{prefix}{absent[0]} is missing")
        return kind(
            **{n: decode(of, value[n], prefix + n) for n, of in hints.items() if n in value}
        )
    if origin is list and isinstance(value, list):
        return [decode(args[0], each, f"{place}[{i}]") for i, each in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: decode(args[1], each, f"{place}[{key!r}]") for key, each in value.items()}
    if kind is float and type(value) in (int, float) and abs(value) <= math.nextafter(math.inf, 0):
        return float(value)
    if value in args if origin is Literal else kind is not float and type(value) is kind:
        return value
    raise Mismatch(f"{place} cannot be {repr(value)[:40]}")
