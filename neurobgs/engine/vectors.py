"""SIMD values for Numba kernels, as portable LLVM vectors that stay in registers.

A block is the group of neurons that one vector holds. Its width and the number of steps must be
known when compiling, so kernels take them as tuples of that length: see `token`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANE_UNIT = 8
I16, I32, I64 = (ir.IntType(bits) for bits in (16, 32, 64))

Token = tuple[int, ...]


def token(length: int) -> Token:
    """A value whose Numba type carries `length`."""
    return (0,) * length


class Vector(types.Type):
    """`rows` rows, one for each step, of `lanes` integers.

    LLVM handles a vector element by element unless its length is a power of two, so the rows are
    kept as an array of such parts.
    """

    def __init__(self, bits: int, lanes: int, rows: int = 1) -> None:
        self.bits, self.lanes, self.rows = bits, lanes, rows
        self.part_rows = rows & -rows
        super().__init__(f"Vector({bits}, {lanes}, {rows})")

    @property
    def llvm(self) -> ir.Type:
        part = ir.VectorType(ir.IntType(self.bits), self.lanes * self.part_rows)
        return (
            part if self.part_rows == self.rows else ir.ArrayType(part, self.rows // self.part_rows)
        )


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


class _Emitter:
    """The few IR idioms that the operations below share."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> None:
        self.context, self.ir = context, builder
        self.arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            if isinstance(kind, types.Integer)
            else value
            for kind, value in zip(kinds, values, strict=True)
        ]

    def _address(self, array: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
        return self.ir.bitcast(self.ir.gep(array, [index]), kind.as_pointer())

    def load(self, array: ir.Value, index: ir.Value, element: ir.Type, count: int) -> ir.Value:
        kind = ir.VectorType(element, count)
        return self.ir.load(self._address(array, index, kind), align=1, typ=kind)

    def store(self, vector: ir.Value, array: ir.Value, index: ir.Value) -> None:
        self.ir.store(vector, self._address(array, index, vector.type), align=1)

    def store_packed(
        self, vector: ir.Value, keep: ir.Value, array: ir.Value, index: ir.Value
    ) -> None:
        arguments = [vector, self.ir.gep(array, [index]), keep]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        name = f"llvm.masked.compressstore.v{vector.type.count}i32"
        self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, name), arguments)

    def pick(self, vector: ir.Value, lanes: Any) -> ir.Value:
        return self.ir.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(list(lanes)))

    def splat(self, value: ir.Value, kind: ir.VectorType) -> ir.Value:
        single = ir.VectorType(kind.element, 1)(None)
        single = self.ir.insert_element(single, self.ir.trunc(value, kind.element), I32(0))
        return self.pick(single, [0] * kind.count)

    def widen(self, vector: ir.Value) -> ir.Value:
        return self.ir.sext(vector, ir.VectorType(I32, vector.type.count))

    def parts(self, vector: ir.Value) -> list[ir.Value]:
        is_split = isinstance(vector.type, ir.ArrayType)
        return cgutils.unpack_tuple(self.ir, vector, vector.type.count) if is_split else [vector]

    def whole(self, parts: list[ir.Value]) -> ir.Value:
        return cgutils.pack_array(self.ir, parts) if len(parts) > 1 else parts[0]

    def rows(self, vector: ir.Value, kind: Vector) -> list[ir.Value]:
        return [
            self.widen(self.pick(part, range(at, at + kind.lanes)))
            for part in self.parts(vector)
            for at in range(0, part.type.count, kind.lanes)
        ]

    def lane_bits(self, truths: ir.Value) -> ir.Value:
        return self.ir.zext(self.ir.bitcast(truths, ir.IntType(truths.type.count)), I64)


