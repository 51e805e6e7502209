"""Runs a language model in LiteRT: piece by piece, or whole, as LiteRT-LM drives it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from litesmith.formats.huggingface.pieces import causal_mask
from litesmith.ir import Array
from litesmith.runtimes import tick
from litesmith.samples import Feed


def save_logits(
    pieces: Sequence[Path], states: Sequence[Array], fixed: Feed, results: Sequence[Path]
) -> None:
    """Logits are large, so each text's go to a file of their own."""
    for piece in pieces[:-1]:
        run = Interpreter(str(piece)).get_signature_runner()
        states = [run(x=x, **fixed)["y"] for x in states]
        tick()
    run = Interpreter(str(pieces[-1])).get_signature_runner()
    for x, path in zip(states, results, strict=True):
        np.save(path, run(x=x, **fixed)["y"][0])
    tick()


def decoded(path: str, text: Array, calls: Sequence[tuple[str, int, int]]) -> list[Array]:
    """Each call gives a signature the tokens from a start to a stop. Returns `decode`'s logits."""
    interpreter = Interpreter(path)
    cache: Feed = {}
    found = []
    for key, start, stop in calls:
        run = interpreter.get_signature_runner(key)
        inputs = run.get_input_details()
        if start == 0:
            names = [name for name in inputs if name in run.get_output_details()]
            cache = {name: np.zeros(inputs[name]["shape"], inputs[name]["dtype"]) for name in names}
        *_, count, length = inputs["mask"]["shape"]
        padding = (0, count - (stop - start))
        positions = np.pad(np.arange(start, stop, dtype=np.int32), padding)
        tokens = np.pad(text[start:stop], padding)[None]
        cache = run(
            tokens=tokens, input_pos=positions, mask=causal_mask(positions, length), **cache
        )
        if "logits" in cache:
            found.append(cache.pop("logits")[0, 0])
        tick()
    return found
