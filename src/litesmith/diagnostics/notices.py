"""Warnings: what the user should know about a conversion that goes ahead."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from litesmith.diagnostics.wording import printable

_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


def warn(message: str) -> None:
    """Record a warning, unless the same text has been recorded already."""
    collected = _collected.get()
    text = printable(message)
    if collected is not None and text not in collected:
        collected.append(text)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
