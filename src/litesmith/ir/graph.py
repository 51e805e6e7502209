"""The IR's data structure: values, operators, operations and graphs.

A value knows the operation that made it, an operation its operator and its graph, and an operator
the graphs that it owns. Since these four refer to one another, they share a module.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Final,
    Generic,
    NamedTuple,
    Protocol,
    TypeAlias,
    TypeVar,
)

import numpy as np

from litesmith.diagnostics.locations import UNKNOWN, Location
from litesmith.ir.dims import Dim
from litesmith.ir.types import Array, DType, Shape, Type

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:  # it only informs type checkers, and Python 3.10 lacks it

    def dataclass_transform(**_):
        return lambda cls: cls


Operand: TypeAlias = "Value | float | np.generic | Array | Sequence[int] | Sequence[Sequence[int]]"
_WORD_GAP = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=3D|K)")
_users_of = attrgetter("users")
OpT = TypeVar("OpT", bound="Op | None", covariant=True)

# The operator behind each of Python's operators on values. The operator set fills this in.
ARITHMETIC: dict[str, Callable[..., Value]] = {}


class Applies(Protocol):
    """What an operator needs of the builder."""

    def apply(self, op: Op, operands: Sequence[Operand]) -> list[Value]: ...


current_builder: ContextVar[Applies] = ContextVar("builder")


def _operator(symbol: str) -> Callable[[Value, Operand], Value]:
    return lambda self, other: ARITHMETIC[symbol](self, other)


def _reflected(symbol: str) -> Callable[[Value, Operand], Value]:
    return lambda self, other: ARITHMETIC[symbol](other, self)


class Value:
    """A graph's input or an operation's result. `case Value(op, [x, y])` matches its producer."""

    __slots__ = ("dtype", "inputs", "known", "op", "producer", "rank", "shape", "type", "users")
    __match_args__ = ("op", "inputs")
    __array_ufunc__ = None  # makes NumPy scalars defer to the operators below
    keeps_users: ClassVar[bool] = True  # a constant does not, since it belongs to no graph

    def __init__(self, type: Type, producer: Operation[Any] | None = None) -> None:
        self.type: Final = type
        self.producer: Final = producer
        # Every rule reads these parts of the type and the producer, and properties would be slow.
        self.dtype: Final[DType] = type.dtype
        self.shape: Final[Shape] = type.shape
        self.rank: Final = len(type.shape)
        self.op: Final[Op | None] = producer.op if producer else None
        self.inputs: Final[Sequence[Value]] = producer.inputs if producer else ()
        self.users: dict[Operation[Any], list[int]] = {}  # each with this operand's positions
        # For a small integer tensor, each element as a dimension, or None where it is unknown.
        self.known: Array | None = None

    def refine_shape(self, sizes: Iterable[Dim]) -> None:
        """Say the same shape in other symbols, or with more of it known."""
        self.type = self.type.with_shape(sizes)  # type: ignore[misc]
        self.shape = self.type.shape  # type: ignore[misc]
        assert len(self.shape) == self.rank

    @property
    def is_shared(self) -> bool:
        return len(self.users) > 1

    @property
    def key(self) -> Hashable:
        """Equal keys mean equal tensors."""
        return self

    __add__ = _operator("+")
    __radd__ = _reflected("+")
    __sub__ = _operator("-")
    __rsub__ = _reflected("-")
    __mul__ = _operator("*")
    __rmul__ = _reflected("*")
    __truediv__ = _operator("/")
    __rtruediv__ = _reflected("/")
    __floordiv__ = _operator("//")
    __rfloordiv__ = _reflected("//")
    __mod__ = _operator("%")
    __rmod__ = _reflected("%")
    __lt__ = _operator("<")
    __le__ = _operator("<=")
    __gt__ = _operator(">")
    __ge__ = _operator(">=")
    __and__ = _operator("&")
    __or__ = _operator("|")

    def __neg__(self) -> Value:
        return ARITHMETIC["neg"](self)

    def __abs__(self) -> Value:
        return ARITHMETIC["abs"](self)

    def __invert__(self) -> Value:
        return ARITHMETIC["~"](self)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no truth value while the model is being built")

    def __repr__(self) -> str:
        return f"<{self.op.name if self.op else type(self).__name__} {self.type}>"


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class Op:
    """An operator and its attributes. Calling it adds an operation to the graph being built.

    Each subclass becomes an immutable dataclass. The methods that `dataclass` would generate for
    each class are written once here, since generating them took an eighth of a small conversion.
    """

    is_pure: ClassVar[bool] = True  # equal operands give equal results, and nothing else happens
    folds: ClassVar[bool] = True  # constant operands are worth evaluating ahead of time
    is_opaque: ClassVar[bool] = False  # stands for something that we do not understand
    is_reproducible: ClassVar[bool] = True  # runtimes agree on the last bit of a simple result
    # The operands that hold elements, as opposed to indices, sizes and conditions. None means all.
    data_positions: ClassVar[tuple[int, ...] | None] = (0,)
    __dataclass_fields__: ClassVar[dict[str, Any]]
    _name: ClassVar[str] = "op"
    _positional: ClassVar[list[str]] = []
    _attributes: ClassVar[frozenset[str]] = frozenset()
    _required: ClassVar[frozenset[str]] = frozenset()
    _identity: ClassVar[attrgetter[Any]] = attrgetter("__class__")

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        cls._name = _WORD_GAP.sub("_", cls.__name__).lower()
        if cls.__annotations__ or Op in cls.__bases__:
            cls.__doc__ = cls.__doc__ or cls._name  # or `dataclass` would generate one
            dataclass(init=False, eq=False, repr=False, kw_only=kw_only)(cls)
            cls._positional = [f.name for f in fields(cls) if not f.kw_only]
            cls._attributes = frozenset(f.name for f in fields(cls))
            cls._required = frozenset(f.name for f in fields(cls) if f.default is MISSING)
            cls._identity = attrgetter("__class__", *(f.name for f in fields(cls) if f.compare))

    def __init__(self, *values: Any, **named: Any) -> None:
        if not (values or named or self._required):
            return
        given = vars(self)
        given.update(zip(self._positional, values, strict=False), **named)
        is_one_each = len(given) == len(values) + len(named)
        if not (is_one_each and self._required <= given.keys() <= self._attributes):
            expected = ", ".join(f.name for f in fields(self)) or "no attributes"
            raise TypeError(f"{type(self).__name__} takes {expected}, not {(*values, *named)}")

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"{self!r} cannot be changed: make another with `replace`")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __eq__(self, other: object) -> bool:
        if type(self) is not type(other):
            return False
        return self is other or self._identity(self) == self._identity(other)

    def __hash__(self) -> int:
        return hash(self._identity(self))

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def name(self) -> str:
        """The class's name, or for a family of operators its `kind` attribute."""
        return getattr(self, "kind", self._name)

    @property
    def regions(self) -> Sequence[Graph]:
        """The graphs that this operator owns."""
        return ()

    def data_operands(self, operands: Sequence[Value]) -> Sequence[int]:
        """The positions of the operands that hold elements."""
        return range(len(operands)) if self.data_positions is None else self.data_positions

    def is_step(self, operands: Sequence[Value]) -> bool:
        """Whether a change in an operand's last bit can change the result by a whole step."""
        return False

    def infer(self, *operands: Any, **_: Any) -> Type | Sequence[Type]:
        """The result types for these operand values. Raises Refusal if they do not fit."""
        raise NotImplementedError

    def evaluate(self, *arrays: Any, **_: Any) -> Any:
        """The result, or a list of results, computed with NumPy."""
        raise NotImplementedError

    def propagate(self, *operands: Any, **_: Any) -> Any:
        """Like `evaluate`, for a small integer result, from operands that are partly known."""
        return None

    def promote(self, operands: Sequence[Operand]) -> Sequence[Operand]:
        """Give plain numbers an element type. The builder makes int32 or float32 of the rest."""
        return operands

    def results(self, *operands: Operand) -> list[Value]:
        return list(current_builder.get().apply(self, operands))

    def __call__(self, *operands: Operand) -> Value:
        (result,) = current_builder.get().apply(self, operands)
        return result


