"""The variables that each built-in layer has, in the order in which Keras stores them."""

from __future__ import annotations

from typing import Any, NamedTuple

from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.storage import tfmot
from litesmith.formats.keras.storage.errors import INSTALL, NeedsKeras, WeightsMisfit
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

    @property
    def stored_name(self) -> str:
        is_renamed = self.owner.version < 3 and self.owner.kind.startswith("DepthwiseConv")
        return "depthwise_kernel" if is_renamed and self.name == "kernel" else self.name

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
    if layer.kind in ("QuantizeLayer", tfmot.PRUNING_WRAPPER, *tfmot.QUANTIZE_WRAPPERS):
        return _tfmot_variables(layer)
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
        case "Discretization" if config.get("bin_boundaries") is None:
            return ["summary"]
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


def _tfmot_variables(layer: Layer) -> list[Variable]:
    borrowed: list[Variable] = []  # a wrapper lists some variables of its layer too, even twice
    if layer.kind == "QuantizeLayer":
        quantizer = tfmot.quantizer_of(layer)
        names = [*(quantizer.variables if quantizer else ()), "optimizer_step"]
    elif layer.kind == tfmot.PRUNING_WRAPPER:
        inner = layer.parts["layer"]
        if inner.parts:
            hint = "save the model that strip_pruning returns"
            raise NeedsKeras(f"the layer '{layer.path}' is a pruned {inner.kind}", hint)
        names = ["pruning_step"]
        if pruned := tfmot.pruned_weight(layer):
            borrowed = [Variable(inner, pruned)]
            names = ["mask", "threshold", *names]
    else:
        inner = layer.parts["layer"]
        scheme = tfmot.scheme_of(layer)
        if layer.kind == "QuantizeWrapperV2" and inner.config.get("trainable", True):
            borrowed += [variable for variable in own_variables(inner) or () if variable.is_learned]
        borrowed += [Variable(inner, name) for name in scheme.weights]
        names = ["optimizer_step", *scheme.variables]
    return [*borrowed, *(Variable(layer, name, is_learned=False) for name in names)]


def _require_plain(layer: Layer) -> None:
    """A quantized dtype policy, such as int8_from_float32, gives a layer other variables."""
    policy = layer.config.get("dtype")
    if "_from_" in str(policy) or "'mode'" in str(policy):
        hint = f"convert the float model with --quantize, or let Keras export this one: {INSTALL}"
        raise NeedsKeras(f"the layer '{layer.path}' was quantized by Keras", hint)


def require_count(layer: Layer, needed: int, stored: int) -> None:
    if needed != stored:
        cause = (
            f"the layer '{layer.path}' has {needed}, and the file holds {stored or 'none'} for it"
        )
        raise WeightsMisfit(cause)
