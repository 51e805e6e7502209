"""A sequence whose length is known only while the model runs, as three tensors."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value, constant
from litesmith.ir.types import INT32, normalize_axis
from litesmith.nn.grids import arange, number
from litesmith.ops.regions import while_loop


@dataclass(frozen=True, eq=False)
class PackedSequence:
    """A negative position counts from the end.

    `pattern` is empty, and serves only by its type: after its first axis, it has each size that
    all the tensors share, and otherwise none. So a loop that carries it works those sizes out.
    """

    elements: Value  # of all its tensors, in one vector
    shapes: Value  # [length, rank + 1]; the last column holds each tensor's number of elements
    pattern: Value

    @classmethod
    def of(cls, tensors: Iterable[Value], like: Value) -> PackedSequence:
        shapes = constant(np.zeros((0, like.rank + 1), INT32))
        sequence = cls(constant(np.zeros(0, like.dtype)), shapes, _pattern(like, like.shape))
        for x in tensors:
            sequence = sequence.inserted(None, x)
        return sequence

    @property
    def parts(self) -> list[Value]:
        return [self.elements, self.shapes, self.pattern]

    @property
    def length(self) -> Value:
        return number(ops.size_of(self.shapes, 0))

    def at(self, position: Value) -> Value:
        index = self._index(position)
        shape = ops.Gather()(self.shapes, index)
        start = self._start(index)
        flat = _cut(self.elements, start, start + ops.take(shape, 0, -1))
        sizes = [size or ops.take(shape, 0, axis) for axis, size in enumerate(self._shared_sizes)]
        return ops.reshape(flat, sizes)

    def inserted(self, position: Value | None, x: Value) -> PackedSequence:
        """Without a position, it goes to the end."""
        shared = self._shared_sizes
        message = "a sequence of a length that depends on the data needs tensors of one rank"
        require(x.rank == len(shared), message, "give them one with Unsqueeze")
        flat = ops.reshape(x, [-1])
        row = ops.expand_dims(ops.vector([*ops.sizes_of(x), ops.size_of(flat, 0)]), 0)
        pattern = _pattern(x, [a if a == b else 0 for a, b in zip(shared, x.shape, strict=True)])
        if position is None:
            elements = ops.concat([self.elements, flat], 0)
            return PackedSequence(elements, ops.concat([self.shapes, row], 0), pattern)
        index = self._index(position)
        start = self._start(index)
        elements = _spliced(self.elements, start, start, flat)
        return PackedSequence(elements, _spliced(self.shapes, index, index, row), pattern)

    def erased(self, position: Value) -> PackedSequence:
        index = self._index(position)
        elements = _spliced(self.elements, self._start(index), self._start(index + 1))
        return PackedSequence(elements, _spliced(self.shapes, index, index + 1), self.pattern)

    def joined(self, axis: int, is_new_axis: bool) -> Value:
        """Its tensors, concatenated or stacked."""
        shared = self._shared_sizes
        axis = normalize_axis(axis, len(shared) + is_new_axis)
        if axis and not is_new_axis:
            return self._joined_one_by_one(axis)
        # An empty sequence has no first shape, and gives an empty result.
        first = ops.take(ops.concat([self.shapes, constant([[0] * (len(shared) + 1)])], 0), 0, 0)
        sizes = [size or ops.take(first, 0, axis) for axis, size in enumerate(shared)]
        if is_new_axis:
            return ops.move_axis(ops.reshape(self.elements, [self.length, *sizes]), 0, axis)
        return ops.reshape(self.elements, [_sum(ops.take(self.shapes, 1, 0)), *sizes[1:]])

    def _joined_one_by_one(self, axis: int) -> Value:
        def step(state: list[Value]) -> list[Value]:
            index, joined = state
            return [index + 1, ops.concat([joined, self.at(index)], axis)]

        initial = [constant(1), self.at(constant(0))]
        return while_loop(lambda state: state[0] < self.length, step, initial)[1]

    @property
    def _shared_sizes(self) -> list[int]:
        """0 stands for one that is not shared, or not known."""
        return [size if isinstance(size, int) else 0 for size in self.pattern.shape[1:]]

    def _index(self, position: Value) -> Value:
        index = ops.reshape(ops.saturate(position), [])
        return ops.select(index < 0, index + self.length, index)

    def _start(self, index: Value) -> Value:
        return _sum(ops.Gather()(ops.take(self.shapes, 1, -1), arange(index)))


def _pattern(like: Value, sizes: Iterable[object]) -> Value:
    return constant(np.zeros([0, *(x if isinstance(x, int) else 0 for x in sizes)], like.dtype))


def _sum(vector: Value) -> Value:
    return ops.reduce_axes("sum", ops.concat([vector, constant([0])], 0), [0])


def _cut(x: Value, start: Value, stop: Value) -> Value:
    return ops.Gather()(x, start + arange(stop - start))


def _spliced(x: Value, start: Value, stop: Value, *new: Value) -> Value:
    rest = _cut(x, stop, number(ops.size_of(x, 0)))
    return ops.concat([ops.Gather()(x, arange(start)), *new, rest], 0)
