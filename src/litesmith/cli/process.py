"""Process-wide settings that suit one short run. The library makes none."""

from __future__ import annotations

import atexit
import gc
import io
import os
import signal
import sys
from contextlib import suppress


def tune_process() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model's names may be in any script
    for each in signal.Signals:
        if each.name in ("SIGTERM", "SIGHUP") and signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, signal.default_int_handler)  # so that drafts are removed
    # Nearly every object lives until the end, and there the system frees them faster.
    gc.disable()
    atexit.register(gc.freeze)
    _raise_mmap_threshold()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads slows NumPy's import


def _raise_mmap_threshold() -> None:
    """Make glibc reuse the memory of large arrays, which saves a third of our page faults.

    It maps each large block anew, but raises its threshold for large to the size of any such block
    that is freed, up to 32 MiB: see M_MMAP_THRESHOLD in mallopt(3). Elsewhere this does no harm.
    """
    block = bytes(31 << 20)  # its pages are never touched, so it takes no memory
    del block


class QuickExit:
    """Once `code` is set, the process ends without Python's teardown of modules and objects.

    Threads are still joined, and the exit handlers that were registered later still run.
    """

    def __init__(self) -> None:
        self.code: int | None = None
        atexit.register(self._leave)

    def _leave(self) -> None:
        if self.code is not None:
            with suppress(OSError):  # the ordinary exit then reports it
                for stream in filter(None, (sys.stdout, sys.stderr)):
                    stream.flush()
                os._exit(self.code)
