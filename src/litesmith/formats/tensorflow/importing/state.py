"""Variables while a graph is read.

A write only changes what later reads see. So effects need no order in the IR: a graph reads each
variable once, and leaves its last value behind at the end.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.graph.variables import Variables, variable_name
from litesmith.formats.tensorflow.storage.tensors import read_shape
from litesmith.ir import Constant, Value
from litesmith.ir.types import STRING


class Handle(NamedTuple):
    variable: str
    is_reference: bool  # TensorFlow 1's kind, which any operator may read


@lru_cache(maxsize=2048)
def is_write(op: str) -> bool:
    if not any(word in op for word in ("Assign", "Scatter", "Apply")):
        return False  # so that a model without writes need not import them
    from litesmith.formats.tensorflow.importing.writes import WRITES

    return op in WRITES


class State:
    def __init__(self, variables: Variables, written: Collection[str] = ()) -> None:
        """`written` names the variables that some signature writes. All others are constants."""
        self.variables = variables
        self._written = written
        self._nodes: dict[str, Node] = {}
        self.initial: dict[str, Constant] = {}  # as the checkpoint has them
        self.at_start: dict[str, Value] = {}  # as a call of the signature finds them
        self.current: dict[str, Value] = {}  # of those that have been written
        self.ever_written: set[str] = set()

    def open(self, node: Node, is_at_top: bool) -> Handle:
        """Return the handle of a variable's node, and load its value on first use."""
        name = variable_name(node)
        if name not in self.initial:
            value = self.variables.value(node)
            self.initial[name] = value
            self.at_start[name] = value
            if name in self._written:
                require(is_at_top, "a variable is made inside a loop or a conditional")
                self.at_start[name] = ops.ReadVariable(name, value.type)()
            self._nodes[name] = node
        return Handle(name, node.op != "VarHandleOp")

    def is_shared_by(self, node: Node, handle: Handle) -> bool:
        """Return whether an identity's result is the variable itself, and not a copy of it.

        A reference variable's own `read` node shares its memory.
        """
        is_own = handle.variable in self._written and node.name.rpartition("/")[2] == "read"
        return is_own or not handle.is_reference

    def read(self, variable: str) -> Value:
        return self.current.get(variable, self.at_start[variable])

    def write(self, node: Node, items: Sequence[object], operands: list[Value]) -> None:
        """`items` are the node's inputs, the variables first, and `operands` their values."""
        require(operands[0].dtype != STRING, "LiteRT cannot read a string variable back")
        from litesmith.formats.tensorflow.importing.writes import new_values

        for handle, new in zip(items, new_values(node, operands), strict=False):
            if not isinstance(handle, Handle):
                raise Refusal("it writes something that is no variable")
            self._store(handle, new)

    def _store(self, handle: Handle, new: Value) -> None:
        if new is self.read(handle.variable):  # as Keras on JAX writes back all that it has read
            return
        kept = self.initial[handle.variable].type
        # Old graphs write an unknown shape as an empty one.
        declared = read_shape(self._nodes[handle.variable]["shape"]) or [None] * len(kept.shape)
        fits = kept == new.type if None in declared else kept.admits(new.type)
        if not fits:
            message = f"it writes {new.type} over {kept}, but LiteRT's variables keep their shape"
            raise Refusal(message, "give the variable its largest shape, and write parts of it")
        self.current[handle.variable] = new
        self.ever_written.add(handle.variable)
