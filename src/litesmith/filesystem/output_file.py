"""Writes files all at once or not at all."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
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
    with replacing_all([path]) as (file,):
        yield file


@contextmanager
def replacing_all(paths: Sequence[Path]) -> Iterator[list[BinaryIO]]:
    """Yield a draft for each path. Either all of them are renamed to their paths, or none."""
    drafts = {path.resolve(): _beside(path.resolve()) for path in paths}  # a link stays a link
    try:
        with ExitStack() as stack:
            yield [stack.enter_context(_opened(draft, path)) for path, draft in drafts.items()]
        _rename_all(drafts)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _beside(path: Path) -> Path:
    return path.with_name(f".{os.urandom(8).hex()}{_DRAFT_SUFFIX}")


@contextmanager
def _opened(draft: Path, path: Path) -> Iterator[BinaryIO]:
    with naming_errors(path):
        # Others must not read the draft of a file that they may not read.
        opener = partial(os.open, mode=0o600 if path.exists() else 0o666)
        with open(draft, "x+b", opener=opener) as file:
            yield file
        if path.exists():
            _copy_permissions(path.stat(), draft)


def _rename_all(drafts: dict[Path, Path]) -> None:
    """Until the last draft is renamed, the files that the others replace are kept to go back to."""
    *others, last = drafts
    kept = {path: _beside(path) for path in others if path.exists()}
    with ExitStack() as undo:
        for path in others:
            with naming_errors(path):
                if path in kept:
                    path.replace(kept[path])
                    undo.callback(kept[path].replace, path)
                else:
                    undo.callback(path.unlink, missing_ok=True)
                drafts[path].replace(path)
        with naming_errors(last):
            drafts[last].replace(last)
        undo.pop_all()
    for earlier in kept.values():
        earlier.unlink()


def _copy_permissions(earlier: os.stat_result, draft: Path) -> None:
    """Copy owner and mode, as far as the file system has them and lets this user set them."""
    if os.name == "posix":
        with suppress(OSError):
            os.chown(draft, -1, earlier.st_gid)
            os.chown(draft, earlier.st_uid, -1)
    with suppress(OSError):
        draft.chmod(stat.S_IMODE(earlier.st_mode))
