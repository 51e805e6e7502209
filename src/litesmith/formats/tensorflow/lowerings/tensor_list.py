"""TensorList and TensorArray, which exist only while a graph is read. They become plain tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from litesmith import nn, ops
from litesmith.diagnostics.errors import Refusal, Unsettled, require
from litesmith.ir import Constant, DType, Value, constant
from litesmith.ir.types import STRING
from litesmith.nn import scatter
from litesmith.nn.recurrent import write_rows
from litesmith.ops.operands import is_all

MAX_SEPARATE = 1 << 12

ElementShape = Sequence[ops.Size | None] | None


@dataclass(frozen=True, eq=False)
class TensorList:
    """Elements are kept apart while every index is a constant, and from then on stacked in `rows`.

    With neither, nothing has been written, and the elements' shape may still be open.
    """

    dtype: DType
    length: ops.Size
    element_shape: ElementShape = None
    grows: bool = False
    separate: tuple[Value | None, ...] | None = None
    rows: Value | None = None
    # Along these of their axes the elements may differ, and `rows` is padded to the largest.
    uneven: frozenset[int] = frozenset()
    sizes: Value | None = None  # if there are such axes, each element's shape, or -1 if unwritten

    @classmethod
    def of(cls, rows: Value) -> TensorList:
        require(rows.rank > 0, "a list cannot be made from a scalar")
        return cls(rows.dtype, ops.size_of(rows, 0), rows=rows)

    @property
    def is_blank(self) -> bool:
        return self.rows is None and all(x is None for x in self.separate or ())

    @property
    def tensors(self) -> list[Value]:
        """The tensors that hold a list that `packed` returned, with a row for each element."""
        return [x for x in (self.rows, self.sizes) if x is not None]

    def with_rows(self, rows: Value, sizes: Value | None = None) -> TensorList:
        return replace(self, length=ops.size_of(rows, 0), separate=None, rows=rows, sizes=sizes)

    def with_elements(self, elements: Sequence[Value | None]) -> TensorList:
        return replace(self, length=len(elements), separate=tuple(elements), rows=None)

    def knowing(self, shape: ElementShape) -> TensorList:
        """The list, with the unknown sizes of its elements' shape filled in from `shape`."""
        own = self.element_shape
        if shape is not None and own is not None and len(own) == len(shape):
            shape = [a if a is not None else b for a, b in zip(own, shape, strict=True)]
        return self if shape is None else replace(self, element_shape=shape)

    def packed(
        self, like: Sequence[ops.Size] | None = None, uneven: frozenset[int] = frozenset()
    ) -> TensorList:
        """The list with its elements stacked in `rows`.

        Unwritten elements are zeros. If all are unwritten, they have the shape `like`.
        """
        items = self
        if self.is_blank:
            shape = self._whole_shape() if like is None else like
            items = self.with_rows(self._zeros([self.length, *shape]))
        elif self.separate is not None:
            items = self._joined(self.separate)
        assert items.rows is not None
        if uneven and items.sizes is None:
            shape = ops.sizes_of(items.rows)[1:]
            own = ops.vector(
                [-1 if self.is_blank and i in uneven else s for i, s in enumerate(shape)]
            )
            items = replace(items, sizes=ops.broadcast_to(own, [self.length, len(shape)]))
        return replace(items, uneven=items.uneven | uneven)

    def _joined(self, elements: Sequence[Value | None]) -> TensorList:
        written = {index: x for index, x in enumerate(elements) if x is not None}
        first = next(iter(written.values()))
        if all(x.shape == first.shape for x in written.values()):
            blank = self._zeros(ops.sizes_of(first))
            return self.with_rows(ops.stack([blank if x is None else x for x in elements], 0))
        items = replace(self, separate=None).packed(like=ops.sizes_of(first))
        for index, element in written.items():
            items = items.set(index, element)
        return items

    def stacked(self) -> Value:
        """All elements as one tensor. If they differ in shape, they are padded to the largest."""
        written = [x for x in self.separate or () if x is not None]
        if written and len(written) == self.length:
            return ops.stack(written, 0)
        items = self.packed()
        rows, *sizes = items.tensors
        if not sizes:
            return rows
        return items._cropped(rows, _largest(sizes[0]))

    def concatenated(self) -> tuple[Value, Value]:
        """The elements joined along their first axis, and the size of each along it."""
        written = [x for x in self.separate or () if x is not None]
        if written and len(written) == self.length:
            return ops.concat(written, 0), ops.vector([ops.size_of(x, 0) for x in written])
        items = self.packed()
        rows = items.stacked()
        require(rows.rank > 1, "scalars cannot be concatenated")
        whole = ops.regroup(rows, [2] + [1] * (rows.rank - 2))
        longest = ops.size_of(rows, 1)
        if items.sizes is None:
            return whole, ops.broadcast_to(ops.vector([longest]), [items.length])
        lengths = ops.maximum(ops.take(items.sizes, 1, 0), 0)
        is_used = ops.Range()(0, longest, 1) < ops.expand_dims(lengths, 1)
        used = scatter.true_indices(ops.reshape(is_used, [-1]))
        return ops.Gather()(whole, used), lengths

    def elements(self) -> list[Value | None] | None:
        """The separate elements, with None for each unwritten one. None if they are stacked."""
        if self.separate is not None:
            return list(self.separate)
        if self.rows is None and isinstance(self.length, int) and self.length <= MAX_SEPARATE:
            return [None] * self.length
        return None

    def get(self, index: Value) -> Value:
        elements = self.elements()
        if elements is not None and isinstance(position := ops.as_size(index), int):
            require(
                0 <= position < len(elements),
                f"index {position} is outside a list of {len(elements)}",
            )
            if (element := elements[position]) is not None:
                return element
        if self.is_blank:
            return self._zeros(self._whole_shape())
        items = self.packed()
        element, *sizes = (ops.Gather()(x, ops.reshape(index, [])) for x in items.tensors)
        if items.sizes is None:
            return element
        return items._cropped(element, ops.select(sizes[0] < 0, _largest(items.sizes), sizes[0]))

    def set(self, index: ops.Size, element: Value, grows: bool = False) -> TensorList:
        require(element.dtype == self.dtype, f"{element.type} is not of the list's element type")
        grows = grows or self.grows
        elements = self.elements()
        if elements is not None and isinstance(index, int) and index < MAX_SEPARATE:
            require(
                index >= 0 and (grows or index < len(elements)),
                f"index {index} is outside the list",
            )
            elements += [None] * (index + 1 - len(elements))
            elements[index] = element
            return self.with_elements(elements)
        items, additions = self._fitted(ops.expand_dims(element, 0))
        if grows:
            items = items.resized(ops.as_size(ops.maximum(items.length, index + 1)))
        return items._updated(additions, lambda old, new: write_rows(old, index, new))

    def push(self, element: Value) -> TensorList:
        if self.elements() is not None:
            return self.set(self.length, element, grows=True)
        items, additions = self._fitted(ops.expand_dims(element, 0))
        return items._updated(additions, lambda old, new: ops.concat([old, new], 0))

    def scattered(self, indices: Value, rows: Value) -> TensorList:
        if self.is_blank and _counts_from_zero(indices):
            whole = self.with_rows(rows)
            if _same_size(whole.length, self.length):
                return whole
            return whole.resized(ops.as_size(ops.maximum(whole.length, self.length)))
        items, additions = self._fitted(rows)
        if self.grows:
            needed = ops.maximum(self.length, scatter.segment_count(indices))
            items = items.resized(ops.as_size(needed))
        coordinates = ops.expand_dims(indices, 1)
        return items._updated(additions, lambda old, new: scatter.overwrite(old, coordinates, new))

    def gathered(self, indices: Value) -> Value:
        if _counts_from_zero(indices) and _same_size(ops.size_of(indices, 0), self.length):
            return self.stacked()
        if self.separate is not None and isinstance(indices, Constant) and indices.size:
            return ops.stack([self.get(constant(index)) for index in indices.array], 0)
        items = self.packed()
        return items.with_rows(*(ops.Gather()(x, indices) for x in items.tensors)).stacked()

    def resized(self, length: ops.Size) -> TensorList:
        elements = self.elements()
        if elements is not None and isinstance(length, int) and 0 <= length <= MAX_SEPARATE:
            return self.with_elements((elements + [None] * length)[:length])
        if self.is_blank:
            return replace(self, length=length, separate=None)
        items = self.packed()
        added = ops.as_size(ops.maximum(length - self.length, 0))

        def resize(rows: Value, filler: int) -> Value:
            longer = nn.pad(rows, [(0, added), *[(0, 0)] * (rows.rank - 1)], filler)
            return nn.narrow(longer, axis=0, start=0, size=length)

        return items.with_rows(*map(resize, items.tensors, (0, -1)))

    def _fitted(self, block: Value) -> tuple[TensorList, list[Value]]:
        """The list and the tensors for a block of new elements, padded to one element shape."""
        shape = ops.sizes_of(block)[1:]
        items = self.packed(like=shape)
        rows = items.tensors[0]
        require(rows.rank == block.rank, "an element has another rank than those in the list")
        pairs = enumerate(zip(rows.shape[1:], block.shape[1:], strict=True))
        if not (uneven := items.uneven | {axis for axis, (old, new) in pairs if old != new}):
            return items, [block]
        items = items.packed(uneven=uneven)
        sizes = ops.broadcast_to(ops.vector(shape), [ops.size_of(block, 0), len(shape)])
        grown = items.with_rows(_padded_to(rows, block), items.sizes)
        return grown, [_padded_to(block, rows), sizes]

    def _updated(
        self, additions: list[Value], update: Callable[[Value, Value], Value]
    ) -> TensorList:
        return self.with_rows(*map(update, self.tensors, additions))

    def _cropped(self, x: Value, shape: Value) -> Value:
        """Remove the padding. The element's axes are the last ones of `x`."""
        sizes = [size if i in self.uneven else -1 for i, size in enumerate(ops.as_sizes(shape))]
        return ops.Window()(x, [0] * x.rank, ops.vector([-1] * (x.rank - len(sizes)) + sizes))

    def _whole_shape(self) -> list[ops.Size]:
        shape = self.element_shape
        if shape is None or any(size is None for size in shape):
            hint = "give the list a full element_shape"
            raise Unsettled("it reads a list before anything shows its elements' shape", hint)
        return [size for size in shape if size is not None]

    def _zeros(self, sizes: Sequence[ops.Size]) -> Value:
        if self.dtype == STRING and not sizes:
            raise Refusal("a string was never written")
        return ops.broadcast_to(constant(b"" if self.dtype == STRING else 0, self.dtype), sizes)


def _largest(sizes: Value) -> Value:
    return ops.maximum(ops.reduce_axes("max", sizes, [0]), 0)


def _padded_to(rows: Value, others: Value) -> Value:
    def missing(axis: int) -> ops.Size:
        if axis == 0 or rows.shape[axis] == others.shape[axis]:
            return 0
        return ops.as_size(ops.maximum(ops.size_of(others, axis) - ops.size_of(rows, axis), 0))

    return nn.pad(rows, [(0, missing(axis)) for axis in range(rows.rank)])


def _counts_from_zero(indices: Value) -> bool:
    if isinstance(indices, Constant):
        return bool(indices.array.tolist() == list(range(indices.size)))
    if not isinstance(indices.op, ops.Range):
        return False
    start, _, step = indices.inputs
    return is_all(start, 0) and is_all(step, 1)


def _same_size(a: ops.Size, b: ops.Size) -> bool:
    def known(size: ops.Size) -> object:
        if isinstance(size, int):
            return size
        dim = None if size.known is None else size.known.item()
        return size.key if dim is None else dim

    return known(a) == known(b)
