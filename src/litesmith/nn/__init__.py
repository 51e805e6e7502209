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
    "convolutions": ["bias_add", "causal_conv", "conv", "depthwise_conv"],
    "depth_and_space": ["depth_to_space", "space_to_depth"],
    "padding": ["pad", "pad_space"],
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
    "transposed_convolutions": [
        "conv_transpose",
        "conv_transpose_to_shape",
        "depthwise_conv_transpose",
    ],
}
_MODULE_OF = {layer: module for module, layers in _LAYERS.items() for layer in layers}

if TYPE_CHECKING:
    from litesmith.nn.convolutions import *
    from litesmith.nn.depth_and_space import *
    from litesmith.nn.padding import *
    from litesmith.nn.patches import *
    from litesmith.nn.pooling import *
    from litesmith.nn.transposed_convolutions import *
else:

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        layer = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        globals()[name] = layer  # later uses find it without this function
        return layer
