"""The loop that lowers a source model's nodes into IR, for any format.

For each node it sets the builder's location, looks up the lowering and runs it, and adds the node
to the outline. It carries on past a node that fails, so that one run finds every problem.

A reader whose nodes refer to tensors by name should start from `named_importer`, which also
orders the nodes and builds the model.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.locations import Location
from litesmith.diagnostics.problems import ErrorCode, Problem
from litesmith.diagnostics.progress import tracked
from litesmith.ir import Builder, Type, Value
from litesmith.ir.outline import SourceNode
from litesmith.options import Options

# One for each output of a node: a value, or something of the reader's own, such as a list.
Results: TypeAlias = Sequence[Any]


class ImportedNode(Protocol):
    @property
    def op(self) -> str:
        """The operator's name, as the table of lowerings and plugins give it."""

    @property
    def location(self) -> Location: ...

    @property
    def key(self) -> Hashable:
        """It is the same each time that one node is lowered, as those in a loop are."""


NodeT = TypeVar("NodeT", bound=ImportedNode)


@dataclass(eq=False, repr=False)
class FunctionCall(Generic[NodeT]):
    """What a node that calls a function gives instead of results, so calls need no recursion."""

    body: Iterable[NodeT]  # in the order to lower them in
    results: Callable[[], Results]  # to be called once the body is lowered


class Importer(ABC, Generic[NodeT]):
    def __init__(self, options: Options) -> None:
        self.options = options
        self.outlined: dict[Hashable, SourceNode] = {}
        self.failures: dict[Hashable, tuple[NodeT, Refusal]] = {}

    # The loop.

    def lower_main_graph(self, nodes: Collection[NodeT]) -> None:
        """Lower these nodes, which are in order, into the current builder, and show progress."""
        self._lower_all(tracked(nodes, "reading"))

    def lower_inner_graph(self, nodes: Iterable[NodeT]) -> None:
        """Lower the nodes of a branch or of a loop's body, while its owner is being lowered."""
        builder = Builder.current()
        owner_location = builder.location
        self._lower_all(nodes)
        builder.location = owner_location

    def _lower_all(self, nodes: Iterable[NodeT]) -> None:
        builder = Builder.current()
        remaining = iter(nodes)
        # For each call in progress: its node, the call, and the nodes that follow it.
        calls: list[tuple[NodeT, FunctionCall[NodeT], Iterator[NodeT]]] = []
        while True:
            finished_call = None
            node = next(remaining, None)
            if node is None:
                if not calls:
                    return
                node, finished_call, remaining = calls.pop()
            builder.location = node.location
            try:
                outcome = finished_call.results() if finished_call else self.lower(node)
            except Refusal as refusal:
                if not self.follows_from_a_failure(node, refusal):
                    self.failures[node.key] = (node, refusal)
                outcome = self.stand_ins(node)
            if isinstance(outcome, FunctionCall):
                calls.append((node, outcome, remaining))
                remaining = iter(outcome.body)
            else:
                self.record(node, outcome, self.outline_entry(node))

    def lower(self, node: NodeT, /) -> Results | FunctionCall[NodeT]:
        """Lower one node. A reader extends this for calls and other nodes that are no operators."""
        return self.lower_operator(node)

    def lower_operator(self, node: NodeT) -> Results:
        if plugin := self.options.plugin_lowerings.get(node.op):
            return self.lower_with_plugin(node, plugin)
        if self.is_built_in(node):
            return self.lower_built_in(node)
        if self.may_be_custom(node):
            return self._lower_as_custom(node)
        raise self.unsupported(node)

    def lower_with_plugin(self, node: NodeT, plugin: Callable[..., Any]) -> Results:
        operands = self.operands(node)
        return as_results(plugin(self.plain_attributes(node), *operands))

    def _lower_as_custom(self, node: NodeT) -> Results:
        from flatbuffers import flexbuffers

        operands = self.operands(node)
        types = self.custom_types(node, operands)
        custom_options = bytes(flexbuffers.Dumps(self.plain_attributes(node)))
        return ops.Opaque(node.op, tuple(types), custom_options).results(*operands)

    # What it has found.

    def outline_entry(self, node: NodeT) -> SourceNode:
        key = node.key
        if key not in self.outlined:
            self.outlined[key] = self.describe(node)
        return self.outlined[key]

    def outline(self) -> list[SourceNode]:
        return list(self.outlined.values())

    def problems(self) -> list[Problem]:
        problems = []
        for node, refusal in self.failures.values():
            problem = refusal.at(node.location, self.operand_types(node))
            hint = refusal.hint or self.hint_for(node, refusal)
            problems.append(replace(problem, hint=hint, stage="read"))
        return problems

    # What a reader supplies.

    @abstractmethod
    def operands(self, node: NodeT, /) -> list[Any]:
        """Return what the node reads. Raise a Refusal if any of it has failed."""

    @abstractmethod
    def plain_attributes(self, node: NodeT, /) -> dict[str, Any]:
        """Return the attributes as numbers, strings and lists, for a plugin or a custom kernel."""

    @abstractmethod
    def is_built_in(self, node: NodeT, /) -> bool:
        """Return whether the reader has a lowering for the node."""

    @abstractmethod
    def lower_built_in(self, node: NodeT, /) -> Results: ...

    def may_be_custom(self, node: NodeT, /) -> bool:
        return self.options.allow_custom_ops

    @abstractmethod
    def custom_types(self, node: NodeT, operands: list[Value], /) -> list[Type]:
        """Return the types of the results of a node that becomes a custom operator."""

    def unsupported(self, node: NodeT, /) -> Refusal:
        return Refusal("this operator is not supported", code=ErrorCode.ERROR_NEEDS_FLEX_OPS)

    @abstractmethod
    def describe(self, node: NodeT, /) -> SourceNode:
        """Return the node's entry for the outline, without its outputs."""

    @abstractmethod
    def record(self, node: NodeT, results: Results, entry: SourceNode, /) -> None:
        """Keep the results for the nodes that read them, and put them into the outline's entry."""

    @abstractmethod
    def stand_ins(self, node: NodeT, /) -> Results:
        """Return what to record as the results of a node that has failed."""

    @abstractmethod
    def follows_from_a_failure(self, node: NodeT, refusal: Refusal, /) -> bool:
        """Return whether an earlier node's failure caused this one, which is then not reported."""

    @abstractmethod
    def operand_types(self, node: NodeT, /) -> Iterable[object]:
        """Return what to show as the operands of a node that has failed."""

    @abstractmethod
    def hint_for(self, node: NodeT, refusal: Refusal, /) -> str:
        """Return the next step for a refusal that brings none."""


def as_results(returned: Any) -> Results:
    """A lowering returns one result, or a list or tuple of them."""
    return returned if isinstance(returned, list | tuple) else [returned]
