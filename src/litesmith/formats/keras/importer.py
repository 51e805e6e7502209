"""Lowers the layers of a Keras model, and keeps each tensor's mask beside it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, Unsettled, require
from litesmith.diagnostics.locations import node_at
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.importer import Results
from litesmith.formats.keras import nests
from litesmith.formats.keras.dtypes import is_narrow, policy_dtype
from litesmith.formats.keras.flattening import FlatModel, LayerNode, TensorName, flattened
from litesmith.formats.keras.layer import Layer, widened
from litesmith.formats.keras.lowerings.call import Context, Masked, call_built_in, without_masks
from litesmith.formats.keras.lowerings.registry import lowering_of, names_an_operation
from litesmith.formats.keras.signature import declared_type, output_names
from litesmith.formats.keras.storage.errors import LIVE_MODEL_HINT, NeedsKeras, ways_on
from litesmith.formats.keras.storage.opening import open_model
from litesmith.formats.keras.wiring import FUNCTION_LAYERS, Arguments
from litesmith.formats.named_graph import NamedGraph, Scope
from litesmith.formats.named_importer import NamedImporter
from litesmith.ir import DType, Graph, Model, Value
from litesmith.ir.outline import SourceNode
from litesmith.ir.types import FLOAT32, is_float
from litesmith.options import Options


class KerasImporter(NamedImporter[LayerNode]):
    _outputs: dict[str, str]  # the tensor for each output of the signature

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, replace(options, plugin_lowerings={}))
        self._plugins = options.plugin_lowerings
        self.used_plugins: set[str] = set()
        self._context = Context(self._apply)
        self._masked: dict[str, Masked] = {}
        # Layers compute in float32 whatever their policy. These tensors are narrower in Keras.
        self._narrow_dtypes: dict[str, DType] = {}
        self._inner_models = 0
        if options.outputs:
            self._outputs = {name: self._outputs.get(name, name) for name in options.outputs}
            self.options = replace(self.options, outputs=list(self._outputs.values()))

    def parse(self) -> NamedGraph[LayerNode]:
        model = open_model(self.path, _is_known, names_an_operation)
        if not model.is_model:
            message = f"{self.path} is a subclassed model, which holds own code: {model.kind}"
            raise NeedsKeras(message, LIVE_MODEL_HINT)
        try:
            flat = flattened(model, self.options.input_order)
            inputs = flat.input_nodes(keeps_order=True)
            declarations = {node.name: declared_type(node.layer) for node in inputs}
            self._outputs = output_names(flat)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            message = f"{self.path} is damaged: its layers are not connected as Keras does it"
            raise Refusal(message, DAMAGED_HINT) from error
        ordered = dict.fromkeys([*flat.in_running_order(), *flat.nodes])
        nodes = [node for node in ordered if node not in inputs]
        return NamedGraph(nodes, list(declarations), list(self._outputs.values()), declarations)

    def read(self) -> Model:
        model = super().read()
        model.variables = self._context.first_states
        return model

    def add_outputs(self, graph: Graph, results: Mapping[str, Value]) -> None:
        outputs = {}
        for name, tensor in self._outputs.items():
            if tensor in results:
                y = results[tensor]
                outputs[name] = ops.cast(y, self._narrow_dtypes.get(tensor, y.dtype))
        graph.set_outputs(outputs, outputs.values(), self._context.new_states)

    def schedule(
        self, nodes: Sequence[LayerNode], wanted: Iterable[str], scope: Scope
    ) -> list[LayerNode]:
        """The nodes come in Keras's order, and keep it."""
        needed = super().schedule(nodes, wanted, scope)
        turns = {node: turn for turn, node in enumerate(nodes)}
        return sorted(needed, key=turns.__getitem__)

    # One layer.

    def is_built_in(self, node: LayerNode) -> bool:
        return True  # `_apply` decides, since it must for the layers inside other layers too

    def lower_built_in(self, node: LayerNode) -> Results:
        self.operands(node)

        def resolved(leaf: Any) -> Any:
            return self._tensor(leaf.text, node.scope) if isinstance(leaf, TensorName) else leaf

        results = self._apply(node.layer, *nests.map_leaves(resolved, node.arguments))
        results = list(nests.leaves(results))
        is_passed_on = len(results) == 1 or not node.is_in_a_chain
        require(is_passed_on, "it has several results in a Sequential model", "use keras.Model")
        return results

    def _tensor(self, name: str, scope: Scope) -> Value | Masked:
        value: Value = self.look_up(name, scope)
        return self._masked.get(name, value)

    def describe(self, node: LayerNode) -> SourceNode:
        """A layer's weights are no tensors of the graph, so they join the outline with it."""
        entry = super().describe(node)
        for layer in node.layer.with_inner_layers():
            for name, weight in layer.weights.items():
                path = f"{layer.path}/{name}"
                leaf = SourceNode(path, "Weight", "parameter", entry.graph, node_at(path, ""))
                leaf = self.outlined.setdefault((entry.graph, "weight", path), leaf)
                leaf.outputs[0] = weight
                entry.sources.append((leaf, 0))
        return entry

    def record(self, node: LayerNode, results: Results, entry: SourceNode) -> None:
        narrow_dtype = self._narrow_dtype(node)
        for name, result in zip(node.outputs, results, strict=False):
            if isinstance(result, Masked) and result.mask is not None:
                self._masked[name] = result
            value = without_masks(result)
            if narrow_dtype and isinstance(value, Value) and value.dtype == FLOAT32:
                self._narrow_dtypes[name] = narrow_dtype
                self._context.has_narrow_floats = True
        super().record(node, without_masks(results), entry)

    def _narrow_dtype(self, node: LayerNode) -> DType | None:
        """Return the type of a node's float results in Keras, if it is narrower than float32."""
        layer = node.layer
        if layer.is_operation or layer.kind in FUNCTION_LAYERS:
            if "dtype" in node.arguments.keywords or (
                layer.is_operation and "dtype" in layer.config
            ):
                return None
            dtypes = {
                self._narrow_dtypes.get(name, x.dtype)
                for name, x in zip(node.inputs, node.operands, strict=False)
                if isinstance(x, Value) and is_float(x.dtype)
            }
            dtype = dtypes.pop() if len(dtypes) == 1 else FLOAT32
        else:
            dtype = policy_dtype(layer.config.get("dtype"))
        return dtype if is_narrow(dtype) else None

    def _apply(self, layer: Layer, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if layer.is_model:
            return self._apply_model(layer, Arguments(list(arguments), dict(keywords)))
        if plugin := self._plugin_for(layer):
            return _apply_plugin(plugin, layer, arguments, keywords)
        return call_built_in(layer, arguments, keywords, self._context)

    def _plugin_for(self, layer: Layer) -> Callable[..., Any] | None:
        """Many of Keras's own names are TensorFlow's operators too, so they take a prefix."""
        names = [f"keras.{layer.kind}"]
        if layer.kind in self._plugins and not layer.is_operation and not lowering_of(layer):
            names.append(layer.kind)
        for name in names:
            if name in self._plugins:
                self.used_plugins.add(name)
                return self._plugins[name]
        return None

    def _apply_model(self, model: Layer, arguments: Arguments) -> Any:
        """Lower a model that a layer such as TimeDistributed holds."""
        self._inner_models += 1
        prefix = model.path + (f"#{self._inner_models}/" if self._inner_models > 1 else "/")
        tensors: dict[str, Value] = {}

        def named(leaf: Any) -> Any:
            if not isinstance(leaf, Value | Masked):
                return leaf
            name = f"{prefix}argument:{len(tensors)}"
            tensors[name] = without_masks(leaf)
            if isinstance(leaf, Masked) and leaf.mask is not None:
                self._masked[name] = leaf
            return TensorName(name)

        flat = FlatModel(model, prefix)
        flat.feed(Arguments(*nests.map_leaves(named, arguments)))
        outputs = list(nests.leaves(flat.outputs()))
        scope = Scope.of(tensors)
        self.lower_inner_graph(self.schedule(list(flat.in_running_order()), outputs, scope))
        results = [self._tensor(name, scope) for name in outputs]
        return results[0] if len(results) == 1 else results

    def hint_for(self, node: LayerNode, refusal: Refusal) -> str:
        if isinstance(refusal, Unsettled) and self._has_open_sizes:
            return super().hint_for(node, refusal)
        return ways_on(node.layer.kind)


def _is_known(layer: Layer) -> bool:
    return layer.kind in ("InputLayer", *FUNCTION_LAYERS) or lowering_of(layer) is not None


def _apply_plugin(
    plugin: Callable[..., Any], layer: Layer, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """A plugin gets the options, then the tensors, and then the weights in their stored order."""

    def tensors_in(nest: Any) -> list[Value]:
        return [x for x in nests.leaves(without_masks(nest)) if isinstance(x, Value)]

    given = {name: item for name, item in keywords.items() if not tensors_in(item)}
    named = [item for name, item in keywords.items() if name not in given and name != "mask"]
    weights = [x for inner in layer.with_inner_layers() for x in inner.weights.values()]
    operands = map(widened, [*tensors_in(list(arguments)), *tensors_in(named), *weights])
    results = plugin({**layer.config, **given}, *operands)
    are_tensors = all(isinstance(result, Value) for result in nests.leaves(results))
    require(are_tensors, "its plugin returned something that is no tensor", "mend the plugin")
    return results
