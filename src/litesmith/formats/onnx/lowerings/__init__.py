"""ONNX's operators in terms of ours."""

from litesmith.formats.onnx.lowerings import (  # noqa: F401
    activations,
    arithmetic,
    control,
    convolution,
    indexing,
    matrices,
    normalization,
    padding,
    pooling,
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

LOWERINGS.defer(__name__, "quantization", "recurrent", "attention", "detection", "microsoft")
