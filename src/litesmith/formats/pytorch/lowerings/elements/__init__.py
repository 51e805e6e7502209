"""Arithmetic, comparisons, reductions, orderings and matrix products."""

from litesmith.formats.pytorch.lowerings.elements import (  # noqa: F401
    arithmetic,
    comparisons,
    differences,
    functions,
    logic,
    norms,
    ordering,
    products,
    reductions,
    spectra,
)
