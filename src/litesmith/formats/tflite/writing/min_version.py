"""The oldest release of TensorFlow Lite that has a file's operators: its `min_runtime_version`.

LiteRT continues TensorFlow Lite's numbers here, and does not use those of its own packages.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from litesmith.ir import Constant, constant
from litesmith.kernels import kernel_named
from litesmith.kernels.versions import first_release, parse_release

Metadata: TypeAlias = list[tuple[bytes | None, Constant]]

ENTRY_NAME = b"min_runtime_version"
ENTRY_BYTES = 16  # the text is padded with NULs
OLDEST = (1, 5, 0)  # of the releases in the kernels' records
NEWEST = (2, 23, 0)
WITH_OFFSETS = (2, 14, 0)  # the oldest that is known to read weights outside the flatbuffer


def with_min_runtime_version(
    metadata: Metadata, operators: Iterable[tuple[str, int]], by_offset: bool
) -> Metadata:
    """`metadata` is the source's, and `operators` are the new file's builtins and versions."""
    needed = [
        first_release(kernel_named(name), version)
        for name, version in operators
        if name != "CUSTOM"
    ]
    releases = [release or NEWEST for release in needed]
    releases.append(WITH_OFFSETS if by_offset else OLDEST)
    entries = [data for name, data in metadata if name == ENTRY_NAME]
    if None in needed:  # the source's writer may have known the operator
        stated = (data.array[:ENTRY_BYTES].tobytes().decode("latin-1") for data in entries)
        releases += map(parse_release, stated)
    text = ".".join(map(str, max(releases))).encode().ljust(ENTRY_BYTES, b"\0")
    entry = constant(np.frombuffer(text, np.uint8))
    if not entries:
        return [*metadata, (ENTRY_NAME, entry)]
    return [(name, entry if name == ENTRY_NAME else data) for name, data in metadata]
