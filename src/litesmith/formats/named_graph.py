"""A source graph whose nodes refer to tensors by name, and which of its nodes are needed."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from litesmith.diagnostics.errors import Refusal, unknown_name
from litesmith.diagnostics.locations import Location
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.ordering import in_dependency_order
from litesmith.ir import DType, Value
from litesmith.ir.outline import MAIN, SourceNode

if TYPE_CHECKING:  # the options import every target, which StableHLO's parser would wait for
    from litesmith.options import GivenShape, Options


class Scope(NamedTuple):
    """The names that the nodes of one graph can read. An inner graph sees the outer ones' too."""

    # A name stands for a result, or for a function that gives it on first use.
    items: ChainMap[str, Any]
    producers: ChainMap[str, tuple[SourceNode, int]]
    graph_name: str

    @classmethod
    def of(cls, items: Mapping[str, Any], graph_name: str = MAIN) -> Scope:
        return cls(ChainMap(dict(items)), ChainMap(), graph_name)

    def inner(self, items: Mapping[str, Any], graph_name: str) -> Scope:
        return Scope(self.items.new_child(dict(items)), self.producers.new_child(), graph_name)


@dataclass(eq=False, slots=True)
class NamedNode:
    """An empty name among the inputs or outputs stands for an optional one that is left out."""

    name: str
    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    location: Location
    attributes: Mapping[str, Any] = field(default_factory=dict)
    # The importer sets these as it lowers the node.
    scope: Scope = field(init=False)
    operands: Sequence[Any] = field(init=False, default=())

    @property
    def key(self) -> tuple[str, ...]:
        return (self.scope.graph_name, *self.outputs)

    def names_read(self) -> Iterable[str]:
        """A node that owns graphs adds the names that they read from outside."""
        return self.inputs


NamedNodeT = TypeVar("NamedNodeT", bound=NamedNode)


class Declaration(Protocol):
    """A tensor's type as the source states it."""

    @property
    def dtype(self) -> DType: ...

    @property
    def shape(self) -> GivenShape | None:
        """None if the rank is unknown."""


class DeclaredType(NamedTuple):
    """The plainest `Declaration`. A format with many may instead decode each on first use."""

    dtype: DType
    shape: GivenShape | None


@dataclass
class NamedGraph(Generic[NamedNodeT]):
    nodes: Sequence[NamedNodeT]  # in any order
    inputs: Sequence[str]
    outputs: Sequence[str]
    declarations: Mapping[str, Declaration]  # of every input, and of any other tensor
    weights: Mapping[str, Callable[[], Value]] = field(default_factory=dict)

    def boundary(self, options: Options) -> tuple[list[str], list[str]]:
        """Return the names of the inputs and the outputs, as --inputs and --outputs choose them."""
        outputs = list(dict.fromkeys(options.outputs or self.outputs))
        if not (options.inputs or options.outputs):
            return list(dict.fromkeys(self.inputs)), outputs
        computed = [name for node in self.nodes for name in node.outputs if name]
        known = {*self.inputs, *self.weights, *computed}
        for name in (*options.inputs, *options.outputs):
            if name not in known:
                raise unknown_name("tensor", name, known)
        nodes = needed_nodes(self.nodes, outputs, set(options.inputs))
        read = {*outputs, *(name for node in nodes for name in node.names_read())}
        still_needed = [name for name in self.inputs if name in read]
        return list(dict.fromkeys([*options.inputs, *still_needed])), outputs


def check_single_assignment(nodes: Iterable[NamedNode], defined: Iterable[str]) -> None:
    """Refuse a graph in which a name stands for two tensors, since its meaning is then unclear."""
    seen = set(defined)
    for node in nodes:
        for name in filter(None, node.outputs):
            if name in seen:
                raise Refusal(f"'{name}' is defined twice", DAMAGED_HINT)
            seen.add(name)


def needed_nodes(
    nodes: Iterable[NamedNodeT], wanted: Iterable[str], given: Container[str]
) -> list[NamedNodeT]:
    """Return, in order, the nodes that compute the wanted names from the given ones."""
    producers = {
        name: node for node in nodes for name in node.outputs if name and name not in given
    }

    def producers_of(names: Iterable[str]) -> list[NamedNodeT]:
        return [producers[name] for name in names if name in producers]

    def refuse_cycle(node: NamedNodeT, source: NamedNodeT) -> None:
        name = next(name for name in node.names_read() if producers.get(name) is source)
        raise Refusal(f"'{name}' is computed from itself", DAMAGED_HINT)

    roots = producers_of(wanted)
    return in_dependency_order(roots, lambda node: producers_of(node.names_read()), refuse_cycle)
