"""ONNX's operators in terms of ours. Importing this fills the table."""

from litesmith.formats.onnx.lowerings import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    control,
    convolution,
    detection,
    indexing,
    matrices,
    microsoft,
    normalization,
    padding,
    pooling,
    quantization,
    recurrent,
    reductions,
    resizing,
    sampling,
    sequences,
    shapes,
    signals,
    slicing,
    sources,
)
from litesmith.formats.onnx.lowerings.registry import LOWERINGS, lower_node
from litesmith.formats.onnx.lowerings.sequences import SEQUENCE_OPERATORS

__all__ = ["LOWERINGS", "SEQUENCE_OPERATORS", "lower_node"]
