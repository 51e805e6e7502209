"""A model and the models in it, as one list of nodes that refer to tensors by name.

A tensor has its layer's path, such as `base/conv1`. A layer's second call is `conv1#2`, and the
second result of a call is `lstm:1`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from litesmith.diagnostics.errors import require
from litesmith.diagnostics.locations import node_at
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.keras import nests
from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.releases import overrides_training_flags
from litesmith.formats.keras.running_order import running_order
from litesmith.formats.keras.wiring import Arguments, Reference, references_in, wiring_of
from litesmith.formats.named_graph import NamedNode

MAX_CALLS = 500_000  # models that call an inner model twice double this number with each level
MAX_RESULTS = 65_536


@dataclass(frozen=True)
class TensorName:
    """Tells a tensor from a string among a call's arguments."""

    text: str


@dataclass(eq=False, slots=True)
class LayerNode(NamedNode):
    outputs: list[str]  # only those up to the last that is read
    layer: Layer = field(kw_only=True)
    arguments: Arguments = field(kw_only=True)  # with a `TensorName` for each tensor
    is_in_a_chain: bool = field(kw_only=True)  # then whatever it returns goes to the next layer


class FlatModel:
    """One call of a model. Its `nodes` include those of the models that it calls."""

    def __init__(self, model: Layer, prefix: str = "", outer: FlatModel | None = None) -> None:
        self.model = model
        self.wiring = wiring_of(model)
        self.nodes: list[LayerNode] = outer.nodes if outer else []
        self._prefix = prefix
        self._calls: dict[tuple[str, int], LayerNode | FlatModel] = {}
        for name, layer in self.wiring.layers.items():
            is_input = layer.kind == "InputLayer"
            for index in range(1 if is_input else len(self.wiring.calls[name])):
                path = prefix + name + (f"#{index + 1}" if index else "")
                is_model = layer.is_model
                call = FlatModel(layer, f"{path}/", self) if is_model else self._node(layer, path)
                self._calls[name, index] = call

    def _node(self, layer: Layer, path: str) -> LayerNode:
        require(len(self.nodes) < MAX_CALLS, f"the model calls layers over {MAX_CALLS:,} times")
        node = LayerNode(
            path,
            layer.kind,
            [],
            [path],
            node_at(path, f"keras.{layer.kind}"),
            layer=layer,
            arguments=Arguments([], {}),
            is_in_a_chain=self.model.kind == "Sequential",
        )
        self.nodes.append(node)
        return node

    def input_nodes(self, keeps_order: bool = False) -> list[LayerNode]:
        """In Keras's order, or with `keeps_order` as the model's author wrote them."""
        inputs = self.wiring.inputs
        references = nests.leaves_as_written(inputs) if keeps_order else references_in(inputs)
        nodes = []
        for reference in references:
            node = self._calls.get((reference.layer, 0))
            is_input = isinstance(node, LayerNode) and node.op == "InputLayer"
            require(is_input, f"'{reference.layer}' is no input layer", DAMAGED_HINT)
            assert isinstance(node, LayerNode)
            nodes.append(node)
        return nodes

    def connect(self, training: Any = None) -> None:
        """Give each node its arguments. `training` is what the call of this model passes on."""
        for name, calls in self.wiring.calls.items():
            for index, arguments in enumerate(calls):
                positional, keywords = nests.map_leaves(self._named, arguments)
                if overrides_training_flags(self.model.release):
                    keywords.pop("training", None)
                elif training and keywords.get("training") is None:
                    keywords["training"] = training
                call = self._calls[name, index]
                if isinstance(call, FlatModel):
                    call.feed(Arguments(positional, keywords))
                else:
                    _set_arguments(call, Arguments(positional, keywords))

    def feed(self, arguments: Arguments) -> None:
        """Connect an inner model, whose input layers pass on the outer model's tensors."""
        keywords = dict(arguments.keywords)
        given = arguments.positional[0] if arguments.positional else keywords.pop("inputs")
        nodes = self.input_nodes()
        if isinstance(given, dict):
            inputs = self.wiring.inputs
            keys = sorted(inputs) if isinstance(inputs, dict) else [x.layer.name for x in nodes]
            given = [given[key] for key in keys] if given.keys() >= set(keys) else given
        tensors = list(nests.leaves(given))
        masks = keywords.pop("mask", None)
        masks = [None] * len(tensors) if masks is None else list(nests.leaves(masks))
        training = keywords.pop("training", None)
        fits = len(nodes) == len(tensors) == len(masks) and len(arguments.positional) < 2
        message = f"the arguments of '{self.model.path}' do not fit its inputs"
        require(fits and not keywords, message, "call it with one tensor for each input")
        for node, tensor, mask in zip(nodes, tensors, masks, strict=True):
            _set_arguments(node, Arguments([tensor], {"mask": mask}))
        self.connect(training)

    def in_running_order(self) -> Iterator[LayerNode]:
        """Yield the nodes that the outputs need, in the order in which Keras runs them."""
        for key in running_order(self.wiring):
            call = self._calls[key]
            yield from call.in_running_order() if isinstance(call, FlatModel) else [call]

    def outputs(self) -> Any:
        """Return the outputs' names, nested as the model returns them."""
        return nests.map_leaves(self.name_of, self.wiring.outputs)

    def name_of(self, reference: Reference) -> str:
        message = f"'{self._prefix}{reference.layer}' has no such result as the model reads"
        call = self._calls.get((reference.layer, reference.call))
        if isinstance(call, FlatModel):
            results = references_in(call.wiring.outputs)
            require(reference.result < len(results), message, DAMAGED_HINT)
            is_whole = len(results) == 1 or self.model.kind != "Sequential"
            require(is_whole, f"'{call.model.path}' has several outputs in a Sequential model")
            return call.name_of(results[reference.result])
        require(call and reference.result < MAX_RESULTS, message, DAMAGED_HINT)
        assert call
        known = len(call.outputs)
        call.outputs += [f"{call.name}:{index}" for index in range(known, reference.result + 1)]
        return call.outputs[reference.result]

    def _named(self, leaf: Any) -> Any:
        return TensorName(self.name_of(leaf)) if isinstance(leaf, Reference) else leaf


def flattened(model: Layer, input_names: Sequence[str] = ()) -> FlatModel:
    """A live model's inputs may have other names than their layers, which a file does not keep."""
    flat = FlatModel(model)
    for node, name in zip(flat.input_nodes(keeps_order=True), input_names, strict=False):
        node.name = node.outputs[0] = name
    flat.connect()
    return flat


def _set_arguments(node: LayerNode, arguments: Arguments) -> None:
    node.arguments = arguments
    node.inputs = [leaf.text for leaf in nests.leaves(arguments) if isinstance(leaf, TensorName)]
