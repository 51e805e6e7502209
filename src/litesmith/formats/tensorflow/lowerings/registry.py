"""The table of TensorFlow's lowerings.

A lowering's keyword-only parameters have the names of TensorFlow's attributes. Their defaults come
from the operator's definition, so a parameter has a default in Python only if some operator that
the lowering serves has no such attribute. A type arrives as a dtype, a tensor as a constant, and a
shape as a list with None for each unknown size.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from litesmith.formats.lowering_table import Lowering, LoweringT, LoweringTable, parameters_of
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.storage.tensors import read_shape

LOWERINGS = LoweringTable()
LIST_OPERANDS: dict[str, tuple[int, ...]] = {}  # the indices of the operands that are TensorLists
lowers = LOWERINGS.add

AttributeReader = Callable[[Node, str], Any]
_READERS: dict[str, AttributeReader] = {
    "type": Node.dtype,
    "tensor": Node.tensor,
    "shape": lambda node, name: read_shape(node[name]),
}


def lower_directly(table: Mapping[str, Lowering]) -> None:
    """Register each function for the operators that its key lists, with spaces between them."""
    for names, function in table.items():
        LOWERINGS.update(dict.fromkeys(names.split(), function))


def lowers_lists(*names: str) -> Callable[[LoweringT], LoweringT]:
    """Register an operator that takes or gives a TensorList.

    The lowering's annotations say which of its operands are lists.
    """

    def register(lowering: LoweringT) -> LoweringT:
        annotations = lowering.__annotations__.items()
        types = [annotation for name, annotation in annotations if name != "return"]
        indices = tuple(index for index, each in enumerate(types) if each == "TensorList")
        LIST_OPERANDS.update(dict.fromkeys(names, indices))  # first, for another thread's sake
        LOWERINGS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


def lower_node(node: Node, *operands: Any) -> Any:
    return call_with_attributes(LOWERINGS[node.op], node, *operands)


def call_with_attributes(lowering: Lowering, node: Node, *operands: Any) -> Any:
    """Call a lowering with those attributes of the node that it names. No others are read."""
    keywords = {name: read(node, name) for name, read in keyword_readers(lowering, node.op).items()}
    return lowering(*operands, **keywords)


@cache
def keyword_readers(lowering: Lowering, op: str) -> dict[str, AttributeReader]:
    """How to get each keyword argument of a lowering from a node of this operator."""
    required, defaults, takes_node = parameters_of(lowering)
    op_def = op_def_of(op)
    fields = op_def.fields if op_def else {}
    readers = {
        name: _READERS.get(fields[name], Node.__getitem__)
        for name in (*required, *defaults)
        if name in fields
    }
    if takes_node:
        readers["node"] = lambda node, _: node
    return readers