class Operation(Generic[OpT]):
    """One use of an operator."""

    __slots__ = ("graph", "has_changed", "inputs", "is_erased", "key", "location", "op", "outputs")

    def __init__(
        self, op: OpT, inputs: Iterable[Value], types: Iterable[Type], location: Location
    ) -> None:
        self.op: Final = op
        self.inputs: Final = list(inputs)
        self.outputs = [Value(type, self) for type in types]
        self.location = location
        self.key: Hashable = None  # its entry in Graph.computed
        self.graph: Graph | None = None
        self.is_erased = False
        self.has_changed = False  # since its key was made
        for position, value in enumerate(self.inputs):
            if value.keeps_users:
                value.users.setdefault(self, []).append(position)

    @property
    def result(self) -> Value:
        return self.outputs[0]

    def set_operator(self, op: Op) -> None:
        """The new operator must give the same types, and own the same regions."""
        self.op = op  # type: ignore[misc, assignment]
        for value in self.outputs:
            value.op = op  # type: ignore[misc]

    def _forget_use(self, position: int) -> None:
        users = self.inputs[position].users
        if self in users:
            users[self].remove(position)
            if not users[self]:
                del users[self]

    def set_operand(self, position: int, value: Value) -> None:
        self._forget_use(position)
        self.inputs[position] = value
        self.has_changed = True
        if value.keeps_users:
            value.users.setdefault(self, []).append(position)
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
        self._regions: list[Graph] = []  # that the operations in `order` own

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
            self._regions = [region for each in self.order for region in each.op.regions]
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
            graph.operations()
            graphs += graph._regions
        return graphs

    def replace(self, old: Value, new: Value) -> None:
        users = old.users
        old.users = {}
        for user, positions in users.items():
            for position in positions:
                user.set_operand(position, new)

    def erase_unused(self, candidates: Sequence[Operation[Any]]) -> list[Operation[Op]]:
        """Erase the candidates that nothing reads, then whatever only they read."""
        erased = []
        pending = list(candidates)
        while pending:
            operation = pending.pop()
            if operation.is_erased or any(map(_users_of, operation.outputs)):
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
