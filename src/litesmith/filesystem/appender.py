"""Appends to a file on another thread, while the caller prepares what comes next."""

from __future__ import annotations

from threading import Thread
from typing import BinaryIO

# Linux caches a large write in large blocks of memory. A virtual machine returns its free ones to
# its host, and fetching them again can take seven times as long as the write itself.
PIECE_BYTES = 1 << 18
BATCH_BYTES = 1 << 21  # what is gathered for one thread
MAX_HELD_BYTES = 1 << 26  # a larger batch is written at once, so that no two are in memory


class Appender:
    """Inside its `with`, the file may be used directly only after `wait`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._batch: list[memoryview] = []
        self._batch_bytes = 0
        self._thread: Thread | None = None
        self._error: Exception | None = None

    def __enter__(self) -> Appender:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            self.wait()
        elif self._thread:
            self._thread.join()

    def append(self, data: memoryview) -> None:
        """The bytes must not change afterwards."""
        self._batch += [data[at : at + PIECE_BYTES] for at in range(0, len(data), PIECE_BYTES)]
        self._batch_bytes += len(data)
        if self._batch_bytes > MAX_HELD_BYTES:
            self.wait()
        elif self._batch_bytes >= BATCH_BYTES:
            self._join()
            self._start_writing(self._take_batch())

    def wait(self) -> None:
        """Return once everything is written. Raises what a write has raised."""
        self._join()
        self._file.writelines(self._take_batch())

    def _take_batch(self) -> list[memoryview]:
        batch = self._batch
        self._batch = []
        self._batch_bytes = 0
        return batch

    def _start_writing(self, batch: list[memoryview]) -> None:
        thread = Thread(target=self._write, args=[batch])
        try:
            thread.start()
        except RuntimeError:  # the system allows no further thread
            self._file.writelines(batch)
        else:
            self._thread = thread

    def _write(self, batch: list[memoryview]) -> None:
        try:
            self._file.writelines(batch)
        except Exception as error:
            self._error = error

    def _join(self) -> None:
        if self._thread:
            self._thread.join()
        if self._error:
            raise self._error
