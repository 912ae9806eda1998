"""SIMD intrinsics on four doubles, for loops over states that are too short for the compiler to vectorise.

Most functions here are one or two machine instructions, which LLVM splits where registers are narrower. The disk cache
does not notice a change in this file: after one, delete the cached kernels.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from oddsmith._base.arrays import Floats
from oddsmith._kernels.compiler import inlined

SIMD_WIDTH = 4

_VECTOR = ir.VectorType(ir.DoubleType(), SIMD_WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), SIMD_WIDTH)
_SHUFFLE_MASK = ir.VectorType(ir.IntType(32), SIMD_WIDTH)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_LEAST_EXPONENT = -700.0
_ROUNDER = 1.5 * 2.0**52 + 1023
"""Adding this to a whole number leaves it, plus the exponent's bias, in the lowest bits."""


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("oddsmith.simd")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_REGISTER, _POINTER = _VectorType(), types.CPointer(types.float64)  # type: ignore[attr-defined]
_SQUARE = types.UniTuple(_REGISTER, SIMD_WIDTH)  # type: ignore[attr-defined]


def _instruction(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function of an LLVM builder and its operands into one that kernels can call."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        typed = result(*arguments), lambda context, builder, signature, operands: emit(builder, *operands)
        by_count = (lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed, lambda _, a, b, c, d: typed)
        return intrinsic(by_count[len(arguments) - 1])

    return define


def _address(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return context.make_array(array)(context, builder, operands[0]).data

    return (_POINTER(array), emit) if array.layout == "C" and array.dtype == types.float64 else None


address: Callable[..., Any] = intrinsic(_address)
"""A pointer to an array's numbers. It does not keep the array alive, so take it only of a kernel's arguments."""


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        place = builder.gep(context.make_array(array)(context, builder, operands[0]).data, [operands[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.bitcast(place, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))])
        return context.get_dummy_value()

    return types.void(array, types.intp), emit


prefetch: Callable[..., Any] = intrinsic(_prefetch)
"""Start to bring an item of a contiguous array into the cache. An index out of range does no harm."""


@_instruction(_POINTER, _POINTER, types.intp)
def advance(builder: Any, pointer: Any, count: Any) -> Any:
    return builder.gep(pointer, [count])


@_instruction(_REGISTER, _POINTER, types.intp)
def load(builder: Any, pointer: Any, at: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(pointer, [at]), _VECTOR.as_pointer()), align=8)


@_instruction(types.none, _POINTER, types.intp, _REGISTER)
def store(builder: Any, pointer: Any, at: Any, value: Any) -> Any:
    builder.store(value, builder.bitcast(builder.gep(pointer, [at]), _VECTOR.as_pointer()), align=8)


def _store_singles(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        place = builder.gep(context.make_array(array)(context, builder, operands[0]).data, [operands[1]])
        kind = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
        builder.store(builder.fptrunc(operands[2], kind), builder.bitcast(place, kind.as_pointer()), align=4)
        return context.get_dummy_value()

    is_fit = array.layout == "C" and array.dtype == types.float32
    return (types.void(array, types.intp, _REGISTER), emit) if is_fit else None


store_singles: Callable[..., Any] = intrinsic(_store_singles)
"""Round a register to single precision, and write it at a flat index of an array."""


def _shuffled(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(_SHUFFLE_MASK, order))


@_instruction(_REGISTER, types.float64)
def broadcast(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), number, ir.IntType(32)(0))
    return _shuffled(builder, first, [0] * SIMD_WIDTH)


@_instruction(_REGISTER, _REGISTER, types.intp)
def broadcast_lane(builder: Any, value: Any, lane: Any) -> Any:
    first = builder.insert_element(value, builder.extract_element(value, lane), ir.IntType(32)(0))
    return _shuffled(builder, first, [0] * SIMD_WIDTH)


@_instruction(_SQUARE, _REGISTER, _REGISTER, _REGISTER, _REGISTER)
def transposed(builder: Any, *rows: Any) -> Any:
    """The columns of the square that has these rows."""

    def mixed(pair: tuple[Any, ...], order: list[int]) -> Any:
        return builder.shuffle_vector(*pair, ir.Constant(_SHUFFLE_MASK, order))

    pairs = [(mixed(rows[:2], order), mixed(rows[2:], order)) for order in ([0, 4, 2, 6], [1, 5, 3, 7])]
    return cgutils.pack_array(builder, [mixed(pair, half) for half in ([0, 1, 4, 5], [2, 3, 6, 7]) for pair in pairs])


@_instruction(types.float64, _REGISTER)
def horizontal_sum(builder: Any, value: Any) -> Any:
    for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
        value = builder.fadd(value, _shuffled(builder, value, order))
    return builder.extract_element(value, ir.IntType(32)(0))


@_instruction(_REGISTER, _REGISTER, _REGISTER)
def add(builder: Any, first: Any, second: Any) -> Any:
    return builder.fadd(first, second)


@_instruction(_REGISTER, _REGISTER, _REGISTER)
def multiply(builder: Any, first: Any, second: Any) -> Any:
    return builder.fmul(first, second)


def _call(builder: Any, name: str, *operands: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(operands))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{SIMD_WIDTH}f64"), operands)


@_instruction(_REGISTER, _REGISTER, _REGISTER, _REGISTER)
def multiply_add(builder: Any, first: Any, second: Any, third: Any) -> Any:
    return _call(builder, "fmuladd", first, second, third)


@_instruction(_REGISTER, _REGISTER, _REGISTER)
def maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@_instruction(_REGISTER, _REGISTER, _REGISTER, _REGISTER, _REGISTER)
def where_greater(builder: Any, value: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", value, bound), then, otherwise)


def _as_exponent(builder: Any, value: Any) -> Any:
    """Move the lowest bits of each number into the exponent of a number whose mantissa is 0."""
    shifted = builder.shl(builder.bitcast(value, _INTEGERS), ir.Constant(_INTEGERS, [52] * SIMD_WIDTH))
    return builder.bitcast(shifted, _VECTOR)


as_exponent = _instruction(_REGISTER, _REGISTER)(_as_exponent)


@_instruction(_REGISTER, _REGISTER)
def exp(builder: Any, value: Any) -> Any:
    """exp(x) = 2^n * exp(x - n ln 2), for x of at most 0. It is 0 below -700, and keeps NaN."""

    def constant(number: float) -> Any:
        return ir.Constant(_VECTOR, [number] * SIMD_WIDTH)

    n = _call(builder, "floor", _call(builder, "fmuladd", value, constant(1 / math.log(2)), constant(0.5)))
    rest = _call(builder, "fmuladd", n, constant(-math.log(2)), value)
    series = constant(_TAYLOR[0])
    for coefficient in _TAYLOR[1:]:
        series = _call(builder, "fmuladd", series, rest, constant(coefficient))
    result = builder.fmul(series, _as_exponent(builder, builder.fadd(n, constant(_ROUNDER))))
    return builder.select(builder.fcmp_ordered("<", value, constant(_LEAST_EXPONENT)), constant(0.0), result)


@inlined
def transpose(source: Floats, n_rows: int, n_columns: int, target: Floats) -> None:
    """Write source[:n_rows, :n_columns].T into the corner of `target`."""
    width = source.shape[1]
    stride = target.shape[1]
    whole_rows = n_rows - n_rows % SIMD_WIDTH
    whole_columns = n_columns - n_columns % SIMD_WIDTH
    for i in range(0, whole_rows, SIMD_WIDTH):
        for j in range(0, whole_columns, SIMD_WIDTH):
            old = advance(address(source), i * width + j)
            new = advance(address(target), j * stride + i)
            a, b, c, d = transposed(load(old, 0), load(old, width), load(old, 2 * width), load(old, 3 * width))
            store(new, 0, a)
            store(new, stride, b)
            store(new, 2 * stride, c)
            store(new, 3 * stride, d)
    for j in range(whole_columns, n_columns):
        for i in range(whole_rows):
            target[np.uint64(j), i] = source[i, np.uint64(j)]
    for i in range(whole_rows, n_rows):
        for j in range(n_columns):
            target[j, np.uint64(i)] = source[np.uint64(i), j]
