"""Operators that resample an image, or trade its space for batch or depth."""

from __future__ import annotations

from typing import Literal

import numpy as np

from litesmith.diagnostics.errors import require
from litesmith.ir import Array, Dim, Op, Type, Value, dims
from litesmith.ops.operands import require_positive, require_rank, sizes_in


class Resize(Op):
    kind: Literal["resize_bilinear", "resize_nearest_neighbor"]
    align_corners: bool = False
    half_pixel_centers: bool = False

    def infer(self, x: Value, size: Value) -> Type:
        require_rank(x, 4)
        exclusive = not (self.align_corners and self.half_pixel_centers)
        require(exclusive, "align_corners and half_pixel_centers exclude each other")
        sizes = sizes_in(size, "the new size", 2)
        require(0 not in (*sizes, *x.shape[1:3]), "an image's size must be positive")
        return x.type.with_shape((x.shape[0], *sizes, x.shape[3]))

    def evaluate(self, x: Array, size: Array) -> Array:
        for axis, new in zip((1, 2), size.tolist(), strict=True):
            old = x.shape[axis]
            half = np.float32(0.5 if self.half_pixel_centers else 0)
            if self.align_corners and new > 1:
                scale = np.float32(old - 1) / np.float32(new - 1)
            else:
                scale = np.float32(old) / np.float32(new)
            coordinates = (np.arange(new, dtype=np.float32) + half) * scale
            if self.kind == "resize_nearest_neighbor":
                rounding = 0.5 if self.align_corners else 0.0
                nearest = np.floor(coordinates.astype(float) + rounding).astype(int)
                x = np.take(x, nearest, axis, mode="clip")
            else:
                below = np.floor(coordinates - half)
                fraction = (coordinates - half - below).reshape(-1, *[1] * (3 - axis))
                low, high = (np.take(x, below.astype(int) + i, axis, mode="clip") for i in (0, 1))
                x = low + (high - low) * fraction
        return x


class SpaceToDepth(Op):
    block: int

    def infer(self, x: Value) -> Type:
        require_rank(x, 4)
        batch, height, width, depth = x.shape
        sizes = (_divided(height, self.block), _divided(width, self.block))
        return x.type.with_shape((batch, *sizes, depth * self.block**2))

    def evaluate(self, x: Array) -> Array:
        (n, h, w, c) = x.shape
        b = self.block
        blocks = x.reshape(n, h // b, b, w // b, b, c).swapaxes(2, 3)
        return blocks.reshape(n, h // b, w // b, b * b * c)


class DepthToSpace(Op):
    block: int

    def infer(self, x: Value) -> Type:
        require_rank(x, 4)
        (batch, height, width, depth) = x.shape
        b = self.block
        return x.type.with_shape((batch, height * b, width * b, _divided(_divided(depth, b), b)))

    def evaluate(self, x: Array) -> Array:
        (n, h, w, c) = x.shape
        b = self.block
        blocks = x.reshape(n, h, w, b, b, c // b // b).swapaxes(2, 3)
        return blocks.reshape(n, h * b, w * b, c // b // b)


class SpaceToBatch(Op):
    """Pad the axes after the batch, then make a batch entry of each offset within a block."""

    block: tuple[int, ...]

    def infer(self, x: Value, paddings: Value) -> Type:
        spaces = _spatial_axes(x, self.block, paddings)
        sizes = [_divided(size + margins, block) for size, block, margins in spaces]
        batch = x.shape[0] * dims.product(self.block)
        return x.type.with_shape((batch, *sizes, *x.shape[len(sizes) + 1 :]))

    def evaluate(self, x: Array, paddings: Array) -> Array:
        x = np.pad(x, [(0, 0), *paddings, *[(0, 0)] * (x.ndim - 1 - len(paddings))])
        return np.concatenate([x[part] for part in _offsets(self.block)])


class BatchToSpace(Op):
    """The inverse of SpaceToBatch."""

    block: tuple[int, ...]

    def infer(self, x: Value, crops: Value) -> Type:
        sizes = [
            size * block - margins for size, block, margins in _spatial_axes(x, self.block, crops)
        ]
        require(all(s >= 0 for s in sizes if isinstance(s, int)), "the crops exceed the size")
        batch = _divided(x.shape[0], int(np.prod(self.block)))
        return x.type.with_shape((batch, *sizes, *x.shape[len(sizes) + 1 :]))

    def evaluate(self, x: Array, crops: Array) -> Array:
        offsets = _offsets(self.block)
        pieces = np.split(x, len(offsets))
        shape = np.array(pieces[0].shape)
        shape[1 : len(crops) + 1] *= self.block
        result = np.empty(shape, x.dtype)
        for part, piece in zip(offsets, pieces, strict=True):
            result[part] = piece
        kept = slice(None), *(slice(before, -after or None) for before, after in crops)
        return result[kept]


def _divided(size: Dim, block: int) -> Dim:
    require_positive([block], "the block size")
    if isinstance(size, int):
        require(size % block == 0, f"size {size} does not divide by the block size {block}")
    return size // block


def _spatial_axes(x: Value, block: tuple[int, ...], margins: Value) -> list[tuple[Dim, int, Dim]]:
    """The size, block size and total margin of each spatial axis."""
    require_positive(block, "the block sizes")
    require(x.rank > len(block), f"{x.type} has too few axes for {len(block)} block sizes")
    require(margins.shape == (len(block), 2), f"the margins must have the shape [{len(block)}, 2]")
    sizes = sizes_in(margins, "the margins")
    return [(x.shape[i + 1], b, sizes[2 * i] + sizes[2 * i + 1]) for i, b in enumerate(block)]


def _offsets(block: tuple[int, ...]) -> list[tuple[slice, ...]]:
    """For each offset within a block, the index that takes that element of every block."""
    return [
        (slice(None), *(slice(start, None, b) for start, b in zip(offset, block, strict=True)))
        for offset in np.ndindex(block)
    ]
