"""The decoder that a model's settings describe."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from litesmith import nn, ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.huggingface.families import has_rotation
from litesmith.formats.huggingface.rotary_settings import rotary_of
from litesmith.formats.huggingface.settings import OTHER_ROUTE, Settings
from litesmith.ir import Value
from litesmith.nn.decoder import Architecture, Layer

MAX_LAYERS = 1000
MAX_SIZE = 1 << 24
_HINT = "mend config.json, or download it again"
_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "silu": nn.swish,
    "swish": nn.swish,
    "gelu": ops.gelu,
    "gelu_python": ops.gelu,
    "gelu_fast": ops.gelu_tanh,
    "gelu_new": ops.gelu_tanh,
    "gelu_pytorch_tanh": ops.gelu_tanh,
    "quick_gelu": partial(nn.swish, alpha=1.702),
    "mish": nn.mish,
    "relu": ops.relu,
    "relu2": lambda x: ops.square(ops.relu(x)),
    "relu6": ops.relu6,
    "sigmoid": ops.sigmoid,
    "tanh": ops.tanh,
}


def architecture_of(settings: Settings) -> tuple[Architecture, int | None]:
    """The decoder, and the longest text that it is right for, if there is such a limit."""
    try:
        return _architecture(settings)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise Refusal(f"a setting in config.json has the wrong form ({error})", _HINT) from error


def _architecture(settings: Settings) -> tuple[Architecture, int | None]:
    values = settings.values
    family = settings.family
    width = size_of(values, "hidden_size")
    heads = size_of(values, "num_attention_heads")
    key_heads = size_of(values, "num_key_value_heads", heads)
    head_size = size_of(values, "head_dim", width // heads)
    require(heads % key_heads == 0, f"{heads} heads do not divide into {key_heads} groups", _HINT)
    activation = values.get("hidden_activation") or values["hidden_act"]
    message = f"the activation '{activation}' is not supported"
    require(activation in _ACTIVATIONS, message, OTHER_ROUTE)
    layers = []
    limits = []
    for index, window in enumerate(_windows(settings)):
        rotary, limit = rotary_of(values, head_size, _has_sliding_type(index, settings))
        layers.append(Layer(window, rotary if has_rotation(index, values) else None))
        limits += [limit] if limit else []
    score_scale = _number(values, "query_pre_attn_scalar", head_size) ** -0.5
    embedding_scale = math.sqrt(width) if family.scales_embedding else 1
    architecture = Architecture(
        vocabulary=size_of(values, "vocab_size"),
        width=width,
        inner_width=size_of(values, "intermediate_size"),
        heads=heads,
        key_heads=key_heads,
        head_size=head_size,
        layers=layers,
        epsilon=_number(values, "rms_norm_eps", 0),
        activation=_ACTIVATIONS[activation],
        # No family here has these four multipliers, but a plugin's may.
        score_scale=_number(values, "attention_multiplier", score_scale),
        embedding_scale=_number(values, "embedding_multiplier", embedding_scale),
        residual_scale=_number(values, "residual_multiplier", 1),
        logit_scale=1 / _number(values, "logits_scaling", 1),
        score_cap=_number(values, "attn_logit_softcapping", 0) or None,
        logit_cap=_number(values, "final_logit_softcapping", 0) or None,
        normalizes_heads=family.normalizes_heads,
        normalizes_results=family.normalizes_results,
    )
    return architecture, min(limits, default=None)


def size_of(values: Mapping[str, Any], key: str, otherwise: int | None = None) -> int:
    size = otherwise if values[key] is None else values[key]
    if type(size) is not int or not 0 < size <= MAX_SIZE:
        raise Refusal(f"{key} in config.json is {size!r}, not a size up to {MAX_SIZE:,}", _HINT)
    return size


def _number(values: Mapping[str, Any], key: str, otherwise: float) -> float:
    number = otherwise if values.get(key) is None else values[key]
    is_valid = type(number) in (int, float) and 0 <= number < math.inf
    require(is_valid, f"{key} in config.json is {number!r}, not a positive number", _HINT)
    return float(number)


def _windows(settings: Settings) -> list[int | None]:
    values = settings.values
    count = size_of(values, "num_hidden_layers")
    require(count <= MAX_LAYERS, f"the model has over {MAX_LAYERS} layers", _HINT)
    types = values.get("layer_types")
    if types is not None:
        require(len(types) == count, f"layer_types has {len(types)} of {count} layers", _HINT)
        for each in types:
            is_known = each in ("full_attention", "sliding_attention")
            require(is_known, f"the layer type '{each}' is not supported", OTHER_ROUTE)
    if values.get("sliding_window") is None or not values.get("use_sliding_window", True):
        return [None] * count
    window = size_of(values, "sliding_window")
    return [window if _has_sliding_type(index, settings) else None for index in range(count)]


def _has_sliding_type(index: int, settings: Settings) -> bool:
    if types := settings.values.get("layer_types"):
        return bool(types[index] == "sliding_attention")
    return settings.family.is_sliding(index, settings.values)
