"""Turns a graph that writes to tensors in place into one in which each name has one value.

Before:  v = select(x, 0, 1);  v.mul_(2);    y = relu(x)
After:   v = select(x, 0, 1);  w = mul(v, 2);  x@1 = write_back(x, w) by select;  y = relu(x@1)

A write goes back through each view to the tensor that owns the memory. Every other view of that
tensor is then out of date, and is taken again when it is next read.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.pytorch import aliasing
from litesmith.formats.pytorch.calls import (
    Name,
    Subprogram,
    TorchNode,
    decode,
    leaves,
    location_of,
    names_in,
    operator_of,
    substituted,
)
from litesmith.formats.pytorch.signatures import base_name, signature_of
from litesmith.formats.pytorch.tensor_types import TensorMeta

WRITE_BACK = "write_back"
MAX_NESTING = 50
_CLONE_HINT = "clone the tensor before writing to it"
# They only set a mode of PyTorch's. Under autocast too, we compute in float32.
_WRAPPERS = ("higher_order.wrap_with_set_grad_enabled", "higher_order.wrap_with_autocast")


class View(NamedTuple):
    """One result of a node, which is a view of that node's first argument."""

    node: TorchNode
    position: int


class Body(NamedTuple):
    """A branch or a loop's body. Its results are names or plain numbers."""

    name: str
    nodes: Sequence[TorchNode]
    inputs: Sequence[str]
    results: Sequence[Any]


@dataclass(eq=False)
class _Tensor:
    name: str  # of its latest value
    viewed: _Tensor | None = None
    view: View | None = None
    # The owner of the memory counts its writes. A view has the count at which it was taken.
    writes: int = 0
    # `broadcast_tensors` and its like give views that a write is not followed into, or out of.
    unfollowed: list[_Tensor] = field(default_factory=list)
    is_read_only: bool = False
    is_lost: bool = False
    owner: _Tensor = field(init=False)

    def __post_init__(self) -> None:
        self.owner = self.viewed.owner if self.viewed else self
        self.writes = self.owner.writes


