"""Parses bytecode or text with jaxlib's bindings, which follow StableHLO's versions.

That happens in another process, since damaged bytecode can crash MLIR. The worker writes the large
constants and then its own records into one temporary file, from which the weights are read lazily.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
import weakref
from functools import partial
from importlib.util import find_spec
from io import BytesIO
from typing import IO, Any

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.jax.module import Module, unparsable
from litesmith.ir import Array, Constant, DType, Type
from litesmith.ir.constants import KEPT

INSTALL_HINT = "install its parser: pip install 'litesmith[jax]'"
TIME_LIMIT = 600  # seconds
_ALIGNMENT = 64
_CANNOT_WRITE = 74  # the worker's exit status
_FOOTER = 8  # bytes, which say where the records start


def parse(source: bytes | str) -> Module:
    require(find_spec("jaxlib"), "this is a JAX model, which holds StableHLO", INSTALL_HINT)
    folders = [folder for folder in sys.path if isinstance(folder, str)]  # as `import` does
    program = f"import sys; sys.path[:] = {folders!a}; import {__name__} as m; m.answer()"
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the weights are read from it later)
    weights = _Weights(file)
    try:
        worker = subprocess.run(
            [sys.executable, "-c", program],
            input=pickle.dumps(source),
            stdout=file,
            stderr=subprocess.PIPE,
            timeout=TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        raise unparsable(f"jaxlib did not finish within {TIME_LIMIT} seconds") from None
    if worker.returncode:
        raise _failure(worker.returncode, worker.stderr.decode(errors="replace"))
    file.seek(-_FOOTER, 2)
    file.seek(int.from_bytes(file.read(), "little"))
    outcome: Module | tuple[str, str] = _Loader(file, weights).load()
    if not isinstance(outcome, Module):
        raise Refusal(*outcome)
    return outcome


def _failure(status: int, messages: str) -> Refusal:
    """Not every failure of the worker is the model's."""
    reason = messages.strip().rpartition("\n")[2][:200]
    if status == _CANNOT_WRITE:
        message = f"its weights cannot be written to {tempfile.gettempdir()}: {reason}"
        return Refusal(message, "make room there, or name another folder in TMPDIR")
    if reason.startswith(("ImportError", "ModuleNotFoundError")):
        hint = "mend it: pip install --upgrade --force-reinstall jaxlib"
        return Refusal(f"jaxlib, which parses it, does not load: {reason}", hint)
    return unparsable(reason if status == 1 and reason else "jaxlib crashed on it")


class _Weights:
    """Keeps the file open for as long as a constant may read it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        weakref.finalize(self, file.close)

    def array(self, dtype: DType, shape: tuple[int, ...], offset: int) -> Array:
        return np.asarray(np.memmap(self._file, dtype, "r", offset, shape))


class _Loader(pickle.Unpickler):
    def __init__(self, file: IO[bytes], weights: _Weights) -> None:
        super().__init__(file)
        self._weights = weights

    def persistent_load(self, stored: Any) -> Constant:
        if isinstance(stored, np.ndarray):
            return Constant(Type(stored.dtype, stored.shape), stored)
        dtype, shape, _ = stored
        return Constant(Type(dtype, shape), partial(self._weights.array, *stored))


class _Dumper(pickle.Pickler):
    def __init__(self, records: IO[bytes], weights: IO[bytes]) -> None:
        super().__init__(records)
        self._weights = weights

    def persistent_id(self, item: Any) -> Any:
        if not isinstance(item, Constant):
            return None
        array = item.array
        if array.size <= KEPT:
            return array
        self._weights.write(bytes(-self._weights.tell() % _ALIGNMENT))
        offset = self._weights.tell()
        self._weights.write(np.ascontiguousarray(array).view(np.uint8).data)
        return array.dtype, array.shape, offset


def answer() -> None:
    """The worker's side of `parse`."""
    from litesmith.formats.jax.walking import records_of

    # Through a buffer of its own: an unbuffered stream may write only a part.
    output = os.fdopen(sys.stdout.fileno(), "wb", closefd=False)
    records = BytesIO()
    try:
        outcome: object = records_of(pickle.load(sys.stdin.buffer))
    except Refusal as refusal:
        outcome = (refusal.message, refusal.hint)
    try:
        _Dumper(records, output).dump(outcome)
        start = output.tell()
        output.write(records.getvalue() + start.to_bytes(_FOOTER, "little"))
        output.flush()
    except OSError as error:
        print(error.strerror, file=sys.stderr, flush=True)
        os._exit(_CANNOT_WRITE)
    os._exit(0)  # a plain exit would flush whatever was printed, behind the footer
