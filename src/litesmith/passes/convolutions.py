"""Padding, dilation and grouping that a convolution's own options can express."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from litesmith import nn, ops
from litesmith.ir import Constant, Dim, Op, Operation, Value, constant
from litesmith.ops.operands import elements, is_all
from litesmith.rewrite import Effect, Miss, Outcome, RuleSet

rules = RuleSet()

_AVERAGES = ("average_pool", "l2_pool")


@rules.add(ops.Convolution, ops.Pool)
def pad_as_same(root: Operation[ops.Convolution | ops.Pool], x: Value, *rest: Value) -> Outcome:
    """Explicit padding that equals "same" padding becomes the kernel's option."""
    op = root.op
    if op.name in _AVERAGES or not _reads_padding(op, x):
        return None
    is_pool = isinstance(op, ops.Pool)
    window = op.window if isinstance(op, ops.Pool) else op.window(rest[0])
    source = _before_same_padding(op, window, x, ops.extremes(x.dtype)[0] if is_pool else 0)
    return replace(op, padding="same")(source, *rest) if isinstance(source, Value) else source


def _reads_padding(op: ops.Sliding, x: Value) -> bool:
    return op.padding == "valid" and isinstance(_past_reshape(x).op, ops.Pad)


def _before_same_padding(
    op: ops.Sliding, window: ops.Ints, x: Value, neutral: float
) -> Value | Miss | None:
    padded = _past_reshape(x)
    source, amounts, filler = padded.inputs
    pairs = _pairs(amounts)
    if padded is not x:  # a 1-D window slides over an image of one row, or of one column
        axes = [i for i in (1, 2) if x.shape == (*padded.shape[:i], 1, *padded.shape[i:])]
        if not axes or padded.rank != 3:
            return None
        source = ops.expand_dims(source, axes[0])
        pairs.insert(axes[0], (0, 0))
    if not is_all(filler, neutral):
        return Miss("the padding's value takes part in the result")
    if pairs != [(0, 0), *op.same_padding(source.shape[1:-1], window), (0, 0)]:
        return Miss('the amounts are not those of "same" padding')
    return source


@rules.add(ops.mul, effect=Effect.ROUNDING)
def average_without_padding(root: Operation[Op], x: Value, factors: Value) -> Outcome:
    """An average over zero padding that is scaled to leave the padding out is a "same" pool."""
    pooled = _past_reshape(x)
    op = pooled.op
    if not (isinstance(op, ops.Pool) and op.kind == "average_pool"):
        return None
    if not isinstance(factors, Constant) or not _reads_padding(op, pooled.inputs[0]):
        return None
    source = _before_same_padding(op, op.window, pooled.inputs[0], 0)
    if not isinstance(source, Value):
        return source
    space = [size for size in source.shape[1:-1] if isinstance(size, int)]
    is_line = x.shape in ((*pooled.shape[:i], *pooled.shape[i + 1 :]) for i in (1, 2))
    if len(space) < 2 or root.result.shape != x.shape or not (x is pooled or is_line):
        return None
    margins = [(0, 0), *op.same_padding(space, op.window), (0, 0)]
    shares = op.evaluate(np.pad(np.ones((1, *space, 1), np.float32), np.array(margins)))
    if not np.allclose(factors.array * shares.reshape(1, *x.shape[1:-1], 1), 1, 0, 5e-7):
        return Miss("the factors are not those that take the padding out")
    y = replace(op, padding="same")(source)
    return y if x is pooled else ops.regroup(y, [1, 2, 1])


@rules.add(ops.Pool)
def pad_with_zeros(root: Operation[ops.Pool], x: Value) -> Outcome:
    """A max pool after a ReLU is padded with zeros, the only value that XNNPACK pads with."""
    match x:
        case Value(
            ops.Pad(), [Value(ops.relu | ops.relu6) as source, Constant() as amounts, filler]
        ):
            if root.op.kind != "max_pool" or not is_all(filler, -np.inf):
                return None
            if (amounts.array >= np.array([1, *root.op.window, 1])[:, None]).any():
                return Miss("a window may see only the border")
            return root.op(ops.Pad()(source, amounts, constant(0, x.dtype)))
    return None


@rules.add(ops.Conv)
def groups_as_depthwise(
    root: Operation[ops.Conv], x: Value, weights: Value, bias: Value
) -> Outcome:
    """A convolution with a group for each channel is depthwise."""
    channels = x.shape[-1]
    if x.rank != 4 or weights.shape[-1] != 1 or not isinstance(channels, int) or channels == 1:
        return None
    depthwise = ops.DepthwiseConv(root.op.strides, root.op.dilations, root.op.padding)
    return depthwise(x, ops.transpose(weights, (3, 1, 2, 0)), bias)


