"""Arithmetic, comparisons, reductions, orderings and matrix products."""

from litesmith.formats.pytorch.lowerings.elements import arithmetic  # noqa: F401
