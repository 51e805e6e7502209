"""config.json, with its family's defaults filled in. A setting that nothing reads is refused."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import read_json
from litesmith.formats.huggingface.families import COMMON_DEFAULTS, FAMILIES
from litesmith.options.family import Family

OTHER_ROUTE = (
    "export it with torch.export and convert the .pt2 file, or add its family with a --plugin"
)
# They are about training, generating, other tools, or where the file came from.
_HARMLESS = """architectures attention_dropout attn_implementation auto_map cache_implementation
chunk_size_feed_forward dtype embd_pdrop finetuning_task gradient_checkpointing id2label
initializer_range is_decoder is_llama_config label2id max_length model_type num_labels
output_attentions output_hidden_states pretraining_tp problem_type resid_pdrop return_dict
torch_dtype transformers.js_config transformers_version unsloth_fixed unsloth_version use_cache
do_sample temperature top_k top_p repetition_penalty""".split()
# In a family that lacks one of these, it does no harm at this value.
_NEUTRAL: dict[str, Any] = {
    "attention_bias": False,
    "interpolate_factor": 1,
    "is_encoder_decoder": False,
    "lm_head_bias": False,
    "mlp_bias": False,
    "partial_rotary_factor": 1,
    "rope_interleaved": False,
    "use_bidirectional_attention": False,
    "use_mrope": False,
    "use_sliding_window": False,
}
# Published files have these, but transformers does not read them for this family.
_UNREAD = {
    "gemma2": ("sliding_window_size",),
    "phi3": ("full_attn_mod",),
    "smollm3": ("max_window_layers",),
}
# The models that read images too, each with the family of its text part.
_WITH_TEXT_PART = {"gemma3": "gemma3_text"}


class Settings(NamedTuple):
    family_name: str
    family: Family
    values: Mapping[str, Any]
    is_text_part: bool


def read_settings(path: Path, plugin_families: Mapping[str, Family]) -> Settings:
    given = read_json(path)
    name = str(given.get("model_type"))
    is_text_part = name in _WITH_TEXT_PART and name not in plugin_families
    _check_task(path, given, name)
    if is_text_part:
        name = _WITH_TEXT_PART[name]
        require(isinstance(given.get("text_config"), dict), f"{path} has no text_config")
        given = given["text_config"]
    families = {**FAMILIES, **plugin_families}
    if name not in families:
        message = f"{path.parent} holds a model of the family '{name}', not {', '.join(FAMILIES)}"
        raise Refusal(message, OTHER_ROUTE)
    defaults = {**COMMON_DEFAULTS, **families[name].defaults}
    unknown = [key for key, x in given.items() if key not in defaults and _matters(key, x, name)]
    if unknown:
        listed = ", ".join(f"'{key}'" for key in unknown[:10])
        raise Refusal(f"{path} has settings that {name} does not have here: {listed}", OTHER_ROUTE)
    values = {key: given.get(key, default) for key, default in defaults.items()}
    return Settings(name, families[name], values, is_text_part)


def _check_task(path: Path, given: Mapping[str, Any], name: str) -> None:
    if given.get("quantization_config"):
        hint = "convert the float model that it was made from, with --quantize"
        raise Refusal(f"{path} has a quantization_config, so its weights are quantized", hint)
    listed = given.get("architectures")
    kind = str(listed[0]) if isinstance(listed, list) and listed else "ForCausalLM"
    if name in FAMILIES and not kind.endswith("ForCausalLM"):
        raise Refusal(f"{path.parent} holds a {kind}, which predicts no next token", OTHER_ROUTE)


def _matters(key: str, value: Any, family: str) -> bool:
    if value is None or key.startswith("_") or key.endswith(("_token_id", "_token_index")):
        return False
    if key in _NEUTRAL:
        return bool(value != _NEUTRAL[key])
    return key not in _HARMLESS and key not in _UNREAD.get(family, ())
