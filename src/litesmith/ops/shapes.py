"""Operators that read or rearrange a tensor's shape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from litesmith.diagnostics.errors import Misfit, Refusal, require
from litesmith.ir import Array, Constant, Dim, Op, Type, Value, constant, dims
from litesmith.ir.types import INT32, broadcast_shapes, normalize_axis
from litesmith.ops.elementwise import cast
from litesmith.ops.joining import Stack
from litesmith.ops.operands import Movement, elements, is_all, sizes_in
from litesmith.ops.slicing import take

# A size to build with: a number, or an int32 scalar that the model computes.
Size: TypeAlias = int | Value


class ShapeOf(Op):
    folds = False  # `propagate` has the answer without reading a constant

    def infer(self, x: Value) -> Type:
        return Type(INT32, (x.rank,))

    def evaluate(self, x: Array) -> Array:
        return np.array(x.shape)

    def propagate(self, x: Value) -> Array:
        return np.array(x.shape, object)


class Reshape(Movement):
    """One size may be -1, and is then inferred from the number of elements."""

    def infer(self, x: Value, shape: Value) -> Type:
        given = elements(shape, "the new shape")
        if x.type.is_static and all(type(size) is int and size > 0 for size in given):
            plain = x.type.with_shape(given)  # type: ignore[arg-type]
            if plain.size == x.type.size:
                return plain
        require(given.count(-1) <= 1, "only one size may be -1")
        require(all(s >= -1 for s in given if isinstance(s, int)), "the new shape is negative")
        open_axes = [i for i, s in enumerate(given) if s is None or not dims.is_non_negative(s)]
        sizes = [dims.fresh() if s is None or i in open_axes else s for i, s in enumerate(given)]
        symbolic = [axis for axis, size in enumerate(sizes) if not isinstance(size, int)]
        total = x.type.size
        # A single unknown size follows from the number of elements.
        unknown_axes = open_axes or symbolic
        if len(unknown_axes) == 1:
            (unknown,) = unknown_axes
            rest = dims.product(sizes[:unknown] + sizes[unknown + 1 :])
            if rest != 0:
                sizes[unknown] = total // rest
            elif -1 in given:
                sizes[unknown] = _nonzero_size(x.shape) // _nonzero_size(given)
        result = x.type.with_shape(sizes)
        if isinstance(total, int) and isinstance(result.size, int) and total != result.size:
            raise Misfit(f"{x.type} cannot take the shape {given}")
        return result

    def evaluate(self, x: Array, shape: Array) -> Array:
        sizes = shape.ravel().tolist()
        if 0 in sizes and -1 in sizes:
            sizes[sizes.index(-1)] = _nonzero_size(x.shape) // _nonzero_size(sizes)
        return x.reshape(sizes)


def _nonzero_size(shape: Iterable[Dim | None]) -> Dim:
    """The product of the sizes other than 0 and -1, from which an empty tensor's -1 is inferred."""
    return dims.product(size for size in shape if size is not None and size not in (0, -1))


class Copy(Op):
    """The same elements, in memory of their own. Only targets use it."""

    def infer(self, x: Value) -> Type:
        return x.type

    def evaluate(self, x: Array) -> Array:
        return x


class ExpandDims(Movement):
    """A reshape that needs no sizes. Only targets use it."""

    axis: int

    def infer(self, x: Value) -> Type:
        return x.type.with_shape((*x.shape[: self.axis], 1, *x.shape[self.axis :]))

    def evaluate(self, x: Array) -> Array:
        return np.expand_dims(x, self.axis)


class Squeeze(Movement):
    """A reshape that needs no sizes. Only targets use it."""

    axes: tuple[int, ...]

    def infer(self, x: Value) -> Type:
        return x.type.with_shape(size for axis, size in enumerate(x.shape) if axis not in self.axes)

    def evaluate(self, x: Array) -> Array:
        return np.squeeze(x, self.axes)


class Transpose(Movement):
    permutation: tuple[int, ...]

    def infer(self, x: Value) -> Type:
        if sorted(self.permutation) != list(range(x.rank)):
            raise Refusal(f"{list(self.permutation)} is no order for the axes of {x.type}")
        return x.type.with_shape(x.shape[axis] for axis in self.permutation)

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.permutation)


class BroadcastTo(Movement):
    def infer(self, x: Value, shape: Value) -> Type:
        sizes = sizes_in(shape, "the shape")
        if x.rank > len(sizes):
            raise Refusal(f"{x.type} has too many axes to broadcast to {list(sizes)}")
        padded = (1,) * (len(sizes) - x.rank) + x.shape
        return x.type.with_shape(
            dims.unify(new, old) if isinstance(old, int) and old != 1 else new
            for old, new in zip(padded, sizes, strict=True)
        )

    def evaluate(self, x: Array, shape: Array) -> Array:
        return np.broadcast_to(x, shape.ravel().tolist())


class BroadcastShapes(Op):
    def infer(self, a: Value, b: Value) -> Type:
        require(a.rank == b.rank == 1, "shapes must be vectors")
        return Type(a.dtype, (dims.maximum(a.shape[0], b.shape[0]),))

    def evaluate(self, a: Array, b: Array) -> Array:
        return np.array(np.broadcast_shapes(tuple(a), tuple(b)))

    def propagate(self, a: Value, b: Value) -> Array:
        return np.array(broadcast_shapes(sizes_in(a, "a shape"), sizes_in(b, "a shape")), object)


