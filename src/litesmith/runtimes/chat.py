"""Runs a .litertlm file in LiteRT-LM."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from litesmith.runtimes import tick

NO_CACHE = ":nocache"  # otherwise LiteRT-LM leaves its packed weights beside the model


def reply(path: str, prompt: str) -> str:
    engine = import_module("litert_lm").Engine(path, cache_dir=NO_CACHE)
    pieces = []
    for message in engine.create_conversation().send_message_async(prompt):
        pieces += [part.get("text", "") for part in message.get("content", ())]
        tick()
    return "".join(pieces)


def speeds(path: str, prefill: int, decode: int, threads: int, on_gpu: bool) -> dict[str, Any]:
    """LiteRT-LM's own benchmark, which reads `prefill` tokens and then writes `decode`."""
    litert_lm = import_module("litert_lm")
    backend = litert_lm.Backend.GPU() if on_gpu else litert_lm.Backend.CPU(thread_count=threads)
    benchmark = litert_lm.Benchmark(
        path, backend, prefill_tokens=prefill, decode_tokens=decode, cache_dir=NO_CACHE
    )
    found = benchmark.run()
    return {
        "load_seconds": found.init_time_in_second,
        "first_token_seconds": found.time_to_first_token_in_second,
        "prefill_tokens": found.last_prefill_token_count,
        "prefill_tokens_per_second": found.last_prefill_tokens_per_second,
        "decode_tokens": found.last_decode_token_count,
        "decode_tokens_per_second": found.last_decode_tokens_per_second,
    }
