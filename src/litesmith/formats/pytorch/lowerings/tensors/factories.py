"""Tensors that are made from a few numbers. The result's declared type stands for `dtype`."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_tensor, promoted
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.formats.pytorch.lowerings.tensors.arguments import declared_size
from litesmith.ir import Constant, DType, Value, constant
from litesmith.ir.types import FLOAT32, INT32, INT32_MAX, INT64, is_float, is_integer
from litesmith.nn.grids import arange, column, number

MAX_RANGE = 1 << 26  # elements that are computed before the model runs
_DOUBLE = np.dtype(np.float64)


@lowers("full")
def full(sizes: list[ops.Size], element: Scalar, *_: Any, node: TorchNode) -> Value:
    return ops.broadcast_to(_as_element(element, node), sizes)


@lowers("full_like", "fill")
def full_like(x: Value, element: Scalar, *_: Any, node: TorchNode) -> Value:
    return full(ops.sizes_of(x), element, node=node)


@lowers("new_full")
def new_full(x: Value, sizes: list[ops.Size], element: Scalar, *_: Any, node: TorchNode) -> Value:
    return full(sizes, element, node=node)


@lowers("scalar_tensor")
def scalar_tensor(element: Scalar, *_: Any, node: TorchNode) -> Value:
    return _as_element(element, node)


def _filled(element: int, sizes: list[ops.Size], *_: Any, node: TorchNode) -> Value:
    return full(sizes, element, node=node)


def _filled_like(element: int, x: Value, *_: Any, node: TorchNode) -> Value:
    return full_like(x, element, node=node)


def _new_filled(element: int, x: Value, sizes: list[ops.Size], *_: Any, node: TorchNode) -> Value:
    return full(sizes, element, node=node)


for _name, _element in {"zeros": 0, "ones": 1, "empty": 0}.items():
    LOWERINGS[_name] = partial(_filled, _element)
    LOWERINGS[f"{_name}_like"] = partial(_filled_like, _element)
    LOWERINGS[f"new_{_name}"] = partial(_new_filled, _element)
LOWERINGS["empty_strided"] = LOWERINGS["empty_permuted"] = LOWERINGS["empty"]
LOWERINGS["new_empty_strided"] = LOWERINGS["new_empty"]
LOWERINGS["zero"] = LOWERINGS["zeros_like"]


def _as_element(element: Scalar, node: TorchNode) -> Value:
    """The lowest float64 is a common mask, and must not become infinite in float32."""
    if isinstance(element, float) and math.isfinite(element) and node.meta.stored_as == "float64":
        element = float(np.clip(element, *ops.finite_extremes(FLOAT32)))
    return ops.reshape(as_tensor(element, node.dtype), [])


@lowers("arange.default")
def count_up(end: Scalar, *_: Any, node: TorchNode) -> Value:
    return progression(0, end, node=node)


@lowers("arange")
def progression(
    start: Scalar, end: Scalar, *, step: Scalar = 1, dtype: Any = None, node: TorchNode
) -> Value:
    bounds = [start, end, step]
    if not any(isinstance(bound, Value) for bound in bounds):
        return _fixed_progression(start, end, step, node)
    tensors = [as_tensor(bound) for bound in bounds]
    if any(is_float(x.dtype) for x in tensors):
        first, last, stride = promoted(*bounds, dtype=FLOAT32)
        count = ops.cast(ops.ceil((last - first) / stride), INT32)
        return first + arange(count, FLOAT32) * stride
    is_large = any(isinstance(bound, int) and abs(bound) > INT32_MAX for bound in bounds)
    is_wide = any(isinstance(bound, Value) and bound.dtype == INT64 for bound in bounds)
    first, last, stride = promoted(*bounds, dtype=INT64 if is_large or is_wide else INT32)
    if (length := declared_size(node, 0)) is not None:
        return first + arange(length, first.dtype) * stride
    return ops.Range()(first, last, stride)  # PyTorch also fails if the step leads away


def _fixed_progression(start: Any, end: Any, step: Any, node: TorchNode) -> Value:
    """As PyTorch does, this computes with 64 bits, and cuts fractions off first for integers."""
    length = declared_size(node, 0)
    if length is None:  # --shape has fixed a size that was dynamic
        length = math.ceil((end - start) / step)
    require(length <= MAX_RANGE, f"the range has over {MAX_RANGE} elements")
    if is_integer(node.dtype):
        start = int(start)
        step = int(step)
    return constant((start + np.arange(length) * step).astype(node.dtype))


@lowers("linspace")
def linspace(start: Scalar, end: Scalar, count: ops.Size, *_: Any, node: TorchNode) -> Value:
    if not is_integer(node.dtype):
        return _evenly_spaced(start, end, count, FLOAT32)
    first, last = promoted(start, end, dtype=node.dtype)
    spaced = _evenly_spaced(first, last, count, _DOUBLE)
    # LiteRT has no float64, and float32 could cut a number off to another integer.
    message = "it makes integers from bounds or a count that only a run knows"
    require(isinstance(spaced, Constant), message, "make floats, and round them")
    return spaced


@lowers("logspace")
def logspace(
    start: Scalar, end: Scalar, count: ops.Size, base: float, *_: Any, node: TorchNode
) -> Value:
    if not is_integer(node.dtype):
        exponents = ops.cast(_evenly_spaced(start, end, count, FLOAT32), FLOAT32)
        return ops.power(as_tensor(base, FLOAT32), exponents)
    return ops.power(as_tensor(base, _DOUBLE), linspace(start, end, count, node=node))


def _evenly_spaced(start: Scalar, end: Scalar, count: ops.Size, dtype: DType) -> Value:
    """The second half counts back from the end, so that the numbers are symmetric."""
    first, last = promoted(start, end, dtype=dtype)
    step = (last - first) / number(ops.maximum(count - 1, 1), dtype)
    if isinstance(step, Constant):  # PyTorch multiplies and adds with one rounding
        first, last, step = promoted(first, last, step, dtype=_DOUBLE)
    index = arange(count, step.dtype)
    back = number(count - 1, step.dtype) - index
    is_early = index < number(ops.maximum(count // 2, 1), step.dtype)
    return ops.select(is_early, first + index * step, last - back * step)


@lowers("eye")
def eye(n: ops.Size, *, m: ops.Size | None = None, dtype: Any, node: TorchNode) -> Value:
    return nn.eye(n, n if m is None else m, dtype=node.dtype)


@lowers("one_hot")
def one_hot(x: Value, count: ops.Size, *, node: TorchNode) -> Value:
    classes = ops.cast(x, INT32)
    if count == -1:
        count = ops.reduce_axes("max", classes, range(x.rank)) + 1
    return ops.cast(ops.equal(column(classes), arange(count)), node.dtype)


@lowers("fft_fftfreq")
def frequencies(count: ops.Size, spacing: float, *_: Any) -> Value:
    cycles = (arange(count) + count // 2) % count - count // 2
    return ops.cast(cycles, FLOAT32) / (number(count, FLOAT32) * spacing)


@lowers("fft_rfftfreq")
def positive_frequencies(count: ops.Size, spacing: float, *_: Any) -> Value:
    return arange(count // 2 + 1, FLOAT32) / (number(count, FLOAT32) * spacing)
