"""Nearest-neighbour upsampling that was written as repeats between reshapes."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Dim, Op, Operation, Value, dims
from litesmith.ir.types import FLOAT32
from litesmith.ops.operands import has_other_readers, is_all
from litesmith.rewrite import Outcome, RuleSet

rules = RuleSet()

# From pixel centres, no rounding of the scale can reach a neighbour.
_NEAREST = ops.Resize("resize_nearest_neighbor", half_pixel_centers=True)


@rules.add(ops.Reshape)
def repeats_as_upsampling(root: Operation[Op], x: Value, _: Value) -> Outcome:
    """Rows and pixels that are repeated between reshapes are a nearest resize."""
    if root.result.rank != 4 or x.dtype != FLOAT32 or x.is_shared:
        return None
    match _repeated(x):
        case Value(ops.Reshape(), [image, _]), [*repeats]:
            pass
        case Value() as image, [*repeats]:
            pass
        case _:
            return None
    if image.rank != 4 or not repeats or 0 in root.result.shape:
        return None
    width, channels = image.shape[2:]
    # A repeat counts as upsampling by how many of the source's elements lie after its axis.
    after_rows = width * channels
    after_pixels = channels
    height_factor = 1
    width_factor = 1
    for elements_after, count in repeats:
        if elements_after == after_rows:
            height_factor *= count
        elif elements_after == after_pixels:
            width_factor *= count
        else:
            return None
    grown = (image.shape[0], image.shape[1] * height_factor, width * width_factor, channels)
    return _upsampled(image, [height_factor, width_factor]) if grown == root.result.shape else None


def _repeated(x: Value) -> tuple[Value, list[tuple[Dim, int]]] | None:
    """The value that `x` repeats, with (elements after it, count) for each repeated axis."""
    match x:
        case Value(ops.Stack(axis), [source, *others]) if all(v is source for v in others):
            before = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        case Value(ops.Concat(), [source, *others]) if all(v is source for v in others):
            before = source.shape
        case Value(ops.Tile() | ops.BroadcastTo(), [source, _]) if source.rank == x.rank:
            before = source.shape
        case Value(ops.mul, [source, ones]) if source.rank == x.rank and is_all(ones, 1):
            before = source.shape
        case _:
            return None
    repeats = []
    for axis, (old, new) in enumerate(zip(before, x.shape, strict=True)):
        if old != new:
            if old != 1 or not isinstance(new, int):
                return None
            repeats.append((dims.product(before[axis:]), new))
    return source, repeats


@rules.add(_NEAREST)
def merge_upsamplings(root: Operation[Op], x: Value, _: Value) -> Outcome:
    """Two upsamplings by whole factors are one."""
    if x.op != _NEAREST or has_other_readers(x):
        return None
    first = _whole_factors(x.inputs[0], x)
    second = _whole_factors(x, root.result)
    if first and second:
        return _upsampled(x.inputs[0], [a * b for a, b in zip(first, second, strict=True)])
    return None


def _whole_factors(small: Value, large: Value) -> list[int] | None:
    """The factors by which height and width grow, if both are whole numbers."""
    factors = []
    for old, new in zip(small.shape[1:3], large.shape[1:3], strict=True):
        factor = new // old
        if not isinstance(factor, int) or old * factor != new:
            return None
        factors.append(factor)
    return factors


def _upsampled(image: Value, factors: list[int]) -> Value:
    sizes = [ops.size_product([ops.size_of(image, i), f]) for i, f in enumerate(factors, 1)]
    return _NEAREST(image, ops.vector(sizes))