class Functionalizer:
    def __init__(self, depth: int = 0) -> None:
        self.nodes: list[TorchNode] = []
        self.metas: dict[str, TensorMeta] = {}
        self._depth = depth
        self._taken: set[str] = set()
        self._numbers = count(1)

    def run(
        self, graph: Mapping[str, Any], reserved: Sequence[str] = (), same: Mapping[str, str] = {}
    ) -> tuple[list[Any], dict[str, str]]:
        """Return the graph's results, and the last value of each input that it writes to.

        No node is given a `reserved` name. `same` maps an input to an earlier one that it is.
        """
        names = names_in([decode(each) for each in graph["inputs"]])
        self._taken.update(names, reserved)
        own = {name: _Tensor(name) for name in names}
        inputs = {name: own[same.get(name, name)] for name in names}
        results = self._add_graph(graph, dict(inputs))
        current = [
            Name(self._read(each)) if isinstance(each, _Tensor) else each for each in results
        ]
        return current, {name: each.name for name, each in own.items() if each.writes}

    def _add_graph(self, graph: Mapping[str, Any], scope: dict[str, Any]) -> list[Any]:
        """`scope` has the tensor, or the plain number, behind each name of this graph."""
        self._depth += 1
        require(
            self._depth <= MAX_NESTING, f"graphs are nested over {MAX_NESTING} deep", DAMAGED_HINT
        )
        metas = {name: TensorMeta(fields) for name, fields in graph["tensor_values"].items()}
        self.metas |= {
            name: metas[name] for name in scope if name in metas and name not in self.metas
        }
        for fields in graph["nodes"]:
            self._add_call(fields, scope, metas)
        self._depth -= 1
        results = list(leaves([decode(each) for each in graph["outputs"]]))
        return [substituted(each, lambda name: _look_up(name, scope)) for each in results]

    def _add_call(
        self, fields: Mapping[str, Any], scope: dict[str, Any], metas: Mapping[str, TensorMeta]
    ) -> None:
        operator = operator_of(fields["target"])
        pairs = enumerate(fields["inputs"])
        given = {each["name"] or str(position): decode(each["arg"]) for position, each in pairs}
        results = leaves([decode(each) for each in fields["outputs"]])
        old_names = [each.text if isinstance(each, Name) else "" for each in results]
        if operator in _WRAPPERS:
            scope.update(zip(old_names, self._inline(list(given.values()), scope), strict=False))
            return
        first = next(iter(given.values()), None)
        arguments = {key: self._argument(each, scope) for key, each in given.items()}
        name = fields.get("name") or next(filter(None, old_names), operator)
        location = location_of(name, operator, fields["metadata"])
        node = TorchNode(
            name=location.name,
            op=operator,
            inputs=names_in(list(arguments.values())),
            outputs=[each and self._new_name(each) for each in old_names],
            location=location,
            attributes=arguments,
            metas=[metas.get(each) for each in old_names],
            operand_meta=metas.get(first.text) if isinstance(first, Name) else None,
        )
        self._emit(node)
        tensors = self._tensors_from(node, substituted(first, scope.__getitem__))
        scope.update(zip(old_names, tensors, strict=False))
        if base_name(operator) in aliasing.IN_PLACE_VIEWS and operator != "aten.detach_":
            changed = substituted(first, scope.__getitem__)
            scope.update({key: tensors[0] for key, each in scope.items() if each is changed})

    def _tensors_from(self, node: TorchNode, first: Any) -> list[_Tensor]:
        """The node's results. `first` is its first argument, which they may view or overwrite."""
        if isinstance(first, _Tensor):
            if aliasing.is_identity(node) and not node.attributes.get("train"):
                return [first]
            if aliasing.is_view(node):
                return [_Tensor(name, first, View(node, i)) for i, name in enumerate(node.outputs)]
            signature = signature_of(node.op)
            if signature and signature.effect == "writes" and node.outputs:
                self._write(first, node)
                return [first]
        tensors = [_Tensor(name) for name in node.outputs]
        if aliasing.views_each_operand(node):
            for operand, result in zip(first, tensors, strict=False):
                result.is_read_only = True
                operand.owner.unfollowed.append(result)
        return tensors

    def _inline(self, arguments: list[Any], scope: dict[str, Any]) -> list[Any]:
        """A wrapper has its flags, then a graph, then the graph's operands."""
        position = next(i for i, each in enumerate(arguments) if isinstance(each, Subprogram))
        graph = arguments[position].graph
        operands = substituted(arguments[position + 1 :], lambda name: _look_up(name, scope))
        parameters = [decode(each) for each in graph["inputs"]]
        pairs = zip(parameters, leaves(operands), strict=True)
        return self._add_graph(graph, {key.text: x for key, x in pairs if isinstance(key, Name)})

    def _argument(self, argument: Any, scope: dict[str, Any]) -> Any:
        if isinstance(argument, Subprogram):
            inner = Functionalizer(self._depth)
            results, written = inner.run(argument.graph)
            hint = "make the function return a changed clone"
            require(not written, f"'{argument.name}' writes to its own operand", hint)
            parameters = [decode(each) for each in argument.graph["inputs"]]
            names = [each.text if isinstance(each, Name) else "" for each in parameters]
            return Body(argument.name, inner.nodes, names, results)

        def current(name: str) -> Any:
            found = _look_up(name, scope)
            return Name(self._read(found)) if isinstance(found, _Tensor) else found

        return substituted(argument, current)

    def _read(self, tensor: _Tensor) -> str:
        """The name of the tensor's present value. Views that are out of date are taken again."""
        if tensor.owner.is_lost:
            raise Refusal(f"'{tensor.name}' is a view of a tensor that has changed", _CLONE_HINT)
        stale = []
        while tensor.viewed and tensor.writes != tensor.owner.writes:
            stale.append(tensor)
            tensor = tensor.viewed
        name = tensor.name
        for each in reversed(stale):
            assert each.view
            node, position = each.view
            arguments = _with_first(node.attributes, Name(name))
            name = each.name = self._new_name(each.name)
            each.writes = each.owner.writes
            outputs = [name if index == position else "" for index in range(len(node.outputs))]
            inputs = names_in(list(arguments.values()))
            self._emit(_copy(node, inputs=inputs, outputs=outputs, attributes=arguments))
        return name

    def _write(self, tensor: _Tensor, writer: TorchNode) -> None:
        """Give the tensor the writer's result. It and all that it views have just been read."""
        owner = tensor.owner
        if owner.is_read_only:
            raise Refusal(f"{writer.op} at '{writer.name}' writes to a broadcast view", _CLONE_HINT)
        for each in owner.unfollowed:
            each.is_lost = True
        owner.writes += 1
        tensor.name = writer.outputs[0]
        while tensor.viewed and tensor.view:
            tensor.writes = owner.writes
            viewed = tensor.viewed
            taken = tensor.view.node
            arguments = _with_first(taken.attributes, Name(viewed.name))
            view = View(_copy(taken, attributes=arguments), tensor.view.position)
            viewed.name = self._new_name(viewed.name)
            inputs = [tensor.name, *names_in(list(arguments.values()))]
            node = TorchNode(writer.name, WRITE_BACK, inputs, [viewed.name], writer.location)
            node.attributes = {"view": view, "new": Name(tensor.name)}
            node.metas = [taken.operand_meta]
            self._emit(node)
            tensor = viewed

    def _emit(self, node: TorchNode) -> None:
        self.nodes.append(node)
        self.metas |= {name: x for name, x in zip(node.outputs, node.metas, strict=True) if x}

    def _new_name(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted.partition('@')[0]}@{next(self._numbers)}"
        self._taken.add(name)
        return name


def _look_up(name: str, scope: Mapping[str, Any]) -> Any:
    require(name in scope, f"nothing computes '{name}'", DAMAGED_HINT)
    return scope[name]


def _with_first(arguments: Mapping[str, Any], first: Any) -> dict[str, Any]:
    return {**arguments, next(iter(arguments)): first}


def _copy(node: TorchNode, **changes: Any) -> TorchNode:
    fields = ("name", "op", "inputs", "outputs", "location", "attributes", "metas", "operand_meta")
    return TorchNode(**{field: getattr(node, field) for field in fields} | changes)
