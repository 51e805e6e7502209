"""Tiny language models made by transformers, and a driver that runs a file as LiteRT-LM does."""

import json

import numpy as np
import torch
import transformers

from support import litert

TINY = {
    "vocab_size": 70,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
TOKENS = np.random.default_rng(0).integers(3, 70, 30).astype(np.int32)
torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def seeded(model):
    """Draws the weights so that each of them matters to the answer."""
    torch.manual_seed(0)
    for weights in model.parameters():
        if weights.dim() > 1:
            weights.data.normal_(0, 1.5 * weights.shape[-1] ** -0.5)
        else:
            weights.data += 0.2 * torch.randn_like(weights)
    return model


def save_model(folder, family="llama", dtype=torch.float32, shard_size="1GB", **settings):
    config = transformers.AutoConfig.for_model(family, **TINY | settings)
    model = seeded(transformers.AutoModelForCausalLM.from_config(config))
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    return folder


def edit_settings(folder, remove=(), **settings):
    path = folder / "config.json"
    kept = {key: each for key, each in json.loads(path.read_text()).items() if key not in remove}
    path.write_text(json.dumps(kept | settings))
    return folder


def expected_logits(folder, tokens=TOKENS):
    """Only the eager attention has the cap on scores."""
    load = transformers.AutoModelForCausalLM.from_pretrained
    model = load(folder, dtype=torch.float32, attn_implementation="eager").eval()
    with torch.no_grad():
        return model(torch.tensor(tokens).long()[None]).logits[0].numpy()


def logits_after(model, prompt, tokens=TOKENS):
    """Read `prompt` tokens in padded chunks, and return the logits for each later one."""
    interpreter = litert.interpreter(model)
    decode = interpreter.get_signature_runner("decode")
    chunks = sorted(int(key[8:]) for key in interpreter.get_signature_list() if key != "decode")
    details = decode.get_input_details()
    cache = {
        name: np.zeros(x["shape"], x["dtype"]) for name, x in details.items() if "cache" in name
    }

    def step(run, size, start, stop):
        padding = (0, size - (stop - start))
        positions = np.pad(np.arange(start, stop, dtype=np.int32), padding)
        is_visible = np.arange(details["mask"]["shape"][-1]) <= positions[:, None]
        mask = np.where(is_visible, 0, -1e30).astype("f")[None, None]
        ids = np.pad(tokens[start:stop], padding)[None]
        results = run(tokens=ids, input_pos=positions, mask=mask, **cache)
        cache.update({name: results[name] for name in cache})
        return results.get("logits")

    start = 0
    while start < prompt:
        size = max((each for each in chunks if each <= prompt - start), default=chunks[0])
        stop = min(start + size, prompt)
        step(interpreter.get_signature_runner(f"prefill_{size}"), size, start, stop)
        start = stop
    return np.stack([step(decode, 1, i, i + 1)[0, 0] for i in range(prompt, len(tokens))])
