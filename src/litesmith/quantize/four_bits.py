"""Rounds a dense layer's weights to four bits, in the forms that LiteRT's kernels run correctly.

The work is done on the transposed matrix, in which the weights of one input lie together.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from litesmith.ir import Array, Constant, Quantization, Type
from litesmith.ir.constants import BlockQuantized
from litesmith.ir.rows import row_blocks
from litesmith.ir.types import FLOAT16, FLOAT32, INT4, INT8, static_shape
from litesmith.quantize.weights import largest_in

BLOCK = 32  # weights that share a scale
MIN_BLOCKWISE_ROWS = 4  # with fewer, LiteRT's own kernel ignores the blocks' scales
HIGHEST = 7
DAMPING = 0.01  # the share of the gram's mean diagonal that is added to its diagonal
SHRINKAGE = 0.25  # and the share of each diagonal entry, since few samples overstate correlations
PANEL = 8 * BLOCK  # inputs that receive all earlier errors in one matrix product
SEARCHED = 1 << 16  # weights that are searched at a time, so that they stay in the cache
AT_ONCE = 1 << 23  # weights that are rounded at a time, since rows do not depend on each other

# Puts an array away, and returns the function that fetches it.
Keeper = Callable[[Array], Callable[[], Array]]


class _Blocks:
    """A float16 scale for each block of a row. XNNPACK refuses scales that are not positive."""

    lowest = -8
    ratios = np.linspace(0.7, 1.15, 19, dtype=FLOAT32)  # to the finest scale that clips nothing
    min_scale = 2.0**-24
    max_scale = 255 * 2.0**8

    def stored(self, scales: Array) -> Array:
        """Keep eight significant bits, since XNNPACK converts the scales to bfloat16."""
        bits = np.clip(scales, self.min_scale, self.max_scale).view(np.uint32)
        rounded: Array = ((bits + 0x8000) & 0xFFFF0000).view(FLOAT32)
        return rounded.astype(FLOAT16).astype(FLOAT32)


class _Rows:
    """A float32 scale for each row. LiteRT's own kernel for these misreads the level -8."""

    lowest = -7
    ratios = np.linspace(0.3, 1.1, 33, dtype=FLOAT32)
    min_scale = 2.0**-100
    max_scale = 2.0**100

    def stored(self, scales: Array) -> Array:
        return np.asarray(np.clip(scales, self.min_scale, self.max_scale))


def _in_memory(array: Array) -> Callable[[], Array]:
    return lambda: array


