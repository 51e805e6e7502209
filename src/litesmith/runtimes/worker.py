"""The other process, which answers the request in its working folder."""

from __future__ import annotations

import os
import pickle
import signal
import sys
from importlib import import_module
from pathlib import Path
from threading import Thread


def main() -> None:
    """Ends with `os._exit`, since a framework's threads and handlers may delay or block an exit."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler waits for a kernel to end
    Thread(target=_end_with_the_caller, daemon=True).start()
    exchange = Path("exchange")
    try:
        function, arguments = pickle.loads(exchange.read_bytes())
        module, _, name = function.partition(".")
        result = getattr(import_module(f"litesmith.runtimes.{module}"), name)(*arguments)
        exchange.write_bytes(pickle.dumps(result))
    except Exception as error:
        print(
            f"\n{_shortened(error)}", file=sys.stderr, flush=True
        )  # the caller shows the last line
        os._exit(1)
    os._exit(0)


def _end_with_the_caller() -> None:
    """The caller writes nothing, so the read returns only once its end of the pipe is closed."""
    os.read(0, 1)
    os._exit(1)


def _shortened(error: Exception) -> str:
    """Keep the start and the end of a long message, where frameworks give their reason."""
    words = str(error).split() or [type(error).__name__]
    if isinstance(error, LookupError):  # its text may be nothing but a key
        words.insert(0, f"{type(error).__name__}:")
    return " ".join(words if len(words) <= 50 else [*words[:20], "...", *words[-30:]])
