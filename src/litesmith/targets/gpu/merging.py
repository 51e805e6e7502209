"""The pairs of operators that the accelerator merges into one, although that changes the result."""

from __future__ import annotations

import math
from collections.abc import Sequence

from litesmith.ir import Op, Operation, Shape, Value
from litesmith.kernels.passthrough import real_type
from litesmith.targets.check import is_computed, numbers_in, operands_of, producing_builtin

POOLING_FLOOR = -10000.0  # its max pool starts from this, not from -inf
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


def wrongly_merged(reader: str, operands: Sequence[Value]) -> list[int]:
    """The positions of the operands whose producers must be kept apart from this builtin."""
    return [p for p, x in enumerate(operands) if x.producer and _merges(x, reader, operands)]


def _merges(x: Value, reader: str, operands: Sequence[Value]) -> bool:
    """A pad becomes the reader's own, which is zeros for a layer and is left out of a pool."""
    source, fillers = _before_pads(x)
    if reader == "AVERAGE_POOL_2D":
        return bool(fillers)
    if reader == "MAX_POOL_2D":
        return not all(filler <= POOLING_FLOOR for filler in fillers)
    if reader == "ADD":
        return any(fillers) or (bool(fillers) and any(y.shape != x.shape for y in operands))
    if reader in ("REDUCE_MAX", "REDUCE_MIN"):
        return _adds_tensors(source)  # it would start from one of the terms, not from their sum
    if reader == "CONV_2D" and x.shape[-1] != real_type(operands[1]).shape[-1]:
        return any(fillers) or _scales_or_shifts(source)  # folded as if it had no groups
    return reader in _CONVOLUTIONS and any(fillers)


def _before_pads(x: Value) -> tuple[Value, list[float]]:
    """Where a row of pads and reshapes that ends in x starts, and what each pad fills in."""
    fillers: list[float] = []
    while x.producer:
        name = producing_builtin(x)
        operands = operands_of(x.producer)
        if name == "PADV2":
            fillers += numbers_in(operands[2]) or [math.nan]
        elif name == "PAD":
            fillers.append(0)
        elif name == "CONCATENATION" and sorted(map(is_computed, operands)) == [False, True]:
            fillers.append(0)  # it takes a constant part for a pad, if that is all zeros
            operands = [*filter(is_computed, operands)]
        elif name != "RESHAPE":
            break
        x = operands[0]
    return x, fillers


def _adds_tensors(x: Value) -> bool:
    if x.producer is None or producing_builtin(x) != "ADD":
        return False
    return all(map(is_computed, operands_of(x.producer)))


def _scales_or_shifts(x: Value) -> bool:
    if x.producer is None or producing_builtin(x) not in ("ADD", "DIV", "MUL", "SUB"):
        return False
    return not all(map(is_computed, operands_of(x.producer)))


def is_idle_reshape(operation: Operation[Op]) -> bool:
    """Whether the accelerator holds a reshape's operand and result alike, and so drops it."""
    return _held_shape(operation.result.shape) == _held_shape(operation.inputs[0].shape)


def _held_shape(shape: Shape) -> Shape:
    """As [batch, height, width, channels]."""
    if len(shape) < 2:
        return (*shape, 1, 1, 1, 1)[:4]
    return (shape[0], *[1] * (4 - len(shape)), *shape[1:])
