"""The layers that the models of `keras.applications` define for themselves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith.diagnostics.errors import require
from litesmith.formats.keras.layer import MISFIT_HINT
from litesmith.formats.keras.lowerings.call import Call, require_inference
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.ir import Value


@lowers("CustomScaleLayer")
def scaled_residual(inputs: Sequence[Value], *, scale: float) -> Value:
    require(isinstance(inputs, list) and len(inputs) == 2, "it takes two tensors")
    shortcut, residual = inputs
    return shortcut + residual * scale


@lowers("LayerScale")
def layer_scale(x: Value, *, node: Call, init_values: float, projection_dim: int) -> Value:
    require(len(node.layer.weights) == 1, "it needs one weight", MISFIT_HINT)
    (name,) = node.layer.weights
    return x * node.weight(name, [projection_dim])


@lowers("StochasticDepth")
def stochastic_depth(x: Value, *, drop_path_rate: float, training: Any = False) -> Value:
    require_inference(training and drop_path_rate)
    return x
