"""Fourier transforms and windows. A signal's last axis holds its real part, or both parts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from litesmith import nn, ops
from litesmith.formats.onnx.lowerings.precision import FLOAT
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import Value
from litesmith.ir.types import normalize_axis, static
from litesmith.nn.grids import column
from litesmith.ops.operands import axis_of, integer


@lowers("DFT")
def dft(
    x: Value,
    length: Value | None = None,
    axis_operand: Value | None = None,
    *,
    axis: int = -2,
    inverse: int = 0,
    onesided: int = 0,
) -> Value:
    axis = normalize_axis(axis, x.rank) if axis_operand is None else axis_of(axis_operand, x.rank)
    if length is None:
        count = static(x.shape[axis], "the length of a Fourier transform")
        count = 2 * (count - 1) if inverse and onesided else count
    else:
        count = integer(length, "the length")
    x = ops.move_axis(x, axis, -2)
    y = nn.dft(x, length=count, inverse=bool(inverse), onesided=bool(onesided))
    return ops.move_axis(y, -2, axis)


lowers_before(20, "DFT")(partial(dft, axis=1))


@lowers("STFT")
def stft(
    x: Value,
    step: Value,
    window: Value | None = None,
    length: Value | None = None,
    *,
    onesided: int = 1,
) -> Value:
    x = column(x) if x.rank == 2 else x
    if length is not None:
        size = integer(length, "the frame length")
    else:
        size = static(x.shape[1] if window is None else window.shape[0], "the frame length")
    hop = ops.as_size(ops.saturate(step))
    return nn.stft(x, window, frame_length=size, hop=hop, onesided=bool(onesided))


def cosine_window(
    weights: Sequence[float], size: Value, *, output_datatype: int = FLOAT, periodic: int = 1
) -> Value:
    window = nn.cosine_window(
        ops.as_size(ops.saturate(size)), weights=weights, periodic=bool(periodic)
    )
    return ops.cast(window, dtype_of(output_datatype))


lowers("HannWindow")(partial(cosine_window, (0.5, 0.5)))
lowers("BlackmanWindow")(partial(cosine_window, (0.42, 0.5, 0.08)))
lowers_before(29, "HammingWindow")(partial(cosine_window, (25 / 46, 21 / 46)))


@lowers("HammingWindow")
def hamming_window(
    size: Value,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: int = FLOAT,
    periodic: int = 1,
) -> Value:
    return cosine_window((alpha, beta), size, output_datatype=output_datatype, periodic=periodic)
