"""How the kernels are compiled.

Numba's cache watches only the file of an entry point: after editing what it calls in another file,
delete `__pycache__`.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from numba import njit
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., object])


def entry(function: Function) -> Function:
    """Compile for calls from Python, on any thread."""
    compiled = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """Compile into the entry points that call it, which is quicker than compiling it alone."""
    return register_jitable(fastmath=False, error_model="numpy")(function)


def simd(function: Function) -> Function:
    """As `inner`, but free to reorder arithmetic and to assume that every number is finite."""
    return register_jitable(fastmath=True, error_model="numpy")(function)
