"""The profile of one or two .tflite files, in the form that `profile --json` prints."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.profiling.steps import measured_steps, shapes_in_a_run, unmeasured_steps
from litesmith.runtimes import RunFailure, run
from litesmith.runtimes.entry import Call, Entry

TIMED_SECONDS = 1.0  # for each file


def profiles(
    entries: Sequence[Entry], data: Path | None, threads: int, on_gpu: bool
) -> dict[str, Any]:
    calls = [entry.call(data, limit=1) for entry in entries]
    models = []
    for entry, call in zip(entries, calls, strict=True):
        with entry.explaining_failure(), collecting_warnings() as warnings:
            costs = _sizes(entry, call) if on_gpu else _costs_on_cpu(entry, call, threads)
        models.append(_heading(entry, call) | costs | {"warnings": warnings})
    if on_gpu:
        times, are_whole = zip(*_on_gpu(calls, entries[0].seconds), strict=True)
        for model, is_whole in zip(models, are_whole, strict=True):
            model["is_all_on_gpu"] = is_whole
    else:
        with entries[-1].explaining_failure():
            times = run(
                "calls.latencies", calls, threads, TIMED_SECONDS, seconds=entries[0].seconds
            )
    for model, own in zip(models, times, strict=True):
        model |= {"runs": len(own), "latency": _quartiles(own)}
    ratio = _quartiles(np.divide(times[1], times[0])) if times[1:] else None
    return {"models": models, "latency_ratio": ratio}


def _heading(entry: Entry, call: Call) -> dict[str, Any]:
    return {
        "path": str(entry.file.path),
        "size": entry.file.path.stat().st_size,
        "signature": entry.key,
        "input_shapes": {name: list(x.shape) for name, x in call.feeds[0].items()},
        "is_seeded": entry.is_seeded,
    }


def _costs_on_cpu(entry: Entry, call: Call, threads: int) -> dict[str, Any]:
    peak = run("calls.peak_memory", call, threads, seconds=entry.seconds)
    partitions, steps = measured_steps(entry, call, threads)
    operators = [step._asdict() for step in steps]
    return {"peak_memory": peak, "partitions": partitions, "operators": operators}


def _sizes(entry: Entry, call: Call) -> dict[str, Any]:
    operators = [step._asdict() for step in unmeasured_steps(entry, shapes_in_a_run(entry, call))]
    return {"peak_memory": None, "partitions": None, "operators": operators}


def _on_gpu(calls: Sequence[Call], seconds: int) -> Any:
    try:
        return run("calls.accelerated_latencies", calls, TIMED_SECONDS, seconds=seconds)
    except RunFailure as failure:
        hint = "it needs a GPU with its driver, and a file that was converted with --target gpu"
        raise Refusal(f"LiteRT's GPU accelerator failed: {failure}", hint) from None


def _quartiles(numbers: Any) -> dict[str, float]:
    values = np.percentile(numbers, (25, 50, 75)).tolist()
    return dict(zip(("lower_quartile", "median", "upper_quartile"), values, strict=True))
