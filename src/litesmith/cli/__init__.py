"""The `litesmith` command: arguments into a call, and its result into text."""

from __future__ import annotations

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from litesmith.cli import commands
from litesmith.cli.parser import build_parser
from litesmith.diagnostics.errors import ConversionError, MismatchError, UsageError
from litesmith.diagnostics.wording import printable

DONE = 0
CANNOT_CONVERT = 1
WRONG_USAGE = 2
MISMATCH = 3
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _tune_process()
    flags = build_parser().parse_args(argv)
    try:
        getattr(commands, flags.command)(flags)
    except UsageError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return WRONG_USAGE
    except ConversionError as error:
        if flags.debug:
            import traceback

            traceback.print_exception(error.__cause__ or error)
        print(error, file=sys.stderr)
        return MISMATCH if isinstance(error, MismatchError) else CANNOT_CONVERT
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return INTERRUPTED
    return DONE


def _tune_process() -> None:
    """Make the process-wide settings that suit one short run. The library makes none."""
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
