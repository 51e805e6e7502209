"""The families of language models, each as a table of its differences from Llama."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from litesmith.options.family import Family

# Every family has these settings. None stands for one that follows from the others.
COMMON_DEFAULTS: dict[str, Any] = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": None,
    "head_dim": None,
    "hidden_act": "silu",
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": False,
    "rope_theta": 10000.0,
    "rope_scaling": None,
    "rope_parameters": None,
}
# Llama's name for each part. Parts with the same name lie one after another in one tensor.
TENSORS = {
    "embedding": "model.embed_tokens",
    "attention_norm": "model.layers.{}.input_layernorm",
    "query": "model.layers.{}.self_attn.q_proj",
    "key": "model.layers.{}.self_attn.k_proj",
    "value": "model.layers.{}.self_attn.v_proj",
    "query_norm": "model.layers.{}.self_attn.q_norm",
    "key_norm": "model.layers.{}.self_attn.k_norm",
    "attention": "model.layers.{}.self_attn",
    "output": "model.layers.{}.self_attn.o_proj",
    "residual": "model.layers.{}",
    "feed_forward_norm": "model.layers.{}.post_attention_layernorm",
    "gate": "model.layers.{}.mlp.gate_proj",
    "up": "model.layers.{}.mlp.up_proj",
    "activation": "model.layers.{}.mlp.act_fn",
    "down": "model.layers.{}.mlp.down_proj",
    "final_norm": "model.norm",
    "logits": "lm_head",
}


def has_rotation(layer: int, settings: Mapping[str, Any]) -> bool:
    """In `no_rope_layers`, 1 marks a layer that does have rotary positions."""
    if settings.get("no_rope_layers") is not None:
        return bool(settings["no_rope_layers"][layer])
    interval = settings.get("no_rope_layer_interval")
    return not interval or (layer + 1) % interval != 0


_LLAMA = Family(defaults={"attention_bias": False, "mlp_bias": False})
_QWEN_DEFAULTS = {
    "vocab_size": 151936,
    "intermediate_size": 22016,
    "num_key_value_heads": 32,
    "max_position_embeddings": 32768,
    "use_sliding_window": False,
    "sliding_window": 4096,
    "max_window_layers": 28,
    "layer_types": None,
}
_QWEN2 = Family(
    defaults=_QWEN_DEFAULTS,
    biases=("query", "key", "value"),
    is_sliding=lambda layer, settings: layer >= settings["max_window_layers"],
)
_GEMMA2 = Family(
    defaults={
        "vocab_size": 256000,
        "hidden_size": 2304,
        "intermediate_size": 9216,
        "num_hidden_layers": 26,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "hidden_activation": "gelu_pytorch_tanh",
        "max_position_embeddings": 8192,
        "tie_word_embeddings": True,
        "attention_bias": False,
        "query_pre_attn_scalar": 256,
        "sliding_window": 4096,
        "layer_types": None,
        "attn_logit_softcapping": 50.0,
        "final_logit_softcapping": 30.0,
    },
    tensors={
        "attention_result_norm": "model.layers.{}.post_attention_layernorm",
        "feed_forward_norm": "model.layers.{}.pre_feedforward_layernorm",
        "feed_forward_result_norm": "model.layers.{}.post_feedforward_layernorm",
    },
    norm_offset=1.0,
    normalizes_results=True,
    scales_embedding=True,
    is_sliding=lambda layer, _: layer % 2 == 0,
)
_GEMMA3 = replace(
    _GEMMA2,
    defaults={
        # Its attention never caps the scores, so that is no setting of this family.
        **{key: x for key, x in _GEMMA2.defaults.items() if key != "attn_logit_softcapping"},
        "vocab_size": 262208,
        "max_position_embeddings": 131072,
        "final_logit_softcapping": None,
        "rope_theta": 1e6,
        "rope_local_base_freq": 1e4,
        "sliding_window_pattern": 6,
    },
    normalizes_heads=True,
    is_sliding=lambda layer, settings: (layer + 1) % settings["sliding_window_pattern"] != 0,
)
_FUSED_ATTENTION = "model.layers.{}.self_attn.qkv_proj"
_FUSED_GATE = "model.layers.{}.mlp.gate_up_proj"

FAMILIES = {
    "llama": _LLAMA,
    "mistral": Family(
        defaults={
            "intermediate_size": 14336,
            "num_key_value_heads": 8,
            "max_position_embeddings": 131072,
            "sliding_window": 4096,
        }
    ),
    "qwen2": _QWEN2,
    "qwen3": replace(
        _QWEN2,
        defaults={**_QWEN_DEFAULTS, "head_dim": 128, "attention_bias": False},
        biases=(),
        normalizes_heads=True,
    ),
    "gemma2": _GEMMA2,
    "gemma3_text": _GEMMA3,
    "phi3": Family(
        defaults={
            "vocab_size": 32064,
            "hidden_size": 3072,
            "intermediate_size": 8192,
            "max_position_embeddings": 4096,
            "original_max_position_embeddings": 4096,
            "rms_norm_eps": 1e-5,
            "partial_rotary_factor": 1.0,
            "sliding_window": None,
        },
        tensors={
            **dict.fromkeys(("query", "key", "value"), _FUSED_ATTENTION),
            **dict.fromkeys(("gate", "up"), _FUSED_GATE),
        },
    ),
    "smollm3": Family(
        defaults={
            **_LLAMA.defaults,
            "vocab_size": 128256,
            "hidden_size": 2048,
            "num_hidden_layers": 36,
            "num_attention_heads": 16,
            "num_key_value_heads": 4,
            "max_position_embeddings": 32768,
            "rope_theta": 2e6,
            "tie_word_embeddings": True,
            "use_sliding_window": False,
            "sliding_window": None,
            "layer_types": None,
            "no_rope_layers": None,
            "no_rope_layer_interval": 4,
        },
        is_sliding=lambda layer, settings: not has_rotation(layer, settings),
    ),
}
