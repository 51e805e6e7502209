"""TensorFlow's operators in terms of ours. Importing this fills the table."""

from litesmith.formats.tensorflow.lowerings import (  # noqa: F401
    activations,
    arithmetic,
    convolution,
    detection,
    gradients,
    images,
    indexing,
    linear_algebra,
    lists,
    matrices,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    searching,
    shapes,
    signals,
    slicing,
    sources,
    sparse,
    stateless_random,
)
from litesmith.formats.tensorflow.lowerings.registry import LIST_OPERANDS, LOWERINGS, lower_node

__all__ = ["LIST_OPERANDS", "LOWERINGS", "lower_node"]
