"""Keeps NaN out of the spare channels with which the accelerator fills a last group of four.

It computes them like any other, so that log(0) or 0 / 0 leaves an infinity or NaN there. A sum or
product over the channels then multiplies them by zero, and its whole result is NaN.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from litesmith import ops
from litesmith.ir import Builder, Graph, Op, Operation, Use, Value
from litesmith.ir.types import FLOAT32, INT32, static
from litesmith.kernels import running_kernel
from litesmith.rewrite import RuleSet
from litesmith.targets.check import is_computed, numbers_in, operands_of
from litesmith.targets.gpu.limits import CHANNEL_GROUP

rules = RuleSet()

_UNBOUNDED = "EXP LOG POW RSQRT SOFTMAX SQRT".split()
_DIVIDING = "DIV FLOOR_DIV FLOOR_MOD".split()
_PRODUCTS = "BATCH_MATMUL CONV_2D FULLY_CONNECTED TRANSPOSE_CONV".split()
_REDUCTIONS = "MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM".split()


@rules.add_for_graph
def clear_spare_channels(graph: Graph) -> Iterator[dict[Use, Value]]:
    """A gather of every channel, which zeroes the spare ones, goes before a sum over channels."""
    unsafe: set[Value] = set()
    for operation in graph.operations():
        kernel = running_kernel(operation.op)
        if kernel is None or not operation.outputs:
            continue
        if _sums_channels(kernel.name, operation):
            Builder.current().location = operation.location
            for position, x in enumerate(operation.inputs):
                if x in unsafe:
                    channels = np.arange(static(x.shape[-1]), dtype=INT32)
                    yield {Use(operation, position): ops.Gather(x.rank - 1)(x, channels)}
        elif _has_spare_channels(operation.result) and _spoils(kernel.name, operation, unsafe):
            unsafe.add(operation.result)


def _has_spare_channels(x: Value) -> bool:
    channels = x.shape[-1] if x.rank else 0
    return x.dtype == FLOAT32 and isinstance(channels, int) and channels % CHANNEL_GROUP != 0


def _sums_channels(name: str, operation: Operation[Op]) -> bool:
    if name in _REDUCTIONS:
        kept = operation.result.shape[-1:]
        return kept == (1,) or kept != operands_of(operation)[0].shape[-1:]
    return name in _PRODUCTS


def _spoils(name: str, operation: Operation[Op], unsafe: set[Value]) -> bool:
    """Whether the result's spare channels may be infinite or NaN."""
    operands = operands_of(operation)
    channels = operation.result.shape[-1:]
    # An operand with one channel is broadcast from that one, so its spare ones are not read.
    read = [x for x in operands if x.shape[-1:] != (1,) or channels == (1,)]
    if name in _UNBOUNDED or (name in _DIVIDING and operands[1] in read):
        return True
    return any(x in unsafe for x in read) or any(map(_is_infinite_scalar, operands))


def _is_infinite_scalar(x: Value) -> bool:
    return not is_computed(x) and x.type.size == 1 and any(map(math.isinf, numbers_in(x)))