class Tile(Movement):
    def infer(self, x: Value, multiples: Value) -> Type:
        counts = sizes_in(multiples, "the multiples", x.rank)
        return x.type.with_shape(size * count for size, count in zip(x.shape, counts, strict=True))

    def evaluate(self, x: Array, multiples: Array) -> Array:
        return np.tile(x, multiples.ravel().tolist())


shape_of = ShapeOf()


def size_of(x: Value, axis: int) -> Size:
    size = x.shape[axis]
    return size if isinstance(size, int) else take(shape_of(x), 0, axis % x.rank)


def sizes_of(x: Value) -> list[Size]:
    return [size_of(x, axis) for axis in range(x.rank)]


def as_size(x: Value) -> Size:
    if x.type.size != 1:
        raise Refusal(f"a size must be one number, not {x.type}")
    if isinstance(x.op, Reshape) and x.inputs[0].rank == 0:
        x = x.inputs[0]
    return int(x.array.flat[0]) if isinstance(x, Constant) else cast(reshape(x, []), INT32)


def as_sizes(x: Value) -> list[Size]:
    """The elements of a short integer tensor."""
    known = elements(x, "a list of sizes")
    if x.op and x.op.name == "concat" and x.shape == (len(x.inputs),):
        if all(part.shape == (1,) for part in x.inputs):
            return [as_size(part) for part in x.inputs]
    flat = cast(reshape(x, [len(known)]), INT32)
    return [size if isinstance(size, int) else take(flat, 0, i) for i, size in enumerate(known)]


def size_product(sizes: Iterable[Size]) -> Size:
    factor = 1
    computed = None
    for size in sizes:
        if isinstance(size, int):
            factor *= size
        else:
            computed = size if computed is None else computed * size
    if computed is None:
        return factor
    return computed if factor == 1 else computed * factor


def constant_sizes(shape: Iterable[Dim]) -> list[int] | None:
    """Constant sizes that make a reshape give this shape, or None if they must be computed.

    A reshape infers one size of -1, unless another size is 0.
    """
    sizes = [size if isinstance(size, int) else -1 for size in shape]
    if sizes.count(-1) > 1 or (-1 in sizes and 0 in sizes):
        return None
    return sizes


def vector(sizes: Sequence[Size] | Value) -> Value:
    """Sizes as one int32 tensor."""
    if isinstance(sizes, Value):
        return cast(sizes if sizes.rank == 1 else Reshape()(sizes, [-1]), INT32)
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) < len(sizes):
        return Stack(0)(*sizes)
    require(max(map(abs, numbers), default=0) < 1 << 31, "a size does not fit in 32 bits")
    return constant(numbers, INT32)


def reshape(x: Value, sizes: Sequence[Size] | Value) -> Value:
    if not isinstance(sizes, Value):
        if tuple(sizes) == x.shape or (x.rank == 1 and tuple(sizes) == (-1,)):
            return x
        computed = [size for size in sizes if isinstance(size, Value)]
        if len(computed) == 1 and all(size > 0 for size in sizes if isinstance(size, int)):
            sizes = [size if isinstance(size, int) else -1 for size in sizes]
    result = Reshape()(x, vector(sizes))
    return x if result.shape == x.shape else result


def expand_dims(x: Value, *axes: int) -> Value:
    """Add axes of size 1, at these positions of the result."""
    sizes = sizes_of(x)
    for axis in sorted(normalize_axis(axis, x.rank + len(axes)) for axis in axes):
        sizes.insert(axis, 1)
    return reshape(x, sizes)


def squeeze(x: Value, *axes: int) -> Value:
    dropped = {normalize_axis(axis, x.rank) for axis in axes}
    for axis in dropped:
        dims.unify(x.shape[axis], 1, "a squeezed size and 1")
    return reshape(x, [size_of(x, axis) for axis in range(x.rank) if axis not in dropped])


def squeeze_all(x: Value) -> Value:
    """Drop every axis of size 1."""
    hint = "give it the axes to drop, or fix the size with --shape"
    require(x.type.is_static, f"the result's rank depends on a dynamic size of {x.type}", hint)
    return reshape(x, [size for size in sizes_of(x) if size != 1])


def is_filled_with(x: Value, number: float) -> bool:
    """Whether every element is this number, in a constant or in the broadcast of one."""
    return is_all(x.inputs[0] if isinstance(x.op, BroadcastTo) else x, number)


def regroup(x: Value, lengths: Iterable[int]) -> Value:
    """Merge neighbouring axes: the first `lengths[0]` of them into one, and so on."""
    sizes = iter(sizes_of(x))
    return reshape(x, [size_product([next(sizes) for _ in range(count)]) for count in lengths])


def transpose(x: Value, permutation: Iterable[int]) -> Value:
    order = tuple(permutation)
    return x if order == tuple(range(x.rank)) else Transpose(order)(x)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.rank))
    order.insert(normalize_axis(destination, x.rank), order.pop(normalize_axis(source, x.rank)))
    return transpose(x, order)


def broadcast_to(x: Value, sizes: Sequence[Size] | Value) -> Value:
    result = BroadcastTo()(x, vector(sizes))
    return x if result.shape == x.shape else result


def full_like(x: Value, element: object) -> Value:
    return broadcast_to(constant(element, x.dtype), shape_of(x))
