"""Runs models in another process, since a runtime may crash, and a framework is slow to unload."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from threading import Timer
from typing import Any

from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.progress import tracked
from litesmith.samples import Feed
from litesmith.scratch import scratch_folder

PATIENCE = 600  # seconds for each step; a wrong loop may never end
MAX_REASON = 600  # characters
TICK = b"\x06"


class RunFailure(Refusal):
    """The runtime raised an error, crashed or did not finish."""


def run(function: str, *arguments: Any, steps: int = 0, activity: str = "") -> Any:
    """Call a function of this package, given as `module.name`. It may `tick` off some steps."""
    home = str(Path(__file__).parents[2])
    program = f"import sys; sys.path.append({home!r}); import litesmith.running.worker"
    with scratch_folder() as scratch:
        exchange, log = Path(scratch, "exchange"), Path(scratch, "log")
        exchange.write_bytes(pickle.dumps((function, arguments)))
        with log.open("wb") as errors:
            worker = subprocess.Popen(
                [sys.executable, "-c", program], cwd=scratch, stdout=subprocess.PIPE, stderr=errors
            )
        with worker:
            try:
                _wait(worker, steps, activity)
            finally:
                worker.kill()
        if worker.returncode:
            lines = log.read_text(errors="replace").strip().splitlines()
            has_reason = lines and worker.returncode > 0
            raise RunFailure(lines[-1][:MAX_REASON] if has_reason else "it crashed or hung")
        return pickle.loads(exchange.read_bytes())


def _wait(worker: subprocess.Popen[bytes], steps: int, activity: str) -> None:
    assert worker.stdout
    for _ in chain(tracked(range(steps), activity), [None]):
        timer = Timer(PATIENCE, worker.kill)
        timer.start()
        try:
            while worker.stdout.read(1) not in (TICK, b""):
                pass
        finally:
            timer.cancel()
    worker.wait()


def tick() -> None:
    os.write(1, TICK)


def run_litert(path: Path, key: str, feeds: Sequence[Feed], **options: bool) -> list[Feed]:
    results: list[Feed] = run("litert.answers", str(path.resolve()), key, feeds, options)
    return results