def _operation(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> tuple[Any, Any]:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        emitter = _Emitter(context, builder, signature.args, values)
        value = emit(emitter, *emitter.arguments)
        return context.get_dummy_value() if value is None else value

    return result(*kinds), generate


@intrinsic
def no_current(_: Any, like: Any, width: Any, steps: Any) -> Any:
    """Zeros of `like`'s element type, for a block and each of `steps`."""
    kind = Vector(like.dtype.bitwidth, width.count * LANE_UNIT, steps.count)
    return _operation(kind, (like, width, steps), lambda *_: kind.llvm(None))


@intrinsic
def load_block(_: Any, array: Any, index: Any, width: Any) -> Any:
    kind = Vector(32, width.count * LANE_UNIT)
    return _operation(
        kind, (array, index, width), lambda e, array, at, _: e.load(array, at, I32, kind.lanes)
    )


@intrinsic
def add_event(_: Any, current: Any, weights: Any, index: Any, train: Any) -> Any:
    """Add one row of weights to the current of each step in which `train` has a spike."""

    def emit(e: _Emitter, total: Any, weights: Any, at: Any, train: Any) -> ir.Value:
        parts = e.parts(total)
        kind, lanes = parts[0].type, range(parts[0].type.count)
        row = e.load(weights, at, kind.element, current.lanes)
        row, train = e.pick(row, [lane % current.lanes for lane in lanes]), e.splat(train, kind)
        for place, part in enumerate(parts):
            step_bits = [1 << place * current.part_rows + lane // current.lanes for lane in lanes]
            fired = e.ir.icmp_unsigned("!=", e.ir.and_(train, kind(step_bits)), kind(None))
            parts[place] = e.ir.select(fired, e.ir.add(part, row), part)
        return e.whole(parts)

    return _operation(current, (current, weights, index, train), emit)


@intrinsic
def add_pair(_: Any, current: Any, weights: Any, index: Any, pairs: Any, place: Any) -> Any:
    """Add two int16 inputs, packed in an int32, times their interleaved weights."""

    def emit(e: _Emitter, total: Any, weights: Any, at: Any, pairs: Any, place: Any) -> ir.Value:
        count = 2 * current.lanes
        pair = e.pick(e.load(pairs, place, I32, 1), [0] * current.lanes)
        inputs = e.ir.bitcast(pair, ir.VectorType(I16, count))
        products = e.ir.mul(e.widen(inputs), e.widen(e.load(weights, at, I16, count)))
        halves = (e.pick(products, range(first, count, 2)) for first in (0, 1))
        return e.ir.add(total, e.ir.add(*halves))

    return _operation(current, (current, weights, index, pairs, place), emit)


@intrinsic
def larger(_: Any, first: Any, second: Any) -> Any:
    def emit(e: _Emitter, first: Any, second: Any) -> ir.Value:
        pairs = zip(e.parts(first), e.parts(second), strict=True)
        return e.whole([e.ir.select(e.ir.icmp_signed(">", a, b), a, b) for a, b in pairs])

    return _operation(first, (first, second), emit)


@intrinsic
def store_sum(_: Any, current: Any, array: Any, index: Any) -> Any:
    """Store the currents' sum over the steps, as int32."""

    def emit(e: _Emitter, vector: Any, array: Any, at: Any) -> None:
        total, *others = e.rows(vector, current)
        for row in others:
            total = e.ir.add(total, row)
        e.store(total, array, at)

    return _operation(types.none, (current, array, index), emit)


@intrinsic
def reaches(_: Any, current: Any, bias: Any, level: Any) -> Any:
    """Whether the current and bias of any lane come to `level` or more."""

    def emit(e: _Emitter, vector: Any, bias: Any, level: Any) -> ir.Value:
        return e.lane_bits(
            e.ir.icmp_signed(">=", e.ir.add(vector, bias), e.splat(level, bias.type))
        )

    return _operation(types.uint64, (current, bias, level), emit)


@intrinsic
def fire(_: Any, current: Any, bias: Any, threshold: Any, initial: Any, steps: Any) -> Any:
    """Integrate and fire through all the steps, giving each lane's spike train.

    A current of one row is held for every step.
    """

    def emit(e: _Emitter, vector: Any, bias: Any, threshold: Any, initial: Any, _: Any) -> Any:
        kind, rows = bias.type, [e.ir.add(row, bias) for row in e.rows(vector, current)]
        threshold, membrane, trains = e.splat(threshold, kind), e.splat(initial, kind), kind(None)
        for step in range(steps.count):
            membrane = e.ir.add(membrane, rows[step % len(rows)])
            fired = e.ir.icmp_signed(">=", membrane, threshold)
            membrane = e.ir.select(fired, e.ir.sub(membrane, threshold), membrane)
            trains = e.ir.select(fired, e.ir.or_(trains, kind([1 << step] * kind.count)), trains)
        return trains

    return _operation(bias, (current, bias, threshold, initial, steps), emit)


@intrinsic
def store_events(_: Any, block: Any, place: Any, places: Any, trains: Any, index: Any) -> Any:
    """Store the trains that are not empty, and their places; return their lanes as bits."""

    def emit(e: _Emitter, vector: Any, place: Any, places: Any, trains: Any, at: Any) -> Any:
        fired = e.ir.icmp_unsigned("!=", vector, vector.type(None))
        bits = e.lane_bits(fired)
        with e.ir.if_then(e.ir.icmp_unsigned("!=", bits, I64(0))):
            lanes = e.ir.add(e.splat(place, vector.type), vector.type(list(range(block.lanes))))
            e.store_packed(lanes, fired, places, at)
            e.store_packed(vector, fired, trains, at)
        return bits

    return _operation(types.uint64, (block, place, places, trains, index), emit)


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return _operation(types.int64, (bits,), lambda e, bits: e.ir.ctpop(bits))
