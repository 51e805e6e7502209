"""Runs models in another process, since a runtime may crash, and a framework is slow to unload."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any, NamedTuple

from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.progress import tracked
from litesmith.filesystem.scratch import scratch_folder
from litesmith.samples import Feed

STEP_SECONDS = 600  # the time limit of each step, since a wrong loop may never end
MAX_REASON = 600  # characters
# Otherwise glibc gives each large array back to the system, and every sample faults its pages in.
_REUSING_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}
LOG = "log"  # in the worker's folder: what it has written to stderr
TICK = b"\x06"
SEQUENCE_OPERATORS = "DIRECTIONAL_SEQUENCE_"  # in the name of each fused recurrent layer


class RunFailure(Refusal):
    """The runtime raised an error, crashed or did not finish."""


class AcceleratorRun(NamedTuple):
    answers: Sequence[Feed]
    is_whole: bool  # no operator was left to the CPU
    device: str  # as its driver calls it, or "" if LiteRT does not say


def run(
    function: str, *arguments: Any, steps: int = 0, activity: str = "", seconds: int = 0
) -> Any:
    """Call a function of this package, given as `module.name`, in a worker process.

    The function calls `tick` after each of its `steps`, which moves the progress bar and restarts
    the time limit. That is `seconds`, or else STEP_SECONDS.
    """
    home = str(Path(__file__).parents[2])
    program = (
        f"import sys; sys.path.append({home!r}); import litesmith.runtimes.worker as w; w.main()"
    )
    with scratch_folder() as scratch:
        exchange = Path(scratch, "exchange")
        log = Path(scratch, LOG)
        exchange.write_bytes(pickle.dumps((function, arguments)))
        with (
            log.open("wb") as errors,
            subprocess.Popen(
                [sys.executable, "-c", program],
                bufsize=0,
                cwd=scratch,
                env=_REUSING_MEMORY | dict(os.environ),
                stdin=subprocess.PIPE,  # the worker ends when this closes, even if we are killed
                stdout=subprocess.PIPE,
                stderr=errors,
            ) as worker,
        ):
            try:
                _wait(worker, steps, activity, seconds or STEP_SECONDS)
            finally:
                worker.kill()
        if worker.returncode == -signal.SIGINT:
            raise KeyboardInterrupt  # a failure would only lead the caller to the next worker
        if worker.returncode:
            raise RunFailure(_reason(worker.returncode, log))
        return pickle.loads(exchange.read_bytes())


def _wait(worker: subprocess.Popen[bytes], steps: int, activity: str, seconds: int) -> None:
    """Wait for the worker to end. The thread is a daemon, so that it cannot delay our exit."""
    ticks: SimpleQueue[bool] = SimpleQueue()
    Thread(target=_listen, args=(worker.stdout, ticks), daemon=True).start()
    try:
        for _ in chain(tracked(range(steps), activity), count()):
            if not ticks.get(timeout=seconds):
                break
    except Empty:
        raise RunFailure(f"it did not finish within {seconds} seconds") from None
    worker.wait()


def _listen(output: IO[bytes], ticks: SimpleQueue[bool]) -> None:
    """Puts True for each tick, and False at the end of the output."""
    try:
        while chunk := output.read(4096):
            for _ in range(chunk.count(TICK)):
                ticks.put(True)
    except (OSError, ValueError):  # the pipe was closed, after an interrupt
        pass
    ticks.put(False)


def _reason(code: int, log: Path) -> str:
    if code < 0:
        return f"it was ended by a signal: {signal.strsignal(-code)}"
    lines = log.read_text(errors="replace").strip().splitlines()
    return lines[-1][:MAX_REASON] if lines else f"it exited with the code {code}"


def tick() -> None:
    os.write(1, TICK)


def ticking(feeds: Sequence[Feed]) -> Iterator[Feed]:
    """Yield each feed, and tick once it has been dealt with."""
    for feed in feeds:
        yield feed
        tick()


def run_litert(path: Path, key: str, feeds: Sequence[Feed], **options: bool) -> Sequence[Feed]:
    arguments = (str(path.resolve()), key, feeds, options)
    results: Sequence[Feed] = run(
        "litert.answers", *arguments, steps=len(feeds), activity="verifying"
    )
    return results


def run_accelerator(
    path: Path, key: str, feeds: Sequence[Feed], *, in_float16: bool, dequantizes: bool = False
) -> AcceleratorRun:
    """Run on LiteRT's GPU accelerator, and on the CPU whatever that does not take."""
    arguments = (str(path.resolve()), key, feeds, in_float16, dequantizes)
    result: AcceleratorRun = run(
        "accelerator.answers", *arguments, steps=len(feeds), activity="verifying on the GPU"
    )
    return result
