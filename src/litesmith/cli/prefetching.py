"""Brings a model from the disk into the system's cache, while the compiler is being imported."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from threading import Thread

# Past either limit, a folder probably holds more than the model, or the cache may not keep it.
MAX_ENTRIES = 64
MAX_BYTES = 1 << 29
MAX_BUFFERS = 1024  # that readv takes


def read_ahead(model: str) -> None:
    if sys.platform != "win32":  # which lacks readv
        with suppress(RuntimeError):  # no thread can be started
            Thread(target=_read, args=[Path(model)], daemon=True).start()


def files_to_read(model: Path) -> list[Path]:
    """The file, or those of the folder and its subfolders. The small ones, needed first, lead."""
    entries = [model, *islice(chain(model.glob("*"), model.glob("*/*")), MAX_ENTRIES)]
    sizes = {path: path.stat().st_size for path in entries if path.is_file()}
    fits = len(entries) <= MAX_ENTRIES and sum(sizes.values()) <= MAX_BYTES
    return sorted(sizes, key=sizes.__getitem__) if fits else []


def _read(model: Path) -> None:
    # One call fills the same buffer over and over, so it needs neither memory nor Python's lock.
    buffers = [bytearray(MAX_BYTES // MAX_BUFFERS)] * MAX_BUFFERS
    with suppress(OSError, ValueError):  # the reader will report what is wrong with the path
        for path in files_to_read(model):
            with path.open("rb", buffering=0) as file:
                os.readv(file.fileno(), buffers)
