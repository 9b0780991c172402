"""Typed dataclasses as plain data and arrays, and back. No pickle.

Reading follows the type that the reader expects, so a file names fields and never a class.
Unknown keys are ignored, and a missing one takes its default.
"""

import io
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar, get_origin

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

T = TypeVar("T")
#: The arrays of each type, end to end: an archive is slow to open thousands of its own.
Pools = Mapping[str, NDArray[Any]]


def flatten(value: object) -> tuple[Any, Pools]:
    """Plain data, in which an array is its type, its shape and where it starts in its pool."""
    pools: dict[str, list[NDArray[Any]]] = defaultdict(list)
    ends: dict[str, int] = defaultdict(int)

    def plain(value: object) -> object:
        match value:
            case np.generic():
                return value.item()
            case np.ndarray() if value.dtype.kind in "biuf":
                pools[kind := value.dtype.name].append(value.ravel())
                ends[kind] += value.size
                return {"$array": kind, "shape": value.shape, "start": ends[kind] - value.size}
            case pl.Series():
                return value.to_frame()
            case pl.DataFrame():
                return np.frombuffer(value.write_ipc(None).getvalue(), np.uint8)
            case Mapping():
                return dict(value)
        raise TypeError(f"a {type(value).__name__} is not plain data")

    flat = msgspec.to_builtins(value, enc_hook=plain, builtin_types=[bytes])
    return _paired(flat), {kind: np.concatenate(parts) for kind, parts in pools.items()}


def _paired(flat: Any) -> Any:
    """JSON's keys are text, so a dictionary with other keys becomes a list of pairs."""
    if isinstance(flat, list | tuple):
        return [*map(_paired, flat)]
    if not isinstance(flat, dict):
        return flat
    if all(isinstance(key, str) and key != "$pairs" for key in flat):
        return {key: _paired(each) for key, each in flat.items()}
    return {"$pairs": [[key, _paired(each)] for key, each in flat.items()]}


def with_arrays(flat: Any, pools: Pools) -> Any:
    """Plain data with each array in its place."""
    match flat:
        case {"$array": str(kind), "shape": [*shape], "start": int(start)}:
            return pools[kind][start : start + math.prod(shape)].reshape(shape)
        case {"$pairs": [*pairs]}:
            return {tuple(k) if isinstance(k, list) else k: with_arrays(v, pools) for k, v in pairs}
        case dict():
            return {key: with_arrays(each, pools) for key, each in flat.items()}
        case list():
            return [with_arrays(each, pools) for each in flat]
    return flat


def convert(plain: Any, kind: type[T]) -> T:
    """Plain data and arrays as a `kind`. Raises a `ValueError` that names what does not fit."""

    def tabular(kind: Any, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            raise TypeError(f"Expected an array, got {type(value).__name__}")
        if (get_origin(kind) or kind) not in (pl.DataFrame, pl.Series):
            return value
        frame = pl.read_ipc(io.BytesIO(value.tobytes()))
        return frame.to_series() if kind is pl.Series else frame

    try:
        return msgspec.convert(plain, kind, dec_hook=tabular)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


@dataclass(frozen=True)
class Stored:
    """A model in a file, which may outlive the code that reads its form."""

    form: str
    version: int
    #: Plain data and arrays.
    data: Any


@dataclass(frozen=True)
class Form(Generic[T]):
    """How one kind of model is stored. Raise `version` when its fields change their meaning."""

    name: str
    version: int
    #: Its type. In a union, all but None must be tagged `msgspec.Struct`s.
    kind: Any

    def store(self, model: T) -> Stored:
        return Stored(self.name, self.version, with_arrays(*flatten(model)))

    def reads(self, stored: Stored) -> bool:
        return (stored.form, stored.version) == (self.name, self.version)

    def read(self, stored: Stored) -> T:
        model: T = convert(stored.data, self.kind)
        return model


def pack(value: object) -> bytes:
    """For another process of the same job, which has the same classes."""
    kind, (flat, pools) = type(value), flatten(value)
    buffers = {name: pool.data for name, pool in pools.items()}
    return msgspec.msgpack.encode([f"{kind.__module__}:{kind.__qualname__}", flat, buffers])


def unpack(packed: bytes) -> Any:
    kind, flat, buffers = msgspec.msgpack.decode(packed, type=tuple[str, Any, dict[str, bytearray]])
    pools = {name: np.frombuffer(buffer, name) for name, buffer in buffers.items()}
    plain = with_arrays(flat, pools)
    return None if plain is None else convert(plain, resolve_name(kind))
