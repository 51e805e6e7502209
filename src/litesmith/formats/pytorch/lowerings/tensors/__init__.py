"""Making, reshaping, slicing, joining and indexing tensors."""

from litesmith.formats.pytorch.lowerings.tensors import (  # noqa: F401
    conversions,
    factories,
    indexing,
    joining,
    matrices,
    random_numbers,
    shapes,
    slices,
    strides,
    windows,
)
