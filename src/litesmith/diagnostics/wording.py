"""Small pieces of text that messages are made of."""

from __future__ import annotations


def counted(count: int, noun: str) -> str:
    """Return "1 run" or "3 runs"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
