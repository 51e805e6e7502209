"""Static lookup tables: the index of a key among constants, and then a gather."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node, Output
from litesmith.formats.tensorflow.graph.table_contents import TABLES
from litesmith.formats.tensorflow.graph.variables import Variables
from litesmith.ir import Array, Value, constant
from litesmith.ir.types import INT32, INT64, STRING
from litesmith.ops.operands import integer

OPERATORS = (
    *TABLES,
    "LookupTableFind",
    "LookupTableFindV2",
    "LookupTableSize",
    "LookupTableSizeV2",
)


def lower(node: Node, variables: Variables, tensor: Callable[[Output], Value]) -> list[Value]:
    """A table's handle is its number among the model's tables."""
    if node.op in TABLES:
        return [constant(variables.tables.number_of(node))]
    handle, *operands = map(tensor, node.inputs)
    keys, values = variables.tables.contents(integer(handle, "the table"))
    if not operands:
        return [constant(keys.size, INT64)]
    wanted, default = operands
    require(default.type.size == 1, "the default must be one value")
    flat = ops.reshape(wanted, [-1])
    indices = ops.KeyIndex(keys)(flat) if keys.dtype == STRING else _search(keys.array, flat)
    found = ops.Gather()(ops.concat([values, ops.reshape(default, [1])], 0), indices)
    return [ops.reshape(found, ops.shape_of(wanted))]


def _search(keys: Array, wanted: Value) -> Value:
    """Find indices among sorted integers by binary search. A missing key gets their count."""
    size = 1 << len(keys).bit_length()
    padded = constant(np.append(keys, [np.iinfo(keys.dtype).max] * (size - len(keys))), keys.dtype)
    below: Value = constant(0, INT32)
    while size := size // 2:
        below = below + ops.cast(ops.Gather()(padded, below + (size - 1)) < wanted, INT32) * size
    is_found = ops.equal(ops.Gather()(padded, below), wanted)
    return ops.select(is_found, below, constant(len(keys), INT32))
