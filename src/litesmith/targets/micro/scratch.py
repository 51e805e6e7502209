"""The buffers that LiteRT Micro's reference kernels take from the arena while they run."""

from __future__ import annotations

from litesmith.ir import Type
from litesmith.ir.types import FLOAT32
from litesmith.kernels.passthrough import real_type
from litesmith.program import Operator
from litesmith.program.lifetimes import byte_count

INDEX_BYTES = 4
LSTM_BUFFERS = 4


def scratch_sizes(operator: Operator) -> list[int]:
    operands = operator.operand_types
    results = operator.result_types
    if not (operands and results):
        return []
    x = operands[0]
    y = results[0]
    match operator.call.name:
        case "TRANSPOSE_CONV" if y.dtype != FLOAT32:  # the sums, before they are rescaled
            return [_count(y) * (8 if y.dtype.itemsize == 2 else 4)]
        case "MEAN" | "SUM":
            sums = [] if y.dtype == FLOAT32 else [4 * _count(y)]
            return [*sums, INDEX_BYTES * len(x.shape), INDEX_BYTES * _count(operands[-1])]
        case "REDUCE_ALL" | "REDUCE_MAX" | "REDUCE_MIN":
            return [INDEX_BYTES * len(x.shape), INDEX_BYTES * _count(operands[-1])]
        case "MIRROR_PAD":
            return [INDEX_BYTES * len(x.shape)] * 2
        case "UNIDIRECTIONAL_SEQUENCE_LSTM" if cell := operator.call.inputs[19:20]:
            return [byte_count(real_type(cell[0]))] * LSTM_BUFFERS if cell[0] is not None else []
        case "SVDF" if len(operands) > 1 and x.shape and operands[1].shape:
            filters = 4 * _count(x.with_shape((x.shape[0], operands[1].shape[0])))
            return [filters] if x.dtype == FLOAT32 else [filters, 4 * _count(y)]
    return []


def _count(type: Type) -> int:
    return byte_count(type) // type.dtype.itemsize
