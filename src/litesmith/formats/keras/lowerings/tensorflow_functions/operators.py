"""One operator of TensorFlow, which releases before 2.4 stored as a NodeDef in JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice, repeat
from typing import Any

from google.protobuf import json_format

from litesmith.diagnostics.errors import require
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.keras import nests
from litesmith.formats.keras.layer import widened
from litesmith.formats.keras.lowerings.operations.promotion import tensor
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.formats.tensorflow.graph.nodes import GraphContext, Node
from litesmith.formats.tensorflow.graph.op_defs import OpDef, op_def_of
from litesmith.formats.tensorflow.graph.stacks import Stacks
from litesmith.formats.tensorflow.lowerings import LIST_OPERANDS, LOWERINGS, lower_node
from litesmith.formats.tensorflow.storage.schema import GraphDef, NodeDef
from litesmith.formats.tensorflow.storage.tensors import read_dtype
from litesmith.ir import DType, Value


def lower_operator(node_def: dict[str, Any], inputs: Any, constants: Mapping[str, Any]) -> Any:
    """`constants` has the operands that are not among the inputs, by their positions."""
    try:
        proto = json_format.ParseDict(node_def, NodeDef())
    except json_format.ParseError as error:
        raise NeedsKeras(f"its node cannot be read: {error}") from None
    op_def = op_def_of(proto.op)
    if proto.op not in LOWERINGS or proto.op in LIST_OPERANDS or not op_def or op_def.is_stateful:
        raise NeedsKeras(f"the operator {proto.op} is not supported")
    node = Node(proto, GraphContext(Stacks(GraphDef(), None)))
    operands = list(nests.leaves(inputs))
    for position in sorted(constants, key=int):
        operands.insert(int(position), constants[position])
    dtypes = list(islice(_operand_types(node, op_def), len(operands) + 1))
    require(len(dtypes) == len(operands), "its operands do not fit its operator", DAMAGED_HINT)
    # Layers compute in float32 where the file says float16.
    values = [
        x if isinstance(x, Value) else widened(tensor(x, dtype))
        for x, dtype in zip(operands, dtypes, strict=True)
    ]
    results = lower_node(node, *values)
    return results[0] if isinstance(results, list) and len(results) == 1 else results


def _operand_types(node: Node, op_def: OpDef) -> Iterator[DType]:
    for argument in op_def.inputs:
        stated = argument.type if isinstance(argument.type, int) else node[argument.type]
        count = node[argument.count_attribute] if argument.count_attribute else 1
        numbers = stated if isinstance(stated, list) else repeat(stated, count)
        yield from map(read_dtype, numbers)
