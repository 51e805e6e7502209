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
def naming_errors(path: Path) -> Iterator[None]:
    """Give an OSError this path, since the error of a failed write names no file."""
    try:
        yield
    except OSError as error:
        if error.filename is None or str(error.filename).endswith(_DRAFT_SUFFIX):
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a draft in the same folder, which is renamed to `path` if no error is raised."""
    path = path.resolve()  # a link keeps pointing at the file
    draft = path.with_name(f".{os.urandom(8).hex()}{_DRAFT_SUFFIX}")
    try:
        with naming_errors(path):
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
    """Copy owner and mode, as far as the file system has them and lets this user set them."""
    if os.name == "posix":
        with suppress(OSError):
            os.chown(draft, -1, earlier.st_gid)
            os.chown(draft, earlier.st_uid, -1)
    with suppress(OSError):
        draft.chmod(stat.S_IMODE(earlier.st_mode))
