"""Plain data as JSON and arrays: for files, and for what a cluster sends back. No pickle."""

import io
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl


def flatten(value: Any, arrays: dict[str, Any], name: Callable[[type], str]) -> Any:
    """`value` as JSON, with its arrays moved to `arrays`. `name` names the classes in it."""

    def stored(array: Any) -> str:
        arrays[key := f"a{len(arrays)}"] = array
        return key

    def flat(value: Any) -> Any:
        match value:
            case Enum():
                return ["enum", name(type(value)), value.name]
            case np.generic():
                return value.item()
            case None | int() | float() | str():
                return value
            case np.ndarray():
                return ["array", stored(value)]
            case pl.DataFrame():
                return ["frame", stored(np.frombuffer(value.write_ipc(None).getvalue(), np.uint8))]
            case pl.Series():
                return ["series", flat(value.to_frame())]
            case tuple() if hasattr(value, "_asdict"):
                own = {key: flat(each) for key, each in value._asdict().items()}
                return ["object", name(type(value)), own]
            case frozenset():
                return ["set", *sorted(map(flat, value), key=str)]
            case list() | tuple():
                return ["list" if isinstance(value, list) else "tuple", *map(flat, value)]
            case dict():
                return ["dict", *([flat(key), flat(each)] for key, each in value.items())]
        if not is_dataclass(value):
            raise TypeError(f"a {type(value).__name__} is not plain data")
        own = {
            field.name: flat(getattr(value, field.name)) for field in fields(value) if field.init
        }
        return ["object", name(type(value)), own]

    return flat(value)


def rebuild(flat: Any, arrays: Mapping[str, Any], named: Callable[[str], Any]) -> Any:
    """The inverse of `flatten`. `named` decides which classes can be built."""

    def built(flat: Any) -> Any:
        match flat:
            case ["enum", name, member]:
                return named(name)[member]
            case ["array", key]:
                return arrays[key]
            case ["frame", key]:
                return pl.read_ipc(arrays[key].tobytes())
            case ["series", frame]:
                return built(frame).to_series()
            case ["list", *items]:
                return [*map(built, items)]
            case ["tuple", *items]:
                return (*map(built, items),)
            case ["set", *items]:
                return frozenset(map(built, items))
            case ["dict", *pairs]:
                return {built(key): built(each) for key, each in pairs}
            case ["object", name, own]:
                return named(name)(**{key: built(each) for key, each in own.items()})
        return flat

    return built(flat)


def pooled(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """A long array for each type, and an index: an archive is slow to open thousands of arrays."""
    pools: dict[str, list[Any]] = {}
    index = {}
    for key, array in arrays.items():
        pools.setdefault(array.dtype.name, []).append(array.ravel())
        index[key] = array.dtype.name, array.shape
    joined = {kind: np.concatenate(parts) for kind, parts in pools.items()}
    return joined | {"index": np.frombuffer(json.dumps(index).encode(), np.uint8)}


def unpooled(pools: Mapping[str, Any]) -> dict[str, Any]:
    index, arrays = json.loads(pools["index"].tobytes()), {}
    left = {kind: pools[kind] for kind in {kind for kind, _ in index.values()}}
    for key, (kind, shape) in index.items():
        size = math.prod(shape)
        arrays[key], left[kind] = left[kind][:size].reshape(shape), left[kind][size:]
    return arrays


def home_of(kind: type) -> str:
    """Where a class is in the package, as in `data.profile:Spread`."""
    return f"{kind.__module__.removeprefix('slatecast.')}:{kind.__qualname__}"


def class_at(home: str) -> Any:
    module, _, kind = home.partition(":")
    return getattr(import_module(f"slatecast.{module}"), kind)


def pack(value: Any) -> bytes:
    """For another process of the same job: classes go by where they are in this version."""
    arrays: dict[str, Any] = {}
    text = json.dumps(flatten(value, arrays, home_of))
    file = io.BytesIO()
    described = np.frombuffer(text.encode(), np.uint8)
    np.savez(file, allow_pickle=False, text=described, **pooled(arrays))
    return file.getvalue()


def unpack(packed: bytes) -> Any:
    with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
        return rebuild(json.loads(arrays["text"].tobytes()), unpooled(arrays), class_at)
