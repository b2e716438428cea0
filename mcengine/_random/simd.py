"""Short vectors as values in Numba kernels. LLVM maps them to whatever vector instructions there are.

Numba vectorises neither a generator's recurrence nor a sum of floats, and the kernels need both. The
width is fixed, so results do not depend on the processor's. No access is checked against bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from mcengine._random.bits import load_state, next_bits, save_state
from mcengine._random.streams import States
from mcengine._utils.compilation import inline, kernel

LANES = 8


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, width: int = LANES) -> None:
        self.element, self.width = element, width
        super().__init__(f"Vector({element}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Vector) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    pointer = cgutils.gep(builder, array.data, arguments[1])
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _loader(width: int) -> Any:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """The values of a contiguous array from a flat index on."""
        vector = Vector(array.dtype, width)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, signature, arguments, vector), align=1)

        return vector(array, types.intp), emit

    return load


load, load_pair = _loader(LANES), _loader(2)


@intrinsic
def pair(_: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = context.get_value_type(signature.return_type)(None)
        for position, argument in enumerate(arguments):
            value = builder.insert_element(value, argument, ir.IntType(32)(position))
        return value

    return Vector(first, 2)(first, first), emit


@intrinsic
def lane(_: Any, vector: Any, position: Any) -> Any:
    return vector.element(vector, types.int32), lambda _c, builder, _s, given: builder.extract_element(*given)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, vector), align=1)

    return (types.void(array, types.intp, vector), emit) if vector.element == array.dtype else None


def _converter(instruction: str, element: Any) -> Any:
    @intrinsic
    def convert(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(arguments[0], context.get_value_type(signature.return_type))

        return Vector(element)(vector), emit

    return convert


to_float = _converter("sitofp", types.float64)
to_index = _converter("fptosi", types.int32)
bits_as_float = _converter("bitcast", types.float64)


@intrinsic
def count_ones(_: Any, vector: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.ctpop.v{LANES}i64"), arguments)

    return vector(vector), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, always in the same order."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        value, width = arguments[0], vector.width
        add = builder.fadd if vector.element == types.float64 else builder.add
        while width > 1:
            width //= 2
            turned = [(position + width) % vector.width for position in range(vector.width)]
            order = ir.Constant(ir.VectorType(ir.IntType(32), vector.width), turned)
            value = add(value, builder.shuffle_vector(value, value, order))
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.element(vector), emit


def _define(operation: Callable[..., Any], on_integers: str, on_floats: str = "") -> None:
    """Define `vector <operation> other`, where `other` is a vector or one number for all lanes."""

    @intrinsic
    def apply(_: Any, vector: Any, other: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            left, right = arguments
            if not isinstance(other, Vector):
                first = builder.insert_element(left, right, ir.IntType(32)(0))
                zeros = ir.Constant(ir.VectorType(ir.IntType(32), vector.width), None)
                right = builder.shuffle_vector(first, first, zeros)
            return getattr(builder, on_floats if vector.element == types.float64 else on_integers)(left, right)

        return vector(vector, vector if isinstance(other, Vector) else vector.element), emit

    @overload(operation)
    def select(vector, other):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return (lambda vector, other: apply(vector, other)) if isinstance(vector, Vector) else None


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.or_, "or_")
_define(operator.and_, "and_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")


@inline
def aligned_zeros(size: int, dtype: Any) -> Any:
    """Zeros that start on a cache line, with room for one vector past `size`."""
    spare = np.zeros(size + LANES + 64, dtype)
    skip = np.int64(-spare.ctypes.data & np.uint64(63)) // spare.itemsize
    return spare[skip : skip + size + LANES]


@kernel
def widen(states: States) -> States:
    """From each stream, a longer row: its own state, and then that of a generator in each lane.

    Defined by `widen` in `tests/npi/definitions.py`.
    """
    streams = np.empty((len(states), 4 + 4 * LANES), np.uint64)
    for row in range(len(states)):
        state = load_state(states[row])
        for word in range(4, streams.shape[1]):
            streams[row, word], state = next_bits(state)
        save_state(streams[row], state)
    return streams


@inline
def load_lanes(stream: States) -> Any:
    """The lanes' states, which `next_bits` steps all at once."""
    return load(stream, 4), load(stream, 4 + LANES), load(stream, 4 + 2 * LANES), load(stream, 4 + 3 * LANES)


@inline
def save_lanes(stream: States, state: Any) -> None:
    for word in range(4):
        store(stream, 4 + word * LANES, state[word])
