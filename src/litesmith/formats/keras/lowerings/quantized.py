"""The layers of quantization-aware training and of pruning."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from litesmith import nn
from litesmith.formats.keras.layer import Layer, widened
from litesmith.formats.keras.lowerings.activations import activate
from litesmith.formats.keras.lowerings.call import Call, require_inference, without_masks
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.keras.storage import tfmot
from litesmith.formats.keras.storage.errors import WeightsMisfit
from litesmith.ir import Constant, Value, constant


@lowers("QuantizeLayer")
def quantize_layer(
    inputs: Value, *, node: Call, quantizer: Any = None, training: Any = None
) -> Value:
    require_inference(training)
    return _rounded(inputs, tfmot.quantizer_of(node.layer), node)


@lowers(*tfmot.QUANTIZE_WRAPPERS)
def quantize_wrapper(inputs: Any, *, node: Call, quantize_config: Any, training: Any = None) -> Any:
    require_inference(training)
    scheme = tfmot.scheme_of(node.layer)
    inner = node.layer.parts["layer"]
    rounded = {
        name: _rounded(widened(inner.weights[name]), quantizer, node)
        for name, quantizer in scheme.weights.items()
    }
    inner = _with_weights(inner, rounded)
    activation = tfmot.plain_activation(inner)
    if "activation" in inner.config:
        inner.config = {**inner.config, "activation": None}
    y = without_masks(node.apply(inner, inputs))
    y = _rounded(y, scheme.before_activation, node)
    y = _rounded(activate(y, activation, node), scheme.after_activation, node)
    return _rounded(y, scheme.output, node)


@lowers(tfmot.PRUNING_WRAPPER)
def pruning_wrapper(
    inputs: Any,
    *,
    node: Call,
    pruning_schedule: Any = None,
    block_size: Any = None,
    block_pooling_type: Any = None,
    training: Any = None,
) -> Any:
    require_inference(training)
    inner = node.layer.parts["layer"]
    if name := tfmot.pruned_weight(node.layer):
        weight = widened(inner.weights[name])
        inner = _with_weights(inner, {name: weight * node.weight("mask", weight.shape)})
    return without_masks(node.apply(inner, inputs))


def _with_weights(layer: Layer, changed: Mapping[str, Value]) -> Layer:
    # A rounded weight stays an operation, by which later stages know its integers.
    return replace(layer, weights={**layer.weights, **cast(Mapping[str, Constant], changed)})


def _rounded(x: Value, quantizer: tfmot.Quantizer | None, node: Call) -> Value:
    if quantizer is None:
        return x
    low: Value
    high: Value
    if quantizer.fixed_range:
        low, high = map(constant, quantizer.fixed_range)
    else:
        shape = node.layer.weights[quantizer.variables[0]].shape
        if shape not in ((), x.shape[-1:]):
            raise WeightsMisfit(f"the range of {quantizer.name} has the shape {list(shape)}")
        low, high = (node.weight(name, shape) for name in quantizer.variables)
    return nn.fake_quantize(x, low, high, bits=quantizer.bits, narrow_range=quantizer.narrow_range)