@rules.add(ops.BatchToSpace)
def blocks_as_dilation(root: Operation[ops.BatchToSpace], x: Value, crops: Value) -> Outcome:
    """A convolution between SpaceToBatch and BatchToSpace is a dilated convolution."""
    block = root.op.block
    # A 1-D convolution is a 2-D one between two reshapes.
    conv = _past_reshape(x) if len(block) == 1 else x
    op = conv.op
    if not isinstance(op, ops.Convolution):
        return None
    inner, *parameters = conv.inputs
    batched = _past_reshape(inner) if len(block) == 1 else inner
    if batched.op != ops.SpaceToBatch(block) or batched.rank != len(block) + 2:
        return None
    if set(op.strides + op.dilations) != {1} or op.padding != "valid":
        return Miss("the convolution has its own strides, dilation or padding")
    source, paddings = batched.inputs
    margins = _differences(paddings, crops)
    if margins is None:
        return Miss("the padding less the crops is not a fixed, non-negative amount")
    padded = nn.pad_space(source, margins)
    if len(block) > 1:
        return replace(op, dilations=block)(padded, *parameters)
    for axis in (1, 2):
        shapes = [(*v.shape[:axis], 1, *v.shape[axis:]) for v in (batched, x)]
        if shapes == [inner.shape, conv.shape]:
            margins.insert(axis - 1, (0, 0))
            dilated = replace(op, dilations=(1, block[0]) if axis == 1 else (block[0], 1))
            padded = nn.pad_space(ops.expand_dims(source, axis), margins)
            return ops.squeeze(dilated(padded, *parameters), axis)
    return None


def _past_reshape(x: Value) -> Value:
    return x.inputs[0] if isinstance(x.op, ops.Reshape) else x


def _pairs(margins: Value) -> list[tuple[Dim | None, Dim | None]]:
    """What is known of the margins before and after each axis."""
    flat = elements(margins, "the margins")
    return list(zip(flat[::2], flat[1::2], strict=True))


def _differences(paddings: Value, crops: Value) -> list[tuple[int, int]] | None:
    """The padding minus the crops on each side of each axis, if all are fixed and not negative."""
    pairs = zip(elements(paddings, "the padding"), elements(crops, "the crops"), strict=True)
    left = [None if added is None or cut is None else added - cut for added, cut in pairs]
    fixed = [amount for amount in left if isinstance(amount, int) and amount >= 0]
    return list(zip(fixed[::2], fixed[1::2], strict=True)) if len(fixed) == len(left) else None


@rules.add(ops.Pool)
def pool_of_one(root: Operation[ops.Pool], x: Value) -> Outcome:
    """Pooling each pixel by itself changes nothing."""
    is_single = set(root.op.window + root.op.strides) == {1}
    return x if is_single and root.op.kind != "l2_pool" else None


@rules.add(ops.TransposedConv, effect=Effect.ROUNDING)
def blocks_by_depth_to_space(
    root: Operation[ops.TransposedConv], x: Value, weights: Value, bias: Value, shape: Value
) -> Outcome:
    """A transposed convolution whose windows tile the result becomes a depth-to-space.

    A 1x1 convolution makes a block of each pixel, so no shape has to be computed.
    """
    block = root.op.strides[0]
    if isinstance(shape, Constant) or not isinstance(weights, Constant) or x.rank != 4:
        return None
    if not root.op.strides == weights.shape[1:3] == (block, block) or set(root.op.dilations) != {1}:
        return Miss("the windows overlap, leave gaps, or are not square")
    if root.result.shape[1:3] != (x.shape[1] * block, x.shape[2] * block):
        return Miss("the result is not a whole number of blocks")
    filters = ops.regroup(ops.move_axis(weights, 0, 2), [3, 0, 0, 1])
    blocks = ops.Conv((1, 1), (1, 1), "valid")(x, filters, ops.Tile()(bias, [block * block]))
    return ops.DepthToSpace(block)(blocks) if block > 1 else blocks


@rules.add(ops.TransposedConv)
def output_shape_at_once(root: Operation[ops.TransposedConv], x: Value, *rest: Value) -> Outcome:
    """A transposed convolution's output shape is computed from its input's as one vector.

    Before:  stack(shape_of(x)[0], shape_of(x)[1] * 2, shape_of(x)[2] * 2, 8)
    After:   shape_of(x) * [1, 2, 2, 0] + [0, 0, 0, 8]
    """
    if not isinstance(rest[-1].op, ops.Stack | ops.Concat):
        return None
    if not all(isinstance(user.op, ops.TransposedConv) for user in rest[-1].users):
        return Miss("the same sizes are needed elsewhere")
    pairs = zip(root.result.shape, (1, *root.op.strides, 0), strict=True)
    gains = [0 if isinstance(size, int) else stride for size, stride in pairs]
    remainders = [
        new - old * gain for new, old, gain in zip(root.result.shape, x.shape, gains, strict=True)
    ]
    offsets = [remainder for remainder in remainders if isinstance(remainder, int)]
    if len(offsets) < x.rank:
        return Miss("the result's sizes do not follow from the input's")
    return root.op(x, *rest[:-1], ops.shape_of(x) * gains + offsets)
