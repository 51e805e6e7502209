"""The refusal that sends a file on to Keras itself, where Keras is installed."""

from __future__ import annotations

from litesmith.diagnostics.errors import Refusal


class NeedsKeras(Refusal):
    """The file is sound, but holds something that cannot be read without Keras."""
