"""Layers and mathematical functions, built from the operators, in no framework's terms.

A reader calls a layer as `nn.conv(...)`. The layer's module is imported at its first use, so a
conversion loads only what its model needs. Mathematical functions and helpers, such as those in
`trigonometry` and `grids`, are imported from their modules.
"""

# ruff: noqa: F403 (type checkers cannot follow `__getattr__`, so they get the names by `*`)

from importlib import import_module
from typing import TYPE_CHECKING

# Each module, with its layers. No layer may have the name of a module.
_LAYERS = {
    "activations": [
        "celu",
        "elu",
        "gated_linear_unit",
        "gelu",
        "hard_sigmoid",
        "hardmax",
        "leaky_relu",
        "log_softmax",
        "mish",
        "prelu",
        "selu",
        "shrink",
        "softmax",
        "softmax_over",
        "softplus",
        "softsign",
        "sparsemax",
        "swish",
        "thresholded_relu",
    ],
    "attention": [
        "attention_mask",
        "attention_stages",
        "dot_product_attention",
        "join_heads",
        "split_heads",
    ],
    "colors": ["adjust_contrast", "adjust_hue", "adjust_saturation", "hsv_to_rgb", "rgb_to_hsv"],
    "convolutions": ["bias_add", "causal_conv", "conv", "depthwise_conv"],
    "cropping": ["center_crop_or_pad", "pad_or_crop"],
    "depth_and_space": ["depth_to_space", "space_to_depth"],
    "detection": [
        "combined_non_max_suppression",
        "non_max_suppression",
        "non_max_suppression_by_class",
    ],
    "einstein_sums": ["einsum"],
    "fake_quantization": ["fake_quantize", "fake_quantize_symmetrically"],
    "fourier": ["fft", "irfft", "rfft"],
    "generators": ["eye", "linspace", "progression"],
    "images": ["resize_image"],
    "indexing": [
        "gather",
        "gather_elements",
        "gather_nd",
        "scatter_elements",
        "scatter_nd",
        "write_cache",
    ],
    "linear_algebra": [
        "cholesky",
        "cross",
        "determinant",
        "inverse",
        "log_determinant",
        "solve",
        "solve_triangular",
    ],
    "linear_attention": ["gated_linear_attention"],
    "losses": ["cross_entropy", "negative_log_likelihood", "sparse_cross_entropy"],
    "matrices": ["band_part", "get_diagonals", "set_diagonals", "triangle"],
    "normalization": [
        "batch_norm",
        "batch_norm_by_own_statistics",
        "group_norm",
        "instance_norm",
        "l2_normalize",
        "layer_norm",
        "layer_norm_with_statistics",
        "local_response_norm",
        "mean_variance_norm",
        "rms_norm",
        "unit_norm",
    ],
    "padding": ["pad", "pad_space", "pad_with_mode"],
    "patches": ["extract_patches", "fold_patches", "morphological_dilation"],
    "pooling": [
        "average_pool",
        "global_average_pool",
        "global_lp_pool",
        "global_max_pool",
        "lp_pool",
        "max_pool",
        "max_pool_channels",
        "max_pool_with_indices",
        "max_unpool",
    ],
    "products": ["dense", "grouped_matmul", "matmul"],
    "quantization": ["dequantize", "quantization_of_range", "quantize"],
    "recurrent_layers": ["recurrent_layer"],
    "reductions": ["euclidean_norm", "index_of_extreme", "log_sum_exp"],
    "resampling": ["crop_and_resize", "resize_area", "resize_bicubic", "scale_and_translate"],
    "resizing": ["resize"],
    "rotary": ["rotary_embedding"],
    "sampling": ["affine_grid", "deformable_conv", "grid_sample", "roi_align"],
    "scans": ["cumprod", "cumulative_logsumexp", "roll"],
    "searching": ["bincount", "bucketize", "histogram", "indices_not_in", "search_sorted"],
    "segments": ["segment_reduce"],
    "signals": ["cosine_window", "dft", "stft"],
    "slicing": ["AxisSlice", "narrow", "split_by_sizes", "strided_slice", "update_strided_slice"],
    "sorting": ["in_top_k", "nth_element", "top_k", "unique_slices", "unique_with_counts"],
    "transposed_convolutions": [
        "conv_transpose",
        "conv_transpose_to_shape",
        "depthwise_conv_transpose",
    ],
}
_MODULE_OF = {layer: module for module, layers in _LAYERS.items() for layer in layers}

if TYPE_CHECKING:
    from litesmith.nn.activations import *
    from litesmith.nn.attention import *
    from litesmith.nn.colors import *
    from litesmith.nn.convolutions import *
    from litesmith.nn.cropping import *
    from litesmith.nn.depth_and_space import *
    from litesmith.nn.detection import *
    from litesmith.nn.einstein_sums import *
    from litesmith.nn.fake_quantization import *
    from litesmith.nn.fourier import *
    from litesmith.nn.generators import *
    from litesmith.nn.images import *
    from litesmith.nn.indexing import *
    from litesmith.nn.linear_algebra import *
    from litesmith.nn.linear_attention import *
    from litesmith.nn.losses import *
    from litesmith.nn.matrices import *
    from litesmith.nn.normalization import *
    from litesmith.nn.padding import *
    from litesmith.nn.patches import *
    from litesmith.nn.pooling import *
    from litesmith.nn.products import *
    from litesmith.nn.quantization import *
    from litesmith.nn.recurrent_layers import *
    from litesmith.nn.reductions import *
    from litesmith.nn.resampling import *
    from litesmith.nn.resizing import *
    from litesmith.nn.rotary import *
    from litesmith.nn.sampling import *
    from litesmith.nn.scans import *
    from litesmith.nn.searching import *
    from litesmith.nn.segments import *
    from litesmith.nn.signals import *
    from litesmith.nn.slicing import *
    from litesmith.nn.sorting import *
    from litesmith.nn.transposed_convolutions import *
else:

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        layer = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        globals()[name] = layer  # later uses find it without this function
        return layer
