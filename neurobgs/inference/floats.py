"""Sixteen float32 values as one Numba value: a portable LLVM vector with + − × ÷.

Numba does not vectorise loops as short as a tile's rows, so the CRF's kernels say what they mean.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # Numba's types count the first argument, which callers omit.

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class Floats(types.Type):
    def __init__(self) -> None:
        super().__init__("Floats")


floats = Floats()
register_model(Floats)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


def _vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """The value itself, or a number in every lane."""
    if kind == floats:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`array.flat[index : index + LANES]` of a contiguous float32 array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return floats(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _vector(context, builder, value, arguments[2])
        builder.store(vector, _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, value), generate


def _lanewise(emit: Callable[..., Any]) -> Any:
    @intrinsic
    def function(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            a, b = arguments
            return emit(
                builder, _vector(context, builder, left, a), _vector(context, builder, right, b)
            )

        return floats(left, right), generate

    return function


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    function = _lanewise(lambda ops, a, b: getattr(ops, instruction)(a, b, flags=["contract"]))
    overload(symbol)(lambda a, b: (lambda a, b: function(a, b)) if floats in (a, b) else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
minimum = _lanewise(lambda ops, a, b: ops.select(ops.fcmp_ordered("<", a, b), a, b))
maximum = _lanewise(lambda ops, a, b: ops.select(ops.fcmp_ordered(">", a, b), a, b))


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32")
        return builder.call(root, arguments)

    return floats(value), generate
