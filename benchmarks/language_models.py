"""Tokens a second of SmolLM2-135M in LiteRT-LM, beside llama.cpp, on one thread."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import processes

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA = Path(".llama", "bin").absolute()
MODES = {"dynamic": "Q8_0", "int4": "Q4_0"}  # each with llama.cpp's nearest
CONTEXTS = (256, 1024, 4096)
PROMPT = 128
ANSWER = 32
ROUNDS = 5


def beside_llama(folder: Path) -> Iterator[list[object]]:
    from huggingface_hub import snapshot_download

    source = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    has_rival = (LLAMA / "llama-bench").exists()
    yield ["Tokens a second", "Prefill", "Decode"]
    for mode, kind in MODES.items():
        ours = folder / "ours.litertlm"
        processes.litesmith(source, ours, "--quantize", mode)
        rival = _gguf(source, folder, kind) if has_rival else None
        speeds: dict[str, list[tuple[float, float]]] = {}
        for _ in range(ROUNDS):
            for context in CONTEXTS:
                name = f"`{mode}`, context {context:,}"
                speeds.setdefault(name, []).append(_in_litert_lm(ours, context))
            if rival:
                speeds.setdefault(f"llama.cpp, {kind}", []).append(_in_llama(rival))
        for name, rounds in speeds.items():
            yield [name, *map(median, zip(*rounds, strict=True))]
    if not has_rival:
        yield ["llama.cpp is not installed: that needs micromamba", "", ""]


def _in_litert_lm(model: Path, context: int) -> tuple[float, float]:
    import litert_lm

    litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)
    found = litert_lm.Benchmark(
        str(model),
        backend=litert_lm.Backend.CPU(thread_count=1),
        prefill_tokens=PROMPT,
        decode_tokens=ANSWER,
        max_num_tokens=context,
        cache_dir=":nocache",
    ).run()
    return found.last_prefill_tokens_per_second, found.last_decode_tokens_per_second


def _in_llama(model: Path) -> tuple[float, float]:
    flags = ["-m", model, "-p", PROMPT, "-n", ANSWER, "-t", 1, "-r", 1, "-o", "json"]
    command = [LLAMA / "llama-bench", *map(str, flags)]
    prefill, decode = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return prefill["avg_ts"], decode["avg_ts"]


def _gguf(source: Path, folder: Path, kind: str) -> Path:
    """The file is only timed, so it has no tokenizer, and its heads keep their order."""
    import gguf
    from safetensors.torch import load_file

    settings = json.loads((source / "config.json").read_text())
    writer = gguf.GGUFWriter(folder / "float.gguf", "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(settings["vocab_size"])
    writer.add_context_length(settings["max_position_embeddings"])
    writer.add_embedding_length(settings["hidden_size"])
    writer.add_feed_forward_length(settings["intermediate_size"])
    writer.add_block_count(settings["num_hidden_layers"])
    writer.add_head_count(settings["num_attention_heads"])
    writer.add_head_count_kv(settings["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(settings["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, settings["num_hidden_layers"])
    for name, tensor in load_file(source / "model.safetensors").items():
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), tensor.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    processes.run(LLAMA / "llama-quantize", folder / "float.gguf", folder / "rival.gguf", kind)
    return folder / "rival.gguf"
