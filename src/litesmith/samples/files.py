"""Samples in NumPy's files."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path, PurePosixPath
from tokenize import TokenError

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.interface import natural_order
from litesmith.ir import Array
from litesmith.samples.types import Feed

_SAVE = "save an array for each input with numpy.savez"


def files_at(path: Path) -> list[Path]:
    """The file itself, or a folder's files with 2.npz before 10.npz."""
    require(path.exists(), f"{path} does not exist", "check the path")
    if not path.is_dir():
        return [path]
    visible = [file for file in path.iterdir() if not (_is_hidden(file.name) or file.is_dir())]
    for suffix in (".npz", ".npy"):  # beside .npz files, an .npy is likely to hold labels
        if files := [file for file in visible if file.suffix.lower() == suffix]:
            return sorted(files, key=lambda file: (natural_order(file.name), file.name))
    raise Refusal(f"{path} holds no .npz file, and no .npy file", _SAVE)


def load(file: Path) -> Feed | Array:
    """The content tells an .npz file from an .npy file."""
    try:
        with file.open("rb") as stream:
            content = np.load(stream, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            return {name: np.asarray(content[name]) for name in content if not _is_junk(name)}
    except (zipfile.BadZipFile, zlib.error, EOFError, TokenError, ValueError):
        raise Refusal(f"{file} is no .npz file of plain arrays, and no .npy file", _SAVE) from None


def _is_hidden(name: str) -> bool:
    return name.startswith(".")


def _is_junk(member: str) -> bool:
    """macOS puts a ._ file beside each one that it zips."""
    return PurePosixPath(member).name.startswith("._") or member.startswith("__MACOSX/")
