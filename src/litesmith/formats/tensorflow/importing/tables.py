"""The operators that make and read static lookup tables."""

from __future__ import annotations

from collections.abc import Callable

from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node, Output
from litesmith.formats.tensorflow.graph.table_contents import TABLES
from litesmith.formats.tensorflow.graph.variables import Variables
from litesmith.ir import Value, constant
from litesmith.ir.types import INT64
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
    from litesmith.nn.tables import look_up

    wanted, default = operands
    require(default.type.size == 1, "the default must be one value")
    return [look_up(wanted, keys, values, default)]
