"""Writes a file all at once or not at all."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

_DRAFT_SUFFIX = ".part"


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """The system's error for a failed write names no file."""
    try:
        yield
    except OSError as error:
        if error.filename is None or str(error.filename).endswith(_DRAFT_SUFFIX):
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    path = path.resolve()  # a link keeps pointing at the file
    draft = path.with_name(f".{os.urandom(8).hex()}{_DRAFT_SUFFIX}")
    try:
        with blaming(path):
            # Others must not read the draft of a file that they may not read.
            opener = partial(os.open, mode=0o600 if path.exists() else 0o666)
            with open(draft, "x+b", opener=opener) as file:
                yield file
            if path.exists():
                _copy_permissions(path.stat(), draft)
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(earlier: os.stat_result, draft: Path) -> None:
    """As far as the file system has permissions, and lets this user give them."""
    if os.name == "posix":
        with suppress(OSError):
            os.chown(draft, -1, earlier.st_gid)
            os.chown(draft, earlier.st_uid, -1)
    with suppress(OSError):
        draft.chmod(stat.S_IMODE(earlier.st_mode))
