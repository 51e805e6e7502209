"""The name and the Python stack in a location, from the text that MLIR prints for it."""

from __future__ import annotations

import re

from litesmith.diagnostics.locations import Frame, Position

_STRING = r'"((?:[^"\\]|\\.)*)"'
_NAME = re.compile(rf"loc\((?:fused(?:<.*?>)?\[)?(?:{_STRING}(?<=:\")(?:, |\())?{_STRING}(?!:\d)")
_FRAME = re.compile(rf"(?:{_STRING}\()?{_STRING}:(\d+):(\d+)")
_LIBRARY = re.compile(r"(site|dist)-packages")
_TRANSFORMATION = re.compile(r"(jit|pjit|jvp|vmap)\(.*\)")


def name_in(location: str) -> str:
    """Return a name such as `Encoder/Dense_0/dot_general`, or nothing."""
    found = _NAME.match(location)
    parts = _unescaped(found[2]).split("/") if found else []
    return "/".join(part for part in parts if not _TRANSFORMATION.fullmatch(part))


def frames_in(location: str) -> list[Frame]:
    """Return the stack, innermost first. Libraries such as Flax count only if nothing else does."""
    found = _FRAME.findall(location)
    own = [frame for frame in found if not _LIBRARY.search(frame[1])]
    return [
        Frame(_unescaped(name), Position(_unescaped(file), int(line), int(column) + 1))
        for name, file, line, column in own or found
    ]


def _unescaped(text: str) -> str:
    """MLIR writes quotes and bytes beyond ASCII as a backslash and two hexadecimal digits."""
    if "\\" not in text:
        return text
    data = re.sub(rb"\\(\\|[0-9A-F]{2})", _byte, text.encode())
    return data.decode(errors="replace")


def _byte(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes.fromhex(escape[1].decode())
