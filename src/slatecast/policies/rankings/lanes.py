"""A Numba type for 16 floats that stay in vector registers, with elementwise arithmetic.

With plain loops over the numbers, slot marginals take twice as long at 5 or 10 slots and four times
as long at 100: Numba vectorises each loop, but first checks that its arrays do not overlap. LLVM
splits these vectors to fit any processor.
"""

# mypy: disable-error-code="no-untyped-call, import-untyped"

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from slatecast.arrays import Floats

COUNT = 16
Lanes: TypeAlias = Floats

_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), COUNT), ir.IntType(32)
_FAST = ("fast",)


class _Type(types.Type):
    pass


_LANES = _Type("lanes")
register_model(_Type)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _row(context: Any, builder: Any, kinds: Any, table: Any, index: Any) -> Any:
    """The address of `table[index]`, in a C array of floats whose last axis has `COUNT`."""
    if isinstance(index.type, ir.Aggregate):
        parts = zip(cgutils.unpack_tuple(builder, index), kinds[1], strict=True)
    else:
        parts = zip([index], kinds[1:2], strict=True)
    place = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    array = context.make_array(kinds[0])(context, builder, table)
    first = cgutils.get_item_pointer(context, builder, kinds[0], array, [*place, place[0].type(0)])
    return builder.bitcast(first, _VECTOR.as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A number goes in every lane."""
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_VECTOR(None), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, COUNT)(None))


def _read(_: Any, table: Any, index: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row(context, builder, signature.args, *values), align=8)

    return _LANES(table, index), code


def _write(_: Any, table: Any, index: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _spread(context, builder, values[2], signature.args[2])
        builder.store(lanes, _row(context, builder, signature.args, *values[:2]), align=8)

    return types.none(table, index, value), code


def _total(_: Any, lanes: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR.element, [_VECTOR.element, _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{COUNT}f64"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [_VECTOR.element(0.0), *values], fastmath=_FAST)

    return types.float64(lanes), code


_intrinsic: Any = intrinsic
read: Callable[[Floats, int | tuple[int, int]], Lanes] = _intrinsic(_read)
write: Callable[[Floats, int | tuple[int, int], Lanes | float], None] = _intrinsic(_write)
total: Callable[[Lanes], float] = _intrinsic(_total)


def least(a: Lanes, b: float) -> Lanes:
    """Like all here, for compiled code only."""
    raise NotImplementedError


def _apply(instruction: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    a, b = map(partial(_spread, context, builder), values, signature.args)
    if instruction == "least":
        return builder.select(builder.fcmp_ordered("<", a, b), a, b)
    return getattr(builder, instruction)(a, b, flags=_FAST)


for _instruction, _functions in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub,),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv,),
    "least": (least,),
}.items():
    for _function in _functions:
        type_callable(_function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
        for _pair in (_Type, _Type), (_Type, types.Number), (types.Number, _Type):
            lower_builtin(_function, *_pair)(partial(_apply, _instruction))
