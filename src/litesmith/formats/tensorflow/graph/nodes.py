"""A node of a TensorFlow graph, with its attributes and its edges resolved."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from litesmith.diagnostics.errors import ConversionError, Refusal, require
from litesmith.diagnostics.locations import CallSite, Location, NodeLocation
from litesmith.diagnostics.problems import Problem
from litesmith.formats.tensorflow.graph.op_defs import Argument, op_def_of
from litesmith.formats.tensorflow.graph.stacks import Stacks
from litesmith.formats.tensorflow.storage.tensors import read_dtype, read_shape, read_tensor
from litesmith.formats.wire import TensorFile
from litesmith.ir import DType, Value

# The operators that own regions: loops and conditionals.
OWNERS = ("While", "StatelessWhile", "If", "StatelessIf", "Case", "StatelessCase")
MAX_PATH = 500
MAX_OUTPUTS = 1 << 20
DAMAGE_HINT = "the graph is invalid: export the model again"

Output: TypeAlias = tuple["Node", int]


class GraphContext(NamedTuple):
    """Where a graph's nodes find what their own messages do not hold."""

    stacks: Stacks
    file: TensorFile | None = None  # with the bytes of large constants


class Node:
    """`node["strides"]` is an attribute's value, or its default."""

    __slots__ = (
        "_location",
        "caller",
        "context",
        "controls",
        "inputs",
        "name",
        "op",
        "proto",
        "regions",
        "variable",
    )

    def __init__(self, proto: Any, context: GraphContext, caller: Call | None = None) -> None:
        self.proto = proto
        self.name: str = proto.name
        self.op: str = proto.op
        self.context = context
        self.caller = caller
        self.inputs: list[Output] = []
        self.controls: list[Node] = []
        self.regions: list[Region] = []  # of a loop or a conditional, once they are known
        self.variable: str | None = None  # the name of a variable's node, once it is known
        self._location: Location | None = None

    @property
    def location(self) -> Location:
        if self._location is None:
            function = self.caller.function if self.caller else ""
            named = NodeLocation(
                self.name, f"tf.{self.proto.op}", function, self.context.stacks.find
            )
            self._location = CallSite(named, self.caller.location) if self.caller else named
        return self._location

    @property
    def path(self) -> str:
        """A name that is unique even after inlining: the calls that lead here, then its own."""
        return f"{self.caller.path}/{self.name}" if self.caller else self.name

    @property
    def device(self) -> str:
        return self.proto.device or (self.caller.device if self.caller else "")

    def failure(self, message: str, hint: str = "") -> ConversionError:
        return ConversionError([Problem(message, hint or DAMAGE_HINT, self.location)])

    def raw(self, name: str) -> Any:
        """Return an attribute's message, or None if it has neither a value nor a default."""
        attributes = self.proto.attr
        value = attributes[name] if name in attributes else None  # noqa: SIM401 (a map's get is slow)
        if value is not None and self.caller and value.placeholder:
            value = self.caller.bindings.get(value.placeholder)
        if value is None and (op_def := op_def_of(self.op)):
            return op_def.defaults.get(name)
        return value

    def __getitem__(self, name: str) -> Any:
        op_def = op_def_of(self.op)
        value = self.raw(name)
        if op_def is None or value is None:
            raise Refusal(f"the attribute '{name}' is missing")
        field = op_def.fields[name]
        present = value.WhichOneof("value")
        if field.endswith("*") and present in ("list", None):
            return getattr(value.list, field[:-1])[:]
        if field != present:
            raise Refusal(f"the attribute '{name}' holds the wrong kind of value")
        return value.s.decode(errors="replace") if field == "s" else getattr(value, field)

    def get(self, name: str, default: Any) -> Any:
        """Return an attribute that only some versions of the operator have, or else `default`."""
        op_def = op_def_of(self.op)
        return self[name] if op_def and name in op_def.fields else default

    def dtype(self, name: str) -> DType:
        return read_dtype(self[name])

    def tensor(self, name: str) -> Value:
        return read_tensor(self[name], self.context.file)

    def count(self, argument: Argument) -> int:
        """Return how many tensors one of the operator's arguments stands for here."""
        if argument.count_attribute:
            return int(self[argument.count_attribute])
        return len(self[str(argument.type)]) if argument.is_list else 1

    @property
    def output_count(self) -> int:
        """The number of outputs, which is taken to be 1 for an unknown operator."""
        op_def = op_def_of(self.proto.op)
        if self.op == "IdentityN":
            return len(self.inputs)
        if self.regions:
            return len(self.regions[-1].results)
        count = sum(map(self.count, op_def.outputs)) if op_def else 1
        require(count <= MAX_OUTPUTS, f"it has more than {MAX_OUTPUTS:,} outputs", DAMAGE_HINT)
        return count

    def output_offset(self, name: str) -> int:
        """Return where a named output argument starts among the node's outputs."""
        op_def = op_def_of(self.op)
        if op_def is None:
            return 0  # an unknown operator is refused later, whichever output is meant
        offset = 0
        for argument in op_def.outputs:
            if argument.name == name:
                return offset
            offset += self.count(argument)
        raise Refusal(f"it has no output named '{name}'")

    def output_dtype(self, index: int) -> DType:
        op_def = op_def_of(self.op)
        if op_def is None:
            if (attribute := self.raw("T") or self.raw("dtype")) is None:
                raise Refusal("the type of its output is unknown")
            return read_dtype(attribute.type)
        for argument in op_def.outputs:
            if index < self.count(argument):
                declared = self[argument.type] if isinstance(argument.type, str) else argument.type
                return read_dtype(declared[index] if isinstance(declared, list) else declared)
            index -= self.count(argument)
        raise Refusal("it has no such output")

    def recorded_shapes(self) -> list[list[int | None] | None]:
        """Return the outputs' shapes as TensorFlow recorded them, if it did."""
        recorded = self.raw("_output_shapes") or (self.op in OWNERS and self.raw("output_shapes"))
        return [read_shape(shape) for shape in recorded.list.shape] if recorded else []

    def __repr__(self) -> str:
        return f"<{self.op} {self.name}>"


class Region(NamedTuple):
    """A branch, or a loop's condition or body. Its nodes are those that its results need."""

    arguments: list[Output]  # one for each of a loop's values; a branch reads its owner's inputs
    results: list[Output]
    effects: list[Node]


class Call:
    """One inlined call: what the nodes of a function's body need to know about it."""

    __slots__ = ("bindings", "device", "function", "location", "node", "path", "region_depth")

    def __init__(
        self, node: Node, function: str, bindings: dict[str, Any], is_region: bool = False
    ) -> None:
        self.node = node
        self.function = function
        self.bindings = bindings  # values for the body's placeholder attributes
        self.location = node.location
        self.device = node.device
        self.path: str = node.path
        if len(self.path) > MAX_PATH:  # or the names in deep calls would grow quadratically
            from hashlib import sha256

            self.path = f"call_{sha256(self.path.encode()).hexdigest()[:16]}"
        self.region_depth: int = node.caller.region_depth if node.caller else 0
        if is_region:
            self.region_depth += 1
