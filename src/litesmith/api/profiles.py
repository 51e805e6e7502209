"""`profile`: what one finished file costs to run, or two side by side."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from litesmith.api.finished import in_litert_lm, is_language_model, refuse_flags
from litesmith.diagnostics.errors import UsageError
from litesmith.diagnostics.stages import Stage
from litesmith.formats.litertlm.exporter import description_of
from litesmith.options import Options
from litesmith.profiling.measuring import profiles
from litesmith.runtimes import run
from litesmith.runtimes.entry import Entry

VERSION = 1
MAX_THREADS = 256
PREFILL_TOKENS = 128
DECODE_TOKENS = 32


def profile(
    paths: Sequence[Path], options: Options, data: Path | None, threads: int, target: str
) -> dict[str, Any]:
    if not 0 < threads <= MAX_THREADS:
        raise UsageError(f"--threads is {threads}: give a number from 1 to {MAX_THREADS}")
    heading = {"version": VERSION, "target": target, "threads": threads}
    on_gpu = target == "gpu"
    with Stage("profile"):
        kinds = set(map(is_language_model, paths))
        if len(kinds) > 1:
            raise UsageError("a .litertlm and a .tflite file do not compare: give two of a kind")
        if kinds == {False}:
            entries = [Entry(path, options) for path in paths]
            return heading | profiles(entries, data, threads, on_gpu)
        given = {"signature": options.signatures, "shape": options.shapes}
        refuse_flags("a .litertlm file", data=data, **given)
        return heading | {"language_models": _speeds(paths, threads, on_gpu)}


def _speeds(paths: Sequence[Path], threads: int, on_gpu: bool) -> list[dict[str, Any]]:
    """All get the same numbers of tokens, which fit the shortest context."""
    contexts = [description_of(path).get("context") for path in paths]
    room = min(filter(None, contexts), default=2 * PREFILL_TOKENS)
    lengths = (min(PREFILL_TOKENS, max(room // 2, 1)), min(DECODE_TOKENS, max(room // 4, 1)))
    found = []
    for path in paths:
        with in_litert_lm(path):
            speeds = run("chat.speeds", str(path.resolve()), *lengths, threads, on_gpu)
        found.append({"path": str(path), "size": path.stat().st_size, **speeds})
    return found
