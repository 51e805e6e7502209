"""Window functions for spectra."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.formats.pytorch.lowerings.tensors.factories import MAX_RANGE
from litesmith.ir import Value, constant
from litesmith.ir.types import FLOAT32
from litesmith.nn.grids import arange, number
from litesmith.ops.operands import integer


@lowers("hann_window")
def hann(size: ops.Size, *, periodic: bool = True, dtype: Any) -> Value:
    return _window(partial(nn.cosine_window, weights=[0.5, 0.5]), size, periodic)


@lowers("hamming_window")
def hamming(
    size: ops.Size, *, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, dtype: Any
) -> Value:
    return _window(partial(nn.cosine_window, weights=[alpha, beta]), size, periodic)


@lowers("blackman_window")
def blackman(size: ops.Size, *, periodic: bool = True, dtype: Any) -> Value:
    return _window(partial(nn.cosine_window, weights=[0.42, 0.5, 0.08]), size, periodic)


@lowers("bartlett_window")
def bartlett(size: ops.Size, *, periodic: bool = True, dtype: Any) -> Value:
    return _window(_triangular, size, periodic)


@lowers("kaiser_window")
def kaiser(size: ops.Size, *, periodic: bool = True, beta: float = 12.0, dtype: Any) -> Value:
    length = integer(number(size), "the window's length")
    require(length <= MAX_RANGE, f"the window has over {MAX_RANGE} elements")
    return constant(np.kaiser(length + (periodic and length > 1), beta)[:length], FLOAT32)


def _triangular(size: ops.Size, *, periodic: bool) -> Value:
    period = number(size, FLOAT32) - (0 if periodic else 1)
    return 1 - abs(arange(size, FLOAT32) * 2 / period - 1)


def _window(function: Callable[..., Value], size: ops.Size, periodic: bool) -> Value:
    """Every window of one element is 1."""
    return ops.select(ops.equal(size, 1), 1, function(size, periodic=periodic))
