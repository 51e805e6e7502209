"""Whatever goes wrong in a stage leaves it as a ConversionError that names the stage."""

from __future__ import annotations

import errno
import time
from dataclasses import replace

from litesmith.diagnostics.errors import ConversionError, Refusal, UsageError
from litesmith.diagnostics.locations import UNKNOWN
from litesmith.diagnostics.problems import Problem

BUG_HINT = "a fault in Litesmith, or in a plugin: --debug shows the traceback; please report it"
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


def full_temporary_folder() -> Problem:
    import tempfile

    message = f"the temporary folder is full: {tempfile.gettempdir()}"
    return Problem(message, "free some space there, or set TMPDIR to another folder")


class Stage:
    def __init__(self, name: str, seconds: dict[str, float] | None = None) -> None:
        """The time that it takes is added to `seconds`."""
        self._name = name
        self._seconds = {} if seconds is None else seconds

    def __enter__(self) -> None:
        self._started = time.perf_counter()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        elapsed = time.perf_counter() - self._started
        self._seconds[self._name] = self._seconds.get(self._name, 0) + elapsed
        if isinstance(error, Exception) and not isinstance(error, UsageError):
            problems = [replace(p, stage=p.stage or self._name) for p in self._problems(error)]
            kind = type(error) if isinstance(error, ConversionError) else ConversionError
            raise kind(problems) from error

    def _problems(self, error: Exception) -> list[Problem]:
        # A builder marks an error with the location that it was working on.
        location = getattr(error, "location", UNKNOWN)
        if isinstance(error, ConversionError):
            return error.errors
        if isinstance(error, Refusal):
            return [error.at(location)]
        if isinstance(error, OSError) and error.errno in _NO_SPACE and not error.filename:
            return [full_temporary_folder()]  # whatever else we write has been given its name
        if isinstance(error, OSError) and error.strerror:
            file = f"{error.filename}: " if error.filename else ""
            return [Problem(file + error.strerror, "check the path, its permissions and the disk")]
        if isinstance(error, MemoryError):
            return [Problem("there is not enough memory", "convert the model in parts", location)]
        message = f"internal error in the pass '{self._name}': {type(error).__name__}: {error}"
        return [Problem(message, BUG_HINT, location)]
