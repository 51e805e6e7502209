"""The `litesmith` command: arguments into a call, and its result into text."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Sequence

from litesmith.cli import commands
from litesmith.cli.parser import build_parser
from litesmith.cli.prefetching import read_ahead
from litesmith.cli.process import QuickExit, tune_process
from litesmith.diagnostics.errors import ConversionError, MismatchError, UsageError
from litesmith.diagnostics.wording import printable

DONE = 0
CANNOT_CONVERT = 1
WRONG_USAGE = 2
MISMATCH = 3
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        tune_process()
    return _run(_parse(sys.argv[1:] if argv is None else argv))


def script() -> int:
    """The installed command. Its process has nothing else to do, so it can end quickly."""
    quick_exit = QuickExit()
    tune_process()
    flags = _parse(sys.argv[1:])
    if flags.command == "convert":
        read_ahead(flags.model[0])
    code = _run(flags)
    if not vars(flags).get("plugin"):  # a plugin may rely on the teardown to close its files
        quick_exit.code = code
    return code


def _parse(arguments: Sequence[str]) -> Namespace:
    return build_parser(arguments).parse_args(arguments)


def _run(flags: Namespace) -> int:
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