def four_bit_weights(
    weights: Constant, gram: Array | None, in_blocks: bool = True, keep: Keeper = _in_memory
) -> Constant | None:
    """The float32 [out, in] matrix in four bits, or None if no scales can represent it.

    `gram` is the sum of x^T x over the layer's inputs. With it, the error of the layer's results is
    minimized, and otherwise that of the weights.
    """
    rows, width = static_shape(weights.shape)
    has_blocks = in_blocks and width % BLOCK == 0 and rows >= MIN_BLOCKWISE_ROWS
    layout = _Blocks() if has_blocks else _Rows()
    if not (weights.size and _fits(weights, layout)):
        return None
    size = BLOCK if has_blocks else width
    rounded: Callable[[Array], tuple[Array, Array]] = partial(_round_to_nearest, layout=layout)
    if gram is not None and np.isfinite(gram).all() and gram.diagonal().max() > 0:
        order = _largest_first(gram.diagonal(), size)
        rounded = partial(_round_with_feedback, layout, order, *_factorized(gram, order))
    levels = np.empty((rows, width), INT8)
    scales = np.empty((rows, width // size), FLOAT32)
    for part, block in row_blocks(weights, AT_ONCE):
        levels[part], scales[part] = (each.T for each in rounded(np.ascontiguousarray(block.T)))
    source = partial(_unpacked, keep(_packed(levels)), (rows, width))
    if has_blocks:
        stored = Constant(Type(FLOAT16, scales.shape), keep(scales.astype(FLOAT16)))
        stored.origins = ()  # they are no weights of the source
        result = BlockQuantized(Constant(Type(INT4, weights.shape), source), stored)
        return result.made_from(weights)
    quantization = Quantization(tuple(scales[:, 0].tolist()), (0,) * rows)
    return Constant(Type(INT4, weights.shape, quantization), source).made_from(weights)


def _fits(weights: Constant, layout: _Blocks | _Rows) -> bool:
    """Whether the largest weight is finite, and has a scale of at least four significant bits."""
    scale = float(largest_in(weights, None)[0]) / HIGHEST
    return scale == 0 or 8 * layout.min_scale <= scale <= layout.max_scale


def _round_to_nearest(columns: Array, layout: _Blocks | _Rows) -> tuple[Array, Array]:
    """The levels as [in, out], and the scales as [blocks, out]."""
    size = BLOCK if isinstance(layout, _Blocks) else len(columns)
    blocks = columns.reshape(-1, size, columns.shape[1])
    scales = np.stack([_best_scales(block, np.ones(size, FLOAT32), layout) for block in blocks])
    levels = _nearest(blocks / scales[:, None], layout.lowest)
    return levels.astype(INT8).reshape(columns.shape), scales


def _round_with_feedback(
    layout: _Blocks | _Rows, order: Array, feedback: Array, importance: Array, columns: Array
) -> tuple[Array, Array]:
    """Round one input's weights at a time, and let later inputs make up for the error (GPTQ).

    Returns the levels as [in, out], and the scales as [blocks, out].
    """
    size = BLOCK if isinstance(layout, _Blocks) else len(columns)
    errors = columns[order]  # each weight is replaced by its error once it is rounded
    levels = np.empty(columns.shape, INT8)
    scales = np.empty((len(columns) // size, columns.shape[1]), FLOAT32)
    if isinstance(layout, _Rows):
        scale = scales[0] = _best_scales(errors, importance, layout)
    for start in range(0, len(columns), BLOCK):
        panel = start - start % PANEL
        if start == panel:
            from_panels = feedback[panel : panel + PANEL, :panel] @ errors[:panel]
        block = slice(start, start + BLOCK)
        carried = feedback[block, panel:start] @ errors[panel:start]
        carried += from_panels[start - panel : start - panel + BLOCK]
        if isinstance(layout, _Blocks):
            # These weights would be best if the block itself had no rounding error.
            ideal = errors[block] + np.linalg.inv(feedback[block, block]) @ carried
            scale = _best_scales(ideal, importance[block], layout)
            scales[order[start] // BLOCK] = scale
        for index, earlier in enumerate(carried, start):
            target = errors[index] + earlier + feedback[index, start:index] @ errors[start:index]
            level = _nearest(target / scale, layout.lowest)
            levels[order[index]] = level
            errors[index] -= level * scale
    return levels, scales


def _largest_first(energies: Array, size: int) -> Array:
    """An order that keeps blocks together. Large inputs lead, so that most others follow them."""
    blocks = energies.reshape(-1, size)
    indices = np.argsort(-blocks, axis=1, kind="stable") + size * np.arange(len(blocks))[:, None]
    return np.asarray(indices[np.argsort(-blocks.max(axis=1), kind="stable")].reshape(-1))


def _factorized(gram: Array, order: Array) -> tuple[Array, Array]:
    """Factorize the damped gram as F^T D F, with F unit lower triangular. Returns F and D.

    F[i, j] is the share of input j's error that input i takes on, which needs no inverse.
    D is what remains of the gram's diagonal: the cost of an error that later inputs cannot undo.
    """
    backwards = order[::-1]
    matrix = gram[backwards].take(backwards, axis=1)
    matrix /= matrix.diagonal().mean(dtype=np.float64)
    factor = matrix.astype(FLOAT32, copy=False)  # the damping makes that precise enough
    np.fill_diagonal(factor, factor.diagonal() * (1 + SHRINKAGE) + DAMPING)
    _cholesky_in_place(factor)
    roots = factor.diagonal().copy()
    factor /= roots
    return np.ascontiguousarray(factor[::-1, ::-1]).T, roots[::-1] ** 2


def _cholesky_in_place(matrix: Array) -> None:
    """By panels of columns, since NumPy would make three copies in float64."""
    for start in range(0, len(matrix), PANEL):
        panel = slice(start, start + PANEL)
        rest = matrix[start:, panel] - matrix[start:, :start] @ matrix[panel, :start].T
        corner = np.linalg.cholesky(rest[:PANEL])
        matrix[:start, panel] = 0
        matrix[panel, panel] = corner
        matrix[panel.stop :, panel] = rest[PANEL:] @ np.linalg.inv(corner).T


def _best_scales(block: Array, importance: Array, layout: _Blocks | _Rows) -> Array:
    """For each output of an [in, out] block, the scale with the least weighted squared error."""
    step = max(SEARCHED // len(block), 1)
    parts = (block[:, start : start + step] for start in range(0, block.shape[1], step))
    return np.concatenate([_search(part, importance, layout) for part in parts])


def _search(block: Array, importance: Array, layout: _Blocks | _Rows) -> Array:
    unclipped = np.maximum(block.max(axis=0) / HIGHEST, block.min(axis=0) / layout.lowest)
    unclipped = np.maximum(unclipped, layout.min_scale)
    candidates = layout.stored(layout.ratios[:, None] * unclipped)
    losses = np.empty_like(candidates)
    for scales, loss in zip(candidates, losses, strict=True):
        misses = block / scales
        misses -= _nearest(misses, layout.lowest)
        misses *= misses
        loss[:] = importance @ misses
    losses *= (candidates / unclipped) ** 2
    return np.asarray(candidates[losses.argmin(axis=0), np.arange(block.shape[1])])


def _nearest(numbers: Array, lowest: int) -> Array:
    levels: Array = np.rint(numbers)
    levels.clip(lowest, HIGHEST, out=levels)
    return levels


def _packed(levels: Array) -> Array:
    """Two levels to a byte."""
    halves = levels.reshape(-1).view(np.uint8)
    packed: Array = halves[::2] & 15
    packed[: len(halves) // 2] |= halves[1::2] << 4
    return packed


def _unpacked(fetch: Callable[[], Array], shape: tuple[int, int]) -> Array:
    packed = fetch()
    halves = np.stack([packed << 4, packed], axis=1).view(INT8)
    halves >>= 4  # which extends the sign
    return np.asarray(halves.reshape(-1)[: shape[0] * shape[1]].reshape(shape))
