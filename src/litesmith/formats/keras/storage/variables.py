"""The variables that each built-in layer has, in the order in which Keras stores them."""

from __future__ import annotations

from typing import Any, NamedTuple

from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.storage.errors import NeedsKeras, WeightsMisfit
from litesmith.ir import Constant

_RANKS = ("1D", "2D", "3D")
_WITH_KERNEL = {"Dense", "LocallyConnected1D", "LocallyConnected2D"}
_WITH_KERNEL |= {f"{kind}{rank}" for kind in ("Conv", "DepthwiseConv") for rank in _RANKS}
_WITH_KERNEL |= {f"Conv{rank}Transpose" for rank in _RANKS}
_STATISTICS = {"moving_mean", "moving_variance", "moving_stddev", "renorm_mean", "renorm_stddev"}
_STATISTICS |= {"mean", "variance", "count", "vector_u"}


class Variable(NamedTuple):
    owner: Layer
    name: str
    is_learned: bool = True  # unless its layer is frozen

    def assign(self, value: Constant) -> None:
        self.owner.weights.setdefault(self.name, value)


def own_variables(layer: Layer) -> list[Variable] | None:
    """Return None for a layer that is not listed here: it has none, or only a plugin knows them."""
    if layer.is_custom or layer.is_operation:
        return None
    _require_plain(layer)
    if layer.kind == "SpectralNormalization":
        inner = layer.parts["layer"]
        kernel = Variable(inner, "embeddings" if inner.kind == "Embedding" else "kernel")
        return [kernel, Variable(layer, "vector_u", is_learned=False)]
    names = _names(layer.kind, layer.config)
    if names is None:
        return [] if layer.parts or layer.layers else None
    return [Variable(layer, name, name not in _STATISTICS) for name in names]


def _names(kind: str, config: dict[str, Any]) -> list[str] | None:
    def optional(name: str, option: str, default: bool = True) -> list[str]:
        return [name] if config.get(option, default) else []

    bias = optional("bias", "use_bias")
    if kind in _WITH_KERNEL:
        return ["kernel", *bias]
    match kind:
        case "SeparableConv1D" | "SeparableConv2D":
            return ["depthwise_kernel", "pointwise_kernel", *bias]
        case "EinsumDense":
            return ["kernel", *optional("bias", "bias_axes", False)]
        case "SimpleRNNCell" | "GRUCell" | "LSTMCell" | "ConvLSTMCell":
            return ["kernel", "recurrent_kernel", *bias]
        case "Embedding":
            return ["embeddings"]
        case "ReversibleEmbedding":
            is_tied = config.get("tie_weights", True)
            return ["embeddings"] if is_tied else ["embeddings", "reverse_embeddings"]
        case "BatchNormalization" | "SyncBatchNormalization" | "BatchNormalizationV1":
            names = [*optional("gamma", "scale"), *optional("beta", "center")]
            names += ["moving_mean", "moving_variance"]
            if config.get("renorm"):
                names += ["moving_stddev", "renorm_mean", "renorm_stddev"]
            return names
        case "LayerNormalization" if config.get("rms_scaling"):
            return ["gamma"]
        case "LayerNormalization" | "GroupNormalization":
            return [*optional("gamma", "scale"), *optional("beta", "center")]
        case "RMSNormalization":
            return ["scale"]
        case "Normalization":
            return ["mean", "variance", "count"] if config.get("mean") is None else []
        case "PReLU":
            return ["alpha"]
        case "Attention":
            names = optional("scale", "use_scale", False)
            is_concat = config.get("score_mode") == "concat"
            return [*names, "concat_score_weight"] if is_concat else names
        case "AdditiveAttention":
            return optional("scale", "use_scale")
        case "STFTSpectrogram":
            kernels = {"real": ["real_kernel"], "imag": ["imag_kernel"]}
            return kernels.get(config.get("mode", ""), ["real_kernel", "imag_kernel"])
    return None


def _require_plain(layer: Layer) -> None:
    """Refuse the options that give a layer other variables than those listed."""
    policy = layer.config.get("dtype")
    if "_from_" in str(policy) or "'mode'" in str(policy):
        raise NeedsKeras(f"the layer '{layer.path}' was quantized by Keras")
    activation = layer.config.get("activation")
    if isinstance(activation, dict) and activation.get("class_name") == "PReLU":
        raise NeedsKeras(f"the activation of '{layer.path}' is a layer with weights")


def require_count(layer: Layer, needed: int, stored: int) -> None:
    if needed != stored:
        cause = f"the layer '{layer.path}' has {needed}, and the file holds {stored} for it"
        raise WeightsMisfit(cause)
