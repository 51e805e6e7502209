"""Which tensors each layer of one model is called on, from either version's configuration."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import require
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.keras import nests
from litesmith.formats.keras.layer import Layer

# Keras 2's layers that stand for TensorFlow's functions. They tell [x] from x, and cast nothing.
FUNCTION_LAYERS = (
    "TFOpLambda",
    "SlicingOpLambda",
    "InstanceProperty",
    "InstanceMethod",
    "ClassMethod",
    "TensorFlowOpLayer",
)


@dataclass(frozen=True)
class Reference:
    """One result of one call of a layer."""

    layer: str
    call: int
    result: int


class Arguments(NamedTuple):
    """Those of one call. They are nests, with a `Reference` for each tensor."""

    positional: list[Any]
    keywords: dict[str, Any]


class Wiring(NamedTuple):
    layers: dict[str, Layer]
    calls: dict[str, list[Arguments]]  # for each layer; an input has none
    inputs: Any  # nests of references
    outputs: Any


def wiring_of(model: Layer) -> Wiring:
    if model.kind == "Sequential":
        return _chain(model)
    layers = {layer.name: layer for layer in model.layers}
    require(len(layers) == len(model.layers), "two layers have the same name", DAMAGED_HINT)
    calls = {
        name: [_arguments(node, layer) for node in layer.entry.get("inbound_nodes") or ()]
        for name, layer in layers.items()
    }
    inputs = _with_references(model.config["input_layers"])
    outputs = _with_references(model.config["output_layers"])
    return _renumbered(Wiring(layers, calls, inputs, outputs), model.version)


def _chain(model: Layer) -> Wiring:
    chain = list(model.layers)
    if not chain or chain[0].kind != "InputLayer":
        chain.insert(0, _implied_input(model))
    layers = {layer.name: layer for layer in chain}
    require(len(layers) == len(chain), "two layers have the same name", DAMAGED_HINT)
    references = [Reference(name, 0, 0) for name in layers]
    calls: dict[str, list[Arguments]] = {chain[0].name: []}
    for layer, previous in zip(chain[1:], references, strict=False):
        calls[layer.name] = [Arguments([previous], {})]
    return Wiring(layers, calls, references[0], references[-1])


def _implied_input(model: Layer) -> Layer:
    """The input of a Sequential model that lists none, with the shape that it was built for."""
    first = model.layers[0] if model.layers else model
    inner = first
    while inner.is_model and inner.layers:
        inner = inner.layers[0]
    built = model.entry.get("build_config") or {}
    declared = inner.config.get("batch_input_shape") or inner.config.get("batch_shape")
    shape = declared or model.config.get("build_input_shape") or built.get("input_shape")
    dtype = inner.config.get("dtype") if declared else None
    name = f"{first.name}_input" if model.version < 3 else "input_layer"
    config = {
        "name": name,
        "batch_shape": shape,
        "dtype": dtype if isinstance(dtype, str) else None,
    }
    return Layer("InputLayer", config, f"{model.path}/{name}".lstrip("/"), model.release)


def _arguments(node: Any, layer: Layer) -> Arguments:
    if isinstance(node, dict) and node.keys() == {"args", "kwargs"}:
        return Arguments(_with_keras_tensors(node["args"]), _with_keras_tensors(node["kwargs"]))
    # Keras 2 lists the first argument's tensors, and repeats the keywords after each of them.
    keywords: dict[str, Any] = {}

    def resolved(item: Any) -> Any:
        match item:
            case [str(name), int(call), result, *rest] if len(rest) <= 1:
                keywords.update(*rest)
                return result if name == "_CONSTANT_VALUE" else Reference(name, call, int(result))
            case dict():
                return {key: resolved(each) for key, each in item.items()}
        require(isinstance(item, list), f"the inputs of '{layer.path}' are malformed", DAMAGED_HINT)
        return [resolved(each) for each in item]

    first = resolved(node)
    if isinstance(first, list) and len(first) == 1 and layer.kind not in FUNCTION_LAYERS:
        first = first[0]
    return Arguments([first], _with_references(keywords))


def _with_keras_tensors(nest: Any) -> Any:
    match nest:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": [name, call, result]}}:
            return Reference(str(name), int(call), int(result))
        case dict():
            return {key: _with_keras_tensors(item) for key, item in nest.items()}
        case list():
            return [_with_keras_tensors(item) for item in nest]
    return nest


def _with_references(nest: Any) -> Any:
    match nest:
        case [str(name), int(call), int(result)]:
            return Reference(name, call, result)
        case dict():
            return {key: _with_references(item) for key, item in nest.items()}
        case list():
            return [_with_references(item) for item in nest]
    return nest


def references_in(nest: Any) -> list[Reference]:
    return [leaf for leaf in nests.leaves(nest) if isinstance(leaf, Reference)]


def _renumbered(wiring: Wiring, version: int) -> Wiring:
    """Make every reference count calls from 0. For an inner model, Keras may count from 1."""
    numbers = defaultdict(set)
    for reference in references_in([wiring.calls, wiring.outputs]):
        numbers[reference.layer].add(reference.call)

    def renumber(leaf: Any, is_output: bool = False) -> Any:
        if not isinstance(leaf, Reference):
            return leaf
        require(leaf.layer in wiring.layers, f"there is no layer '{leaf.layer}'", DAMAGED_HINT)
        count = len(wiring.calls[leaf.layer])
        if count <= 1:
            call = 0
        elif version < 3:  # it stores only the calls whose results are read
            call = leaf.call - min(numbers[leaf.layer])
        else:
            call = leaf.call - (is_output and wiring.layers[leaf.layer].kind == "Functional")
        is_valid = 0 <= call < max(count, 1) and leaf.result >= 0
        require(is_valid, f"'{leaf.layer}' has no such result as the model reads", DAMAGED_HINT)
        return replace(leaf, call=call)

    calls = {
        name: [Arguments(*nests.map_leaves(renumber, each)) for each in own]
        for name, own in wiring.calls.items()
    }
    inputs = nests.map_leaves(renumber, wiring.inputs)
    outputs = nests.map_leaves(lambda leaf: renumber(leaf, is_output=True), wiring.outputs)
    return Wiring(wiring.layers, calls, inputs, outputs)
