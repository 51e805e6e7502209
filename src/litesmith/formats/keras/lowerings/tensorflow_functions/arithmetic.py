"""Elementwise functions, activations and casts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from litesmith import nn, ops
from litesmith.formats.keras.dtypes import dtype_named
from litesmith.formats.keras.lowerings.operations import arithmetic, layers
from litesmith.formats.keras.lowerings.operations.promotion import Axes, axes_of, tensor
from litesmith.formats.keras.lowerings.registry import OPERATIONS
from litesmith.formats.keras.lowerings.tensorflow_functions.table import define, function, same_type
from litesmith.ir import Value
from litesmith.ir.types import BOOL, FLOAT32, is_integer

# The functions that Keras 3 has too. Most names in `tf.math` follow from Keras's.
_UNARY = {
    f"math.{name}": name.capitalize()
    for name in (
        *("abs", "ceil", "cos", "cosh", "erf", "erfc", "erfinv", "exp", "expm1", "floor"),
        *("lgamma", "log", "log1p", "negative", "reciprocal", "round", "rsqrt", "sigmoid"),
        *("sign", "sin", "sinh", "softplus", "sqrt", "square", "tan", "tanh"),
    )
}
_UNARY |= {f"math.a{name}": f"Arc{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")}
_UNARY |= {f"math.is_{name}": f"Is{name}" for name in ("finite", "inf", "nan")}
_UNARY |= {f"nn.{name}": name.title() for name in ("elu", "relu", "relu6", "selu", "softsign")}
_UNARY |= {"math.log_sigmoid": "LogSigmoid", "math.logical_not": "LogicalNot", "math.rint": "Round"}
_UNARY |= {"identity": "Copy", "stop_gradient": "Copy"}
_BINARY = {
    f"math.{name}": name.title().replace("_", "")
    for name in (
        *("add", "divide_no_nan", "equal", "greater", "greater_equal", "less", "less_equal"),
        *("logical_and", "logical_or", "logical_xor", "maximum", "minimum", "multiply"),
        *("not_equal", "subtract"),
    )
}
_BINARY |= {"__operators__.add": "Add", "math.floormod": "Mod", "math.pow": "Power"}


def _binary(operation: Callable[[Value, Value], Value], /, x: Any, y: Any) -> Value:
    return operation(*same_type(x, y))


def _true_divide(x: Value, y: Value) -> Value:
    """Integers of more than 16 bits give float64."""
    if is_integer(x.dtype):
        x, y = (
            ops.cast(z, np.dtype(np.float64) if z.dtype.itemsize > 2 else FLOAT32) for z in (x, y)
        )
    return x / y


def _on_channels(x: Value, bias: Any, data_format: str | None) -> Value:
    is_first = (data_format or "").startswith("NC")
    return layers.spread(bias, x, [1 if is_first else x.rank - 1])


define({name: OPERATIONS[kind] for name, kind in _UNARY.items()})
define({name: partial(_binary, OPERATIONS[kind]) for name, kind in _BINARY.items()})
define(
    {
        "__operators__.eq": lambda x, other: _binary(ops.equal, x, other),
        "__operators__.ne": lambda x, other: _binary(ops.not_equal, x, other),
        "math.add_n": lambda inputs: reduce(ops.add, same_type(*inputs)),
        "math.atan2": lambda y, x: _binary(ops.atan2, y, x),
        "math.divide math.truediv": partial(_binary, _true_divide),
        "math.floordiv compat.v1.floor_div": partial(_binary, ops.floor_div),
        "math.scalar_mul compat.v1.math.scalar_mul": lambda scalar, x: _binary(ops.mul, scalar, x),
        "math.squared_difference": partial(_binary, ops.squared_difference),
        "realdiv": partial(_binary, ops.div),
        "cast": lambda x, dtype: tensor(x, dtype_named(dtype)),
        "dtypes.saturate_cast": lambda x, dtype: arithmetic.saturate_cast(x, dtype=dtype),
        "ensure_shape": lambda x, shape=None: x,
        "nn.bias_add": lambda x, bias, data_format=None: x + _on_channels(x, bias, data_format),
        "nn.gelu": lambda x, approximate=False: nn.gelu(x, approximate=approximate),
        "nn.leaky_relu": lambda x, alpha=0.2: nn.leaky_relu(x, alpha=float(alpha)),
        "nn.silu": lambda x, beta=1.0: nn.swish(x, alpha=float(beta)),
        "nn.softmax": lambda x, axis=-1: nn.softmax(x, axis=axis),
        "nn.log_softmax": lambda x, axis=-1: nn.log_softmax(x, axis=axis),
    }
)


@function("convert_to_tensor")
def convert(value: Any, dtype: str | None = None, dtype_hint: str | None = None) -> Value:
    return tensor(value, dtype_named(dtype) if dtype else None)


@function("clip_by_value")
def clip(t: Any, clip_value_min: Any, clip_value_max: Any) -> Value:
    x, low, high = same_type(t, clip_value_min, clip_value_max)
    return arithmetic.clip(x, x_min=low, x_max=high)


@function("where")
def where(condition: Any, x: Any = None, y: Any = None) -> Value:
    if x is None and y is None:
        return ops.NonZero()(tensor(condition))
    return ops.select(tensor(condition, BOOL), *same_type(x, y))


@function("compat.v1.where")
def where_by_rows(condition: Any, x: Any = None, y: Any = None) -> Value:
    """A vector of conditions chooses whole rows."""
    chosen = tensor(condition)
    if x is not None and chosen.rank == 1:
        chosen = ops.expand_dims(chosen, *range(1, tensor(x).rank))
    return where(chosen, x, y)


@function("math.l2_normalize")
def l2_normalize(x: Value, axis: Axes = None, epsilon: float = 1e-12, dim: Axes = None) -> Value:
    return nn.l2_normalize(x, axes=axes_of(x, dim if axis is None else axis), least_square=epsilon)


@function("nn.batch_normalization")
def batch_norm(
    x: Value,
    mean: Any,
    variance: Any,
    variance_epsilon: float,
    offset: Any = None,
    scale: Any = None,
) -> Value:
    return layers.batch_norm(x, mean, variance, offset, scale, axis=-1, epsilon=variance_epsilon)
