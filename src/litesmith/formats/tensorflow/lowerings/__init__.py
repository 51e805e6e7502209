"""TensorFlow's operators in terms of ours."""

from litesmith.formats.tensorflow.lowerings.registry import LIST_OPERANDS, LOWERINGS, lower_node

__all__ = ["LIST_OPERANDS", "LOWERINGS", "lower_node"]

LOWERINGS.defer(
    __name__,
    *("sources", "shapes", "arithmetic", "activations", "convolution", "matrices", "reductions"),
    *("slicing", "pooling", "normalization", "indexing", "images", "quantization", "lists"),
    *("recurrent", "searching", "signals", "detection", "linear_algebra", "sparse", "gradients"),
    *("special_functions", "stateless_random"),
)
