"""Random tensors. LiteRT draws them anew in each run, from its own generator."""

from __future__ import annotations

from typing import Any, Literal

from litesmith import ops
from litesmith.diagnostics.notices import warn
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_tensor
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32

UNSEEDED = (0, 0)


@lowers("rand")
def uniform(sizes: list[ops.Size], *_: Any) -> Value:
    return _draw("random_uniform", ops.vector(sizes))


@lowers("randn")
def standard_normal(sizes: list[ops.Size], *_: Any) -> Value:
    return _draw("random_standard_normal", ops.vector(sizes))


@lowers("rand_like")
def uniform_like(x: Value, *_: Any) -> Value:
    return uniform(ops.sizes_of(x))


@lowers("randn_like")
def standard_normal_like(x: Value, *_: Any) -> Value:
    return standard_normal(ops.sizes_of(x))


@lowers("uniform")
def uniform_between(x: Value, low: float, high: float) -> Value:
    return uniform_like(x) * (high - low) + low


@lowers("normal.default")
def normal_like(x: Value, mean: float, deviation: float) -> Value:
    return standard_normal_like(x) * deviation + mean


@lowers("normal")
def normal(mean: Scalar, deviation: Scalar) -> Value:
    center = as_tensor(mean, FLOAT32)
    scale = as_tensor(deviation, FLOAT32)
    shape = ops.BroadcastShapes()(ops.shape_of(center), ops.shape_of(scale))
    return _draw("random_standard_normal", shape) * scale + center


@lowers("normal.float_float")
def normal_of_sizes(mean: float, deviation: float, sizes: list[ops.Size], *_: Any) -> Value:
    return standard_normal(sizes) * deviation + mean


def _draw(kind: Literal["random_uniform", "random_standard_normal"], shape: Value) -> Value:
    warn("the model draws random numbers, which will differ from PyTorch's")
    return ops.Random(kind, UNSEEDED)(shape)
