"""Max pools over numbers below -10,000, for which the accelerator's kernel gives -10,000.

A layer's result is taken to lie above that, as it must nearly do for float16 anyway. Lower numbers
come from an input, from a large constant such as a mask's fill, or from the logarithm of zero.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from litesmith import ops
from litesmith.diagnostics.locations import name_of
from litesmith.diagnostics.notices import warn
from litesmith.ir import Builder, Constant, Graph, Op, Operation, Value
from litesmith.ir.types import INT32, static, static_shape
from litesmith.kernels.passthrough import Passthrough
from litesmith.ops.operands import Movement, scalar
from litesmith.rewrite import Outcome, RuleSet, computed_once
from litesmith.targets.gpu.limits import WEIGHTED, quantized_range
from litesmith.targets.gpu.merging import POOLING_FLOOR

rules = RuleSet()

LARGE = -POOLING_FLOOR / 10  # a term or factor that may take a layer's result below the floor
DOWN = -1
UP = 1
Reach: TypeAlias = tuple[Value, int]  # a value, and the direction in which it may be large

_BOUNDED = (ops.relu6, ops.relu_n1_to_1, ops.sigmoid, ops.tanh, ops.sin, ops.cos, ops.sign)
_BOUNDED_BELOW = (
    *(ops.relu, ops.elu, ops.gelu, ops.gelu_tanh, ops.hard_swish),
    *(ops.absolute, ops.square, ops.sqrt, ops.exp),
)
_NORMALIZING = (ops.Composite, ops.Softmax, ops.L2Normalization)
_KEEPING_DIRECTION = (Movement, ops.Select, ops.Cast, ops.Resize, ops.Reduce)


@rules.add(ops.Pool)
def max_pool_by_reducing(root: Operation[ops.Pool], x: Value) -> Outcome:
    """A max pool that may see numbers below -10,000, the GPU's floor, becomes reductions."""
    op = root.op
    is_clipped = all(user.op in (ops.relu, ops.relu6) for user in root.result.users)
    if op.kind != "max_pool" or x.rank != 4 or is_clipped or not _may_be_low(_unpadded(x, op)):
        return None
    if not all(isinstance(size, int) for size in x.shape[1:]):
        warn(
            f"the GPU's max pool at '{name_of(root.location)}' gives -10,000 for anything lower: "
            "give --shape to have it written in operators that do not"
        )
        return None
    margins = op.same_padding(x.shape[1:3], op.window) if op.padding == "same" else [(0, 0)] * 2
    for axis, window, stride, (before, _) in zip(
        (1, 2), op.window, op.strides, margins, strict=True
    ):
        starts = np.arange(static(root.result.shape[axis])) * stride - static(before)
        x = _maxima(x, axis, starts[:, None] + np.arange(window))
    return x


def _maxima(x: Value, axis: int, windows: np.ndarray) -> Value:
    """The maximum of each row of indices along the axis. The edge stands in for any padding."""
    count, window = windows.shape
    height, width, channels = static_shape(x.shape[1:])
    size = static(x.shape[axis])
    indices = windows.clip(0, size - 1).astype(INT32).ravel()
    if not np.array_equal(indices, np.arange(size)):
        x = ops.Gather(axis)(x, indices)
    if window == 1:
        return x
    grouped, result = (
        ([window, width], [count, width]) if axis == 1 else ([count, window], [height, count])
    )
    maxima = ops.reduce_axes("max", ops.reshape(x, [-1, *grouped, channels]), [axis], True)
    return ops.reshape(maxima, [-1, *result, channels])


def _unpadded(x: Value, pool: ops.Pool) -> Value:
    """x without a low border, if every window reaches past that."""
    padded = x
    while isinstance(padded.op, ops.Reshape):  # around a pool of one or three dimensions
        padded = padded.inputs[0]
    match padded:
        case Value(ops.Pad(), [source, Constant() as amounts, filler]):
            windows = np.array([1, *pool.window, 1])[:, None] if padded is x else max(pool.window)
            if (scalar(filler) or 0) < 0 and (amounts.array < windows).all():
                return source
    return x


def _may_be_low(x: Value) -> bool:
    moderate = _moderate_in(Builder.current().graph)
    pending = [(x, DOWN)]
    seen = set(pending)
    for value, direction in pending:
        causes = _causes(value, direction)
        if causes is None:
            return True
        found = {cause for cause in causes if cause not in seen and cause not in moderate}
        seen |= found
        pending += found
    moderate |= seen
    return False


@computed_once
def _moderate_in(_: Graph) -> set[Reach]:
    """What earlier searches have cleared, so that many pools do not search the same values."""
    return set()


def _causes(x: Value, direction: int) -> list[Reach] | None:
    """What could make x large in this direction, or None if it may be so of itself."""
    op = x.op
    if x.type.quantization:
        low, high = quantized_range(x.type)
        return None if (high if direction == UP else -low) > -POOLING_FLOOR else []
    if x.dtype.itemsize == 1 or (x.dtype.kind == "u" and direction == DOWN):
        return []
    if isinstance(x, Constant):
        extreme = x.array.max(initial=0) if direction == UP else x.array.min(initial=0)
        return [] if abs(float(extreme)) < LARGE else None
    if op is None or op.regions or not x.inputs:
        return None
    if op in _BOUNDED or (op in _BOUNDED_BELOW and direction == DOWN):
        return []
    if op == ops.rsqrt or isinstance(op, _NORMALIZING) or _is_stored_layer(op):
        return []
    return _causes_in_operands(x, op, direction)


def _causes_in_operands(x: Value, op: Op, direction: int) -> list[Reach] | None:
    operands = x.inputs
    constants = [each for each in operands if isinstance(each, Constant)]
    match op:
        case ops.MatMul():
            return []
        case ops.Weighted():
            return [(operands[2], direction)]  # a constant mask may have become its bias
        case ops.Pool(kind="max_pool"):
            return [(_unpadded(operands[0], op), direction)]
        case ops.Pad():
            return [(each, direction) for each in operands[::2]]
        case ops.log:
            return [] if direction == UP or _has_epsilon(operands[0]) else None
        case ops.neg:
            return [(operands[0], -direction)]
        case ops.sub:
            return [(operands[0], direction), (operands[1], -direction)]
        case ops.div:
            divisor = operands[1]
            if isinstance(divisor, Constant) and (abs(divisor.array) <= 1 / LARGE).any():
                return None
            return [(operands[0], DOWN), (operands[0], UP)]
        case ops.maximum | ops.minimum if constants and (op == ops.maximum) == (direction == DOWN):
            if _causes(constants[0], direction) == []:
                return []
    is_converted = isinstance(op, ops.Cast | ops.Dequantize)
    data = [each for each in operands if is_converted or each.dtype == x.dtype]
    if isinstance(op, Movement):
        data = [operands[position] for position in op.data_operands(operands)]
    if isinstance(op, _KEEPING_DIRECTION) or op in (ops.add, ops.maximum, ops.minimum):
        return [(each, direction) for each in data]
    return [(each, either) for each in data for either in (DOWN, UP)]


def _is_stored_layer(op: Op) -> bool:
    return isinstance(op, Passthrough) and op.builtin in WEIGHTED


def _has_epsilon(x: Value) -> bool:
    return x.op in (ops.add, ops.maximum) and any((scalar(y) or 0) > 0 for y in x.inputs)
