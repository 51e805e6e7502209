"""Which operations have an integer kernel, as the kernels' records and the target say."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Constant, DType, Op, Operation, Quantization, Value
from litesmith.ir.types import FLOAT32
from litesmith.kernels import FixedScale, Integers, kernel_for, unwrapped
from litesmith.ops.operands import is_all
from litesmith.quantize.ranges import INT16, UINT8, Encoding
from litesmith.targets.target import Target

MAX_RANK = 4  # of the kernels that calculate; those that only move elements keep their own limit


def integers_of(operation: Operation[Op]) -> Integers | FixedScale:
    """Return how the operation's kernel takes quantized tensors."""
    op = unwrapped(operation.op)
    if becomes_product(operation):
        return Integers.ANY_SCALE
    kernel = None if op.is_opaque else kernel_for(op, operation.inputs)
    if kernel is None:
        return Integers.NONE
    if isinstance(op, ops.Pad) and not is_all(operation.inputs[2], 0):
        return Integers.SHARED_SCALE
    if kernel.integers is Integers.SELECTS and isinstance(operation.op, ops.Activated):
        return Integers.INTERPOLATES  # a bound such as 6 need not be one of the levels
    return kernel.integers


def becomes_product(operation: Operation[Op]) -> bool:
    """Return whether it runs on integers as a MUL, for lack of a sound kernel of its own."""
    op = unwrapped(operation.op)
    if op == ops.div:
        divisor = operation.inputs[1]
        return isinstance(divisor, Constant) and bool(divisor.array.all())
    return op in (ops.square, ops.neg)


def only_selects(operation: Operation[Op]) -> bool:
    """Return whether rounding the operands first gives the same as rounding the results."""
    return integers_of(operation) in (Integers.SELECTS, Integers.SHARED_SCALE)


def is_layer(operation: Operation[Op]) -> bool:
    return isinstance(unwrapped(operation.op), ops.Weighted | ops.SequenceLstm)


def data_positions(operation: Operation[Op]) -> list[int]:
    """Return the positions of the operands that are quantized as activations are."""
    if is_layer(operation) or integers_of(operation) is Integers.SELECTS:
        return [0]
    return [position for position, x in enumerate(operation.inputs) if x.dtype == FLOAT32]


def data_operands(operation: Operation[Op]) -> list[Value]:
    return [operation.inputs[position] for position in data_positions(operation)]


def computed_operands(operation: Operation[Op]) -> list[Value]:
    return [x for x in data_operands(operation) if not isinstance(x, Constant)]


def missing_kernel(operation: Operation[Op], dtype: DType, target: Target) -> str:
    """Return why the operation cannot run on activations of this type, or "" if it can."""
    op = unwrapped(operation.op)
    integers = integers_of(operation)
    kernel = kernel_for(ops.mul if becomes_product(operation) else op, operation.inputs)
    mode = "int16x8" if dtype == INT16 else "int8"
    if (
        kernel is None
        or integers is Integers.NONE
        or (integers is Integers.ANY_SCALE_IN_INT8 and dtype == UINT8)
        or target.lacks_integer_kernel(kernel.name, mode)
        or (dtype == UINT8 and target.lacks_integer_kernel(kernel.name, "uint8"))
    ):
        return f"{target.title} has no {dtype} kernel for it"
    ranks = [x.rank for x in (*data_operands(operation), *operation.outputs)]
    only_moves = integers is Integers.SELECTS or isinstance(op, ops.Concat | ops.Stack)
    if not only_moves and max(ranks) > MAX_RANK:
        return f"its integer kernel takes at most {MAX_RANK} axes"
    return ""


def fixed_encoding(integers: FixedScale, dtype: DType) -> Encoding:
    if dtype == INT16:
        return Encoding(dtype, Quantization((2**-15,), (0,)))
    offset = 128 if dtype == UINT8 else 0
    return Encoding(dtype, Quantization((integers.scale,), (integers.zero_point + offset,)))
