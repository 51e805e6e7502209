"""Making, reshaping, slicing, joining and indexing tensors."""

from litesmith.formats.pytorch.lowerings.tensors import shapes  # noqa: F401
