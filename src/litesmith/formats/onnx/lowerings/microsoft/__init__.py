"""ONNX Runtime's own operators, which its optimizer and its quantizers write.

Where their documentation leaves a choice, they do what its kernels for the CPU do.
"""

from litesmith.formats.onnx.lowerings.microsoft import (  # noqa: F401
    attention,
    block_weights,
    dynamic_quantization,
    fused,
    grouped_attention,
    normalization,
    static_quantization,
)
