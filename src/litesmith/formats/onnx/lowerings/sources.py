"""Constants, ranges and random numbers."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings.precision import FLOAT, precision_for
from litesmith.formats.onnx.lowerings.registry import lowers
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import (
    FLOAT32,
    INT64,
    STRING,
)


@lowers("Constant")
def given_constant(
    *,
    sparse_value: Value | None = None,
    value: Value | None = None,
    value_float: float | None = None,
    value_floats: tuple[float, ...] | None = None,
    value_int: int | None = None,
    value_ints: ops.Ints | None = None,
    value_string: str | None = None,
    value_strings: tuple[bytes, ...] | None = None,
) -> Value:
    found = [tensor for tensor in (value, sparse_value) if tensor is not None]
    literals = [
        (value_float, FLOAT32),
        (value_floats, FLOAT32),
        (value_int, INT64),
        (value_ints, INT64),
        (None if value_string is None else value_string.encode(), STRING),
        (value_strings, STRING),
    ]
    found += [constant(literal, dtype) for literal, dtype in literals if literal is not None]
    require(len(found) == 1, "it needs exactly one attribute, such as 'value'")
    return found[0]


@lowers("ConstantOfShape")
def fill(shape: Value, *, value: Value | None = None) -> Value:
    filler = constant(0.0) if value is None else ops.reshape(value, [])
    return ops.broadcast_to(filler, ops.saturate(shape))


@lowers("Range")
def range_(start: Value, limit: Value, step: Value, *, stash_type: int = FLOAT) -> Value:
    dtype = start.dtype
    precision = precision_for(dtype, "stash_type", stash_type)
    start, limit, step = (ops.widen(ops.reshape(x, []), precision) for x in (start, limit, step))
    return ops.cast(nn.progression(start, limit, step), dtype)


def _dtype_or_own(dtype: int | None, x: Value) -> DType:
    return x.dtype if dtype is None else dtype_of(dtype)


@lowers("EyeLike")
def eye(x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    rows, columns = ops.sizes_of(x)
    return nn.eye(rows, columns, offset=k, dtype=_dtype_or_own(dtype, x))


def _seeds(seed: float | None) -> tuple[int, int]:
    """To LiteRT, two zeros mean that there is no seed."""
    return (0, 0) if seed is None else (int(seed), 1)


def _uniform(shape: Value, low: float, high: float, seed: float | None) -> Value:
    return ops.Random("random_uniform", _seeds(seed))(shape) * (high - low) + low


def _normal(shape: Value, mean: float, scale: float, seed: float | None) -> Value:
    return ops.Random("random_standard_normal", _seeds(seed))(shape) * scale + mean


@lowers("RandomUniform")
def random_uniform(
    *,
    shape: ops.Ints,
    dtype: int = FLOAT,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
) -> Value:
    return ops.cast(_uniform(ops.vector(shape), low, high, seed), dtype_of(dtype))


@lowers("RandomUniformLike")
def random_uniform_like(
    x: Value,
    *,
    dtype: int | None = None,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
) -> Value:
    return ops.cast(_uniform(ops.shape_of(x), low, high, seed), _dtype_or_own(dtype, x))


@lowers("RandomNormal")
def random_normal(
    *,
    shape: ops.Ints,
    dtype: int = FLOAT,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Value:
    return ops.cast(_normal(ops.vector(shape), mean, scale, seed), dtype_of(dtype))


@lowers("RandomNormalLike")
def random_normal_like(
    x: Value,
    *,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Value:
    return ops.cast(_normal(ops.shape_of(x), mean, scale, seed), _dtype_or_own(dtype, x))
