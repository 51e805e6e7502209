"""Operators that slide a window over the axes between batch and channels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from litesmith.diagnostics.errors import Misfit, require
from litesmith.ir import Array, Dim, Op, Shape, Type, Value, dims
from litesmith.ir.types import static, static_shape, unify_shapes
from litesmith.ops.linear import Weighted
from litesmith.ops.operands import require_positive, require_rank, sizes_in
from litesmith.ops.reductions import extremes

Padding: TypeAlias = Literal["same", "valid"]
Ints: TypeAlias = tuple[int, ...]


class Sliding(Op):
    """The base of convolutions and pools, with the geometry of their window."""

    strides: Ints
    dilations: Ints
    padding: Padding

    def extents(self, window: Sequence[int]) -> list[int]:
        """How far the dilated window reaches along each axis."""
        return [(size - 1) * rate + 1 for size, rate in zip(window, self.dilations, strict=True)]

    def output_sizes(self, sizes: Sequence[Dim], window: Sequence[int]) -> Shape:
        require_positive((*self.strides, *self.dilations, *window), "strides, rates and windows")
        if self.padding == "valid":
            sizes = [
                size - extent + 1 for size, extent in zip(sizes, self.extents(window), strict=True)
            ]
            fits = all(size >= 0 for size in sizes if isinstance(size, int))
            if not fits:
                raise Misfit("the window is larger than the input")
        return tuple(map(dims.ceil_divide, sizes, self.strides))

    def same_padding(self, sizes: Sequence[Dim], window: Sequence[int]) -> list[tuple[Dim, Dim]]:
        """What "same" adds before and after each axis."""
        totals = [
            dims.maximum((dims.ceil_divide(size, stride) - 1) * stride + extent - size, 0)
            for size, stride, extent in zip(sizes, self.strides, self.extents(window), strict=True)
        ]
        return [(total // 2, total - total // 2) for total in totals]

    def padded(self, x: Array, window: Sequence[int], filler: float = 0) -> Array:
        if self.padding == "valid":
            return x
        amounts = [static_shape(pair) for pair in self.same_padding(x.shape[1:-1], window)]
        return np.pad(x, [(0, 0), *amounts, (0, 0)], constant_values=filler)

    def taps(self, sizes: Sequence[int], window: Ints) -> Iterator[tuple[Ints, tuple[slice, ...]]]:
        """Each position in the window, with the part of the padded input that passes under it."""
        counts = static_shape(self.output_sizes(sizes, window))
        for tap in np.ndindex(window):
            per_axis = zip(tap, self.dilations, self.strides, counts, strict=True)
            yield tap, (slice(None), *(slice(t * d, t * d + n * s, s) for t, d, s, n in per_axis))


class Convolution(Sliding, Weighted):
    def window(self, weights: Value) -> Ints:
        return static_shape(weights.shape[1:-1], "the window's size")

    def infer(self, x: Value, weights: Value, bias: Value) -> Type:
        require_rank(x, len(self.strides) + 2)
        require_rank(weights, x.rank, "the filter")
        self.check_channels(x.shape[-1], weights)
        sizes = self.output_sizes(x.shape[1:-1], self.window(weights))
        return Type(x.dtype, (x.shape[0], *sizes, self.output_channels(x, weights, bias)))

    def check_channels(self, channels: Dim, weights: Value) -> None:
        raise NotImplementedError


class Conv(Convolution):
    """The weights are [out, *window, in]. With more input channels than `in`, it is grouped."""

    def check_channels(self, channels: Dim, weights: Value) -> None:
        outputs = static(weights.shape[0])
        inputs = static(weights.shape[-1])
        if isinstance(channels, int):
            fits = 0 < inputs <= channels and channels % inputs == 0
            if not fits:
                raise Misfit(f"the filter takes {inputs} channels, but the input has {channels}")
            require(outputs % (channels // inputs) == 0, "the filters do not divide into groups")

    def evaluate(self, x: Array, weights: Array, bias: Array) -> Any:
        window = weights.shape[1:-1]
        groups = x.shape[-1] // weights.shape[-1]
        padded = self.padded(x, window)
        grouped = padded.reshape(*padded.shape[:-1], groups, weights.shape[-1])
        filters = np.moveaxis(weights, 0, -1).reshape(*weights.shape[1:], groups, -1)
        total: Any = sum(
            np.einsum("...gi,igo->...go", grouped[part], filters[tap])
            for tap, part in self.taps(x.shape[1:-1], window)
        )
        return total.reshape(*total.shape[:-2], len(weights)) + bias


class Conv3D(Convolution):
    """The weights are [*window, in, out], as LiteRT has them."""

    weights_output_axis = -1

    def window(self, weights: Value) -> Ints:
        return static_shape(weights.shape[:-2], "the window's size")

    def check_channels(self, channels: Dim, weights: Value) -> None:
        dims.unify(channels, weights.shape[-2], "the input's and the filter's channels")

    def evaluate(self, x: Array, weights: Array, bias: Array) -> Any:
        conv = Conv(self.strides, self.dilations, self.padding)
        return conv.evaluate(x, np.moveaxis(weights, -1, 0), bias)


class DepthwiseConv(Convolution):
    """The weights are [1, *window, in * multiplier]."""

    weights_output_axis = -1

    def check_channels(self, channels: Dim, weights: Value) -> None:
        inputs = static(channels, "the number of channels")
        require(inputs and static(weights.shape[-1]) % inputs == 0, "the filter's channels differ")

    def evaluate(self, x: Array, weights: Array, bias: Array) -> Any:
        conv = Conv(self.strides, self.dilations, self.padding)
        return conv.evaluate(x, weights.swapaxes(0, -1), bias)


class TransposedConv(Sliding, Weighted):
    """The gradient of a convolution whose input has `shape`. The weights are [out, *window, in]."""

    data_positions = (0, 1, 2)

    def window(self, weights: Value) -> Ints:
        return static_shape(weights.shape[1:-1], "the window's size")

    def infer(self, x: Value, weights: Value, bias: Value, shape: Value) -> Type:
        require_rank(x, len(self.strides) + 2)
        require_rank(weights, x.rank, "the filter")
        batch, *sizes, channels = sizes_in(shape, "the output's shape", x.rank)
        forward = self.output_sizes(sizes, self.window(weights))
        unify_shapes((batch, *forward, weights.shape[-1]), x.shape)
        channels = dims.unify(channels, self.output_channels(x, weights, bias))
        return Type(x.dtype, (dims.unify(x.shape[0], batch), *sizes, channels))

    def evaluate(self, x: Array, weights: Array, bias: Array, shape: Array) -> Any:
        window = weights.shape[1:-1]
        sizes = shape[1:-1].tolist()
        inside = self.padded(np.ones(shape, bool), window)
        total = np.zeros(inside.shape, x.dtype)
        for tap, part in self.taps(sizes, window):
            total[part] += x @ np.moveaxis(weights, 0, -1)[tap]
        return total[inside].reshape(shape) + bias


class TransposedConv3D(TransposedConv):
    """The weights are [*window, out, in], as LiteRT has them. Only targets use it."""

    weights_output_axis = -2

    def window(self, weights: Value) -> Ints:
        return static_shape(weights.shape[:-2], "the window's size")

    def evaluate(self, x: Array, weights: Array, bias: Array, shape: Array) -> Any:
        return super().evaluate(x, np.moveaxis(weights, -2, 0), bias, shape)


class Pool(Sliding):
    """Padding is not counted in the maximum or the average."""

    kind: Literal["max_pool", "average_pool", "l2_pool"]
    window: Ints

    def infer(self, x: Value) -> Type:
        require_rank(x, len(self.window) + 2)
        sizes = self.output_sizes(x.shape[1:-1], self.window)
        return x.type.with_shape((x.shape[0], *sizes, x.shape[-1]))

    def evaluate(self, x: Array) -> Any:
        def windows(array: Array, filler: float) -> list[Array]:
            padded = self.padded(array, self.window, filler)
            return [padded[part] for _, part in self.taps(x.shape[1:-1], self.window)]

        if self.kind == "max_pool":
            return np.max(windows(x, extremes(x.dtype)[0]), 0)
        counts = np.sum(windows(np.ones_like(x), 0), 0)
        if self.kind == "l2_pool":
            return np.sqrt(np.sum(windows(x * x, 0), 0) / counts)
        return np.sum(windows(x, 0), 0) / counts
