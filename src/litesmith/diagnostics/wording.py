"""Small pieces of text that messages are made of."""

from __future__ import annotations


def counted(count: int, noun: str) -> str:
    """Return "1 run" or "3 runs"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: str) -> str:
    """Escape what a terminal would obey, since names come from the model."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
