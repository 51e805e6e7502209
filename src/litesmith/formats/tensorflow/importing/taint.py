"""What a failed node's results reach, so that its readers are not blamed for the same failure.

A node that fails is replaced by an opaque operation with the types that the model records for it,
so that the nodes after it are still checked.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from litesmith import ops
from litesmith.formats.tensorflow.graph.nodes import Node, Output
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.importing.outline import recorded_types
from litesmith.ir import Value


class Taint:
    def __init__(self) -> None:
        self.outputs: set[Output] = set()  # a failed node's, and all that they reach
        self._owners: set[Node] = set()  # loops and conditionals with tainted results

    def reaches(self, node: Node) -> bool:
        return node in self._owners or not self.outputs.isdisjoint(node.inputs)

    def add(self, node: Node, read: Iterable[int]) -> None:
        """Taint these outputs of a node. An IdentityN passes on only what it is given."""
        for index in read:
            is_passed_on = node.op == "IdentityN" and index < len(node.inputs)
            if not is_passed_on or node.inputs[index] in self.outputs:
                self.outputs.add((node, index))

    def leave_region(self, owner: Node, results: Iterable[Output]) -> None:
        if not self.outputs.isdisjoint(results):
            self._owners.add(owner)


def opaque_results(node: Node, operands: Sequence[Value]) -> list[Value | None]:
    """Return a stand-in for each output of a failed node, or None where its type is not known."""
    # Which output of an unknown operator is which, and of what type, would be a guess.
    types = recorded_types(node) if op_def_of(node.op) else []
    known = tuple(type for type in types if type is not None)
    results = iter(ops.Opaque(f"tf.{node.op}", known).results(*operands) if known else ())
    return [None if type is None else next(results) for type in types]
