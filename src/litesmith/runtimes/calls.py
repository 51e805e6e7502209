"""Runs a signature for its outputs, its latency or its memory."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from litesmith.runtimes import tick
from litesmith.runtimes.litert import Runner
from litesmith.samples import Feed

if TYPE_CHECKING:
    from litesmith.runtimes.entry import Call

MIN_ROUNDS = 5
MAX_ROUNDS = 1000
WARM_SECONDS = 0.001  # a model that is quicker runs once more before each timed run


def outputs(call: Call, names: Sequence[str]) -> list[Feed]:
    """`names` are for the outputs of a file without signatures, whose tensors may have none."""
    runner = Runner(call.path, dequantizes=True)
    interpreter = runner.interpreter
    answers = []
    for feed in call.feeds:
        answer = runner(call.key, feed)
        if call.key not in interpreter.get_signature_list():
            ends = zip(names, interpreter.get_output_details(), strict=True)
            answer = {n: runner.as_answer(interpreter.get_tensor(x["index"]), x) for n, x in ends}
        answers.append(answer)
        tick()
    return answers


def latencies(calls: Sequence[Call], threads: int, seconds: float) -> list[list[float]]:
    """The seconds of each run of each model on the CPU."""
    runs = []
    for call in calls:
        runner = Runner(call.path, dequantizes=True, threads=threads)
        runner(call.key, call.feeds[0])
        runs.append(partial(runner.repeat, call.subgraph))
    return _interleaved(runs, seconds)


def accelerated_latencies(calls: Sequence[Call], seconds: float) -> list[tuple[list[float], bool]]:
    """The same on the GPU, each with whether the accelerator took the whole model."""
    from litesmith.runtimes.accelerator import AcceleratedModel, explaining_errors

    with explaining_errors():
        models = [AcceleratedModel(x.path, x.key, in_float16=True, dequantizes=True) for x in calls]
        runs = [partial(model, x.feeds[0]) for model, x in zip(models, calls, strict=True)]
        times = _interleaved(runs, seconds)
    return [(each, model.is_whole) for each, model in zip(times, models, strict=True)]


def _interleaved(runs: Sequence[Callable[[], object]], seconds: float) -> list[list[float]]:
    """The models take turns, so that a change in the machine's load falls on all alike."""
    last = [_timed(run) for run in runs]
    times: list[list[float]] = [[] for _ in runs]
    end = time.perf_counter() + seconds * len(runs)
    for round in range(MAX_ROUNDS):
        if round >= MIN_ROUNDS and time.perf_counter() > end:
            break
        for number, run in enumerate(runs):
            if last[number] < WARM_SECONDS:  # the caches have just served something else
                run()
            last[number] = _timed(run)
            times[number].append(last[number])
        tick()
    return times


def _timed(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def peak_memory(call: Call, threads: int) -> int | None:
    """By how many bytes the process grows to prepare and run the model. None if it is not known."""
    runner = Runner(call.path, dequantizes=True, threads=threads)
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # Linux then counts the peak from here
    before = _peak_resident_bytes()
    runner(call.key, call.feeds[0])
    after = _peak_resident_bytes()
    return None if before is None or after is None else max(after - before, 0)


def _peak_resident_bytes() -> int | None:
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with suppress(OSError):  # on Linux, getrusage would include the parent's peak
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024
    return None
