"""TensorFlow's operators, spelled in ours. Importing a module registers its lowerings."""

from litesmith.formats.tensorflow.lowerings import (
    arithmetic,
    convolution,
    detection,
    images,
    indexing,
    layers,
    linear_algebra,
    lists,
    matrices,
    normalization,
    recurrent,
    reductions,
    searching,
    shapes,
    signals,
    slicing,
    sources,
)
from litesmith.formats.tensorflow.lowerings.registry import LIST_OPERANDS, LOWERINGS

__all__ = [
    "LIST_OPERANDS",
    "LOWERINGS",
    "arithmetic",
    "convolution",
    "detection",
    "images",
    "indexing",
    "layers",
    "linear_algebra",
    "lists",
    "matrices",
    "normalization",
    "recurrent",
    "reductions",
    "searching",
    "shapes",
    "signals",
    "slicing",
    "sources",
]
