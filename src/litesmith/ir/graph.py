"""Operations, and the graphs that hold them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from litesmith.diagnostics.locations import UNKNOWN, Location
from litesmith.ir.dims import Dim
from litesmith.ir.types import Type
from litesmith.ir.values import Constant, Value

if TYPE_CHECKING:
    from litesmith.ir.op import Op

OpT = TypeVar("OpT", bound="Op | None", covariant=True)


class Operation(Generic[OpT]):
    """One use of an operator."""

    __slots__ = ("graph", "has_changed", "inputs", "is_erased", "key", "location", "op", "outputs")

    def __init__(
        self, op: OpT, inputs: Iterable[Value], types: Iterable[Type], location: Location
    ) -> None:
        self.op = op
        self.inputs = list(inputs)
        self.outputs = [Value(type, self) for type in types]
        self.location = location
        self.key: Hashable = None  # its entry in Graph.computed
        self.graph: Graph | None = None
        self.is_erased = False
        self.has_changed = False  # since its key was made
        for place, value in enumerate(self.inputs):
            if not isinstance(value, Constant):
                value.users.setdefault(self, []).append(place)

    @property
    def result(self) -> Value:
        return self.outputs[0]

    def _forget_use(self, place: int) -> None:
        users = self.inputs[place].users
        if self in users:
            users[self].remove(place)
            if not users[self]:
                del users[self]

    def set_operand(self, place: int, value: Value) -> None:
        self._forget_use(place)
        self.inputs[place] = value
        self.has_changed = True
        if not isinstance(value, Constant):
            value.users.setdefault(self, []).append(place)
        if self.graph:
            self.graph.order = None


class Use(NamedTuple):
    """One operand of one operation. A graph's outputs are the operands of its `exit`."""

    user: Operation[Any]
    position: int

    @property
    def value(self) -> Value:
        return self.user.inputs[self.position]


class Graph:
    """Named inputs and outputs. Its operations are those that the outputs need, in no set order."""

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.input_names: list[str] = []
        self.output_names: list[str] = []
        self.is_region = False  # of a loop or a conditional
        self.invariants: set[Value] = set()  # in a loop, the inputs that no step changes
        self.usual_sizes: dict[Dim, int] = {}  # of the inputs' dynamic axes, if the source says
        self.updated: list[str] = []  # the variables that a run leaves changed
        # The outputs, then the variables' new values, are this pseudo-operation's operands,
        # so that being one counts as a use.
        self.exit: Operation[None] = Operation(None, (), (), UNKNOWN)
        self.computed: dict[Hashable, list[Value]] = {}  # results by operator and operands
        self.order: Sequence[Operation[Op]] | None = None  # of `operations`, until an edit

    @property
    def outputs(self) -> list[Value]:
        return self.exit.inputs[: len(self.output_names)]

    @property
    def updates(self) -> dict[str, Value]:
        return dict(zip(self.updated, self.exit.inputs[len(self.output_names) :], strict=True))

    def add_input(self, name: str, type: Type) -> Value:
        self.inputs.append(Value(type))
        self.input_names.append(name)
        return self.inputs[-1]

    def set_outputs(
        self, names: Iterable[str], values: Iterable[Value], updates: Mapping[str, Value] = {}
    ) -> None:
        operands = [*values, *updates.values()]
        for value in self.exit.inputs:
            value.users.pop(self.exit, None)
        self.output_names = list(names)
        self.updated = list(updates)
        self.exit = Operation(None, operands, (), UNKNOWN)
        self.exit.graph = self
        self.order = None

    def operations(self) -> Sequence[Operation[Op]]:
        """Every operation, each after those that it reads."""
        if self.order is None:
            self.order = self._sorted()
        return self.order

    def _sorted(self) -> list[Operation[Op]]:
        order: list[Operation[Any]] = []
        seen = set()
        stack: list[tuple[Operation[Any], Iterable[Value]]] = [(self.exit, iter(self.exit.inputs))]
        while stack:
            for value in stack[-1][1]:
                producer = value.producer
                if producer and producer not in seen and producer.graph is self:
                    seen.add(producer)
                    stack.append((producer, iter(producer.inputs)))
                    break
            else:
                order.append(stack.pop()[0])
        return order[:-1]

    def with_regions(self) -> list[Graph]:
        """This graph, and all that its loops and conditionals own at any depth."""
        graphs = [self]
        for graph in graphs:
            graphs += [region for each in graph.operations() for region in each.op.regions]
        return graphs

    def replace(self, old: Value, new: Value) -> None:
        users = old.users
        old.users = {}
        for user, places in users.items():
            for place in places:
                user.set_operand(place, new)

    def erase_unused(self, candidates: Sequence[Operation[Any]]) -> list[Operation[Op]]:
        """Erase the candidates that nothing reads, then whatever only they read."""
        erased = []
        pending = list(candidates)
        while pending:
            operation = pending.pop()
            if operation.is_erased or any(value.users for value in operation.outputs):
                continue
            operation.is_erased = True
            erased.append(operation)
            if self.computed.get(operation.key) is operation.outputs:
                del self.computed[operation.key]
            for value in operation.inputs:
                value.users.pop(operation, None)
                if value.producer and not value.users and value.producer.graph is self:
                    pending.append(value.producer)
        return erased
