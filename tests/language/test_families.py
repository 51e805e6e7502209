"""Each family of language models, and each setting that changes the answer, beside transformers."""

import numpy as np
import pytest
import torch
import transformers
from support import litert
from support.language_models import (
    TINY,
    edit_settings,
    expected_logits,
    logits_after,
    save_model,
    seeded,
)

import litesmith
from litesmith.formats.huggingface.architecture import _ACTIVATIONS
from litesmith.formats.huggingface.families import FAMILIES

PROMPT = 14  # one whole chunk of each length, and a padded one
SLIDING = {"sliding_window": 5}
GEMMA = {"head_dim": 12, "query_pre_attn_scalar": 7, **SLIDING}
LONG = {"short_factor": [1, 1.5, 3, 4], "long_factor": [2, 5, 7, 9]}


def rope(kind, **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 100.0, **settings}}


def scaled_yarn(**settings):
    return rope("yarn", factor=4.0, original_max_position_embeddings=40, **settings)


LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 32}
CASES = {
    "llama": {},
    "llama: tied, with biases": {
        "tie_word_embeddings": True,
        "attention_bias": True,
        "mlp_bias": True,
    },
    "llama: wide heads, no groups": {"head_dim": 20, "num_key_value_heads": 4, "rms_norm_eps": 0.1},
    "llama: one group": {"num_key_value_heads": 1, "num_hidden_layers": 1},
    "llama: linear": rope("linear", factor=3.0),
    "llama: dynamic": rope("dynamic", factor=3.0),
    "llama: llama3": rope("llama3", **LLAMA3),
    "llama: yarn": scaled_yarn(),
    "llama: yarn in full": scaled_yarn(
        beta_fast=4, beta_slow=0.5, truncate=False, mscale=2, mscale_all_dim=0.5
    ),
    "llama: yarn's own factor": scaled_yarn(attention_factor=1.7),
    "mistral": SLIDING,
    "mistral: whole": {"sliding_window": None, "head_dim": 6},
    "qwen2": SLIDING,
    "qwen2: sliding": {"use_sliding_window": True, "max_window_layers": 1, **SLIDING},
    "qwen3": {"head_dim": 16, "attention_bias": True},
    "gemma2": {**GEMMA, "attn_logit_softcapping": 0.7, "final_logit_softcapping": 2.0},
    "gemma2: no caps": {**GEMMA, "attn_logit_softcapping": None, "final_logit_softcapping": None},
    "gemma3_text": {**GEMMA, "sliding_window_pattern": 2, "final_logit_softcapping": 4.0},
    "phi3": {**SLIDING, **rope("default", partial_rotary_factor=0.5)},
    "phi3: longrope": {
        "max_position_embeddings": 400,
        "original_max_position_embeddings": 40,
        **rope("longrope", **LONG),
    },
    "smollm3": {"no_rope_layer_interval": 2, "use_sliding_window": True, **SLIDING},
}
# What transformers 4 wrote instead of `rope_parameters` and `layer_types`.
OLDER_CASES = {
    "llama": {"rope_theta": 50, "rope_scaling": {"rope_type": "llama3", **LLAMA3}},
    "llama: type": {"rope_theta": 50.0, "rope_scaling": {"type": "linear", "factor": 2}},
    "mistral": {"rope_scaling": None, **SLIDING},
    "qwen2": {"use_sliding_window": True, "max_window_layers": 2, **SLIDING},
    "gemma2": {"hidden_act": "gelu_pytorch_tanh", **SLIDING},
    "gemma3_text": {
        "rope_theta": 300,
        "rope_local_base_freq": 20,
        "sliding_window_pattern": 3,
        **SLIDING,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "phi3": {
        "max_position_embeddings": 400,
        "original_max_position_embeddings": 40,
        "rope_scaling": {"type": "su", **LONG},
    },
    "phi3: partial": {"partial_rotary_factor": 0.75},
}


def error_of(folder, out, **options):
    litesmith.convert(folder, out, context=36, prefill="4,8", **options)
    expected = expected_logits(folder)[PROMPT:]
    return np.abs(logits_after(out, PROMPT) - expected).max() / np.abs(expected).max()


def test_every_family_has_a_case():
    assert FAMILIES.keys() <= CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_against_transformers(name, tmp_path, out):
    assert error_of(save_model(tmp_path, name.partition(":")[0], **CASES[name]), out) < 5e-5


@pytest.mark.parametrize("name", OLDER_CASES)
def test_the_older_spelling(name, tmp_path, out):
    folder = save_model(tmp_path, name.partition(":")[0], head_dim=8)
    edit_settings(folder, ["rope_parameters", "layer_types"], **OLDER_CASES[name])
    assert error_of(folder, out) < 5e-5


def test_each_activation(tmp_path, out):
    folder = save_model(tmp_path, num_hidden_layers=1)
    for name in _ACTIVATIONS:
        assert error_of(edit_settings(folder, hidden_act=name), out) < 5e-5, name


def test_the_comparison_shows_a_setting_that_is_ignored(tmp_path, out):
    folder = save_model(tmp_path, "mistral", sliding_window=5)
    litesmith.convert(folder, out, context=36, prefill=8)
    wider = expected_logits(edit_settings(folder, sliding_window=6))[PROMPT:]
    assert np.abs(logits_after(out, PROMPT) - wider).max() > 0.01 * np.abs(wider).max()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_any_float_type_in_several_files(dtype, tmp_path, out):
    assert error_of(save_model(tmp_path, "phi3", dtype, shard_size="12KB"), out) < 5e-5


def test_the_text_part_of_a_model_that_reads_images(tmp_path, out):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 8}
    vision |= {"num_attention_heads": 1, "patch_size": 4}
    config = transformers.Gemma3Config(
        text_config=TINY | GEMMA, vision_config=vision, mm_tokens_per_image=1
    )
    seeded(transformers.Gemma3ForConditionalGeneration(config)).save_pretrained(tmp_path)
    assert error_of(tmp_path, out) < 5e-5


def test_a_plugin_adds_a_family(tmp_path, out):
    factors = {"embedding_multiplier": 3.0, "residual_multiplier": 0.4}
    factors |= {"attention_multiplier": 0.2, "logits_scaling": 5.0}
    folder = save_model(tmp_path / "granite", "granite", **factors)
    with pytest.raises(litesmith.ConversionError, match=r"(?s)family 'granite'.*\.pt2"):
        litesmith.convert(folder, out)
    (plugin := tmp_path / "granite.py").write_text(
        "from litesmith import plugin\n"
        f"granite = plugin.family('granite', settings=dict.fromkeys({list(factors)}, 1.0))\n"
    )
    assert error_of(folder, out, plugins=[plugin]) < 5e-5


def test_signatures_share_their_weights_and_tile_no_cache(tmp_path, out):
    folder = save_model(tmp_path, vocab_size=4000, tie_word_embeddings=True, intermediate_size=512)
    result = litesmith.convert(folder, out, context=200)
    assert list(result.signatures) == ["decode", "prefill_16", "prefill_128"]
    assert result.size < 1.15 * (folder / "model.safetensors").stat().st_size
    assert "logits" not in result.signatures["prefill_16"].outputs
    assert not {"TILE", "BROADCAST_TO"} & set(litert.operators(out))
