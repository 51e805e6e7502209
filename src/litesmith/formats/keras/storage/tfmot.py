"""What the wrappers of the TensorFlow Model Optimization Toolkit do to the layers in them."""

from __future__ import annotations

from typing import Any, NamedTuple

from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.storage.errors import LIVE_MODEL_HINT, NeedsKeras

QUANTIZE_WRAPPERS = ("QuantizeWrapper", "QuantizeWrapperV2")
PRUNING_WRAPPER = "PruneLowMagnitude"

_QUANTIZED_BEFORE = ("softmax", "sigmoid", "tanh", "gelu")
_QUANTIZED_AFTER = ("linear", "relu", "swish", "gelu")
_QUANTIZED_AS_LAYERS = ("relu", "swish", "gelu", "relu6")
_RANGED_QUANTIZERS = ("LastValueQuantizer", "MovingAverageQuantizer", "AllValuesQuantizer")
_PRUNED = {"Dense": "kernel", "Embedding": "embeddings"}
_PRUNED |= {f"Conv{rank}D{form}": "kernel" for rank in (1, 2, 3) for form in ("", "Transpose")}
_PRUNED |= {f"SeparableConv{rank}D": "pointwise_kernel" for rank in (1, 2)}


class Quantizer(NamedTuple):
    name: str  # its range is in the variables NAME_min and NAME_max
    bits: int = 8
    narrow_range: bool = False
    fixed_range: tuple[float, float] | None = None

    @property
    def variables(self) -> list[str]:
        return [] if self.fixed_range else [f"{self.name}_min", f"{self.name}_max"]


class Scheme(NamedTuple):
    """Where a wrapper rounds. The fields are in the order of their variables."""

    weights: dict[str, Quantizer]
    before_activation: Quantizer | None = None
    after_activation: Quantizer | None = None
    output: Quantizer | None = None

    @property
    def variables(self) -> list[str]:
        others = (self.before_activation, self.after_activation, self.output)
        quantizers = [*self.weights.values(), *filter(None, others)]
        return [name for quantizer in quantizers for name in quantizer.variables]


def quantizer_of(layer: Layer) -> Quantizer | None:
    """Return what a QuantizeLayer applies."""
    item = layer.config["quantizer"]
    kind = item and _class_of(item)
    if kind in (None, "NoQuantizer"):
        return None
    options = item["config"]
    if kind == "FixedQuantizer":  # it has 8 bits, whatever its num_bits says
        bounds = (float(options["init_min"]), float(options["init_max"]))
        return Quantizer(layer.name, 8, bool(options["narrow_range"]), bounds)
    if kind not in _RANGED_QUANTIZERS:
        raise NeedsKeras(f"the quantizer of '{layer.path}' holds own code: {kind}", LIVE_MODEL_HINT)
    return Quantizer(layer.name, int(options["num_bits"]), bool(options["narrow_range"]))


def scheme_of(wrapper: Layer) -> Scheme:
    inner = wrapper.parts["layer"]
    kind = _class_of(wrapper.config["quantize_config"])
    options = wrapper.config["quantize_config"]["config"]
    activation = plain_activation(inner)
    output = Quantizer("output") if options.get("quantize_output", True) else None
    match kind:
        case "NoOpQuantizeConfig":
            return Scheme({})
        case "Default8BitOutputQuantizeConfig":
            return Scheme({}, output=output)
        case "Default8BitActivationQuantizeConfig":
            return Scheme({}, output=output if activation in _QUANTIZED_AS_LAYERS else None)
        case (
            "Default8BitQuantizeConfig"
            | "Default8BitConvQuantizeConfig"
            | "Default8BitConvTransposeQuantizeConfig"
        ) if options["activation_attrs"] in ([], ["activation"]):
            weights = {
                _weight_name(inner, name): Quantizer(name, narrow_range=True)
                for name in options["weight_attrs"]
            }
            if not options["activation_attrs"]:
                return Scheme(weights, output=output)
            before = Quantizer("pre_activation") if activation in _QUANTIZED_BEFORE else None
            after = Quantizer("post_activation") if activation in _QUANTIZED_AFTER else None
            return Scheme(weights, before, after, output)
    message = f"the layer '{wrapper.path}' is quantized by a {kind}, which is not supported"
    raise NeedsKeras(message, "save the model as a SavedModel, and convert that")


def plain_activation(layer: Layer) -> Any:
    """Return a layer's activation without the toolkit's wrapping, and None for a NoOpActivation."""
    activation = layer.config.get("activation")
    if isinstance(activation, dict) and _class_of(activation) == "QuantizeAwareActivation":
        activation = activation["config"]["activation"]
    is_no_op = isinstance(activation, dict) and _class_of(activation) == "NoOpActivation"
    return None if is_no_op else activation


def pruned_weight(wrapper: Layer) -> str | None:
    """Return the name of the weight that has a mask. Layers that are not listed have none."""
    return _PRUNED.get(wrapper.parts["layer"].kind)


def _weight_name(layer: Layer, attribute: str) -> str:
    return "kernel" if layer.kind.startswith("Depthwise") else attribute


def _class_of(item: dict[str, Any]) -> str:
    return str(item["class_name"]).rpartition(">")[2]
