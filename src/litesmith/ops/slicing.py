"""Operators that take a regular part of a tensor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.ir import Array, Dim, Op, Type, Value, dims
from litesmith.ops.operands import Movement, elements, require_rank


class Span(NamedTuple):
    """A Python slice that can be hashed."""

    start: int | None = None
    stop: int | None = None
    step: int = 1

    def __repr__(self) -> str:
        bounds = ":".join("" if bound is None else str(bound) for bound in (self.start, self.stop))
        return bounds if self.step == 1 else f"{bounds}:{self.step}"

    def simplified(self, size: Dim) -> Span:
        """The canonical form of this span: on a known size, no bound is negative or needless."""
        if not isinstance(size, int):
            return self._replace(start=None) if self.start == 0 and self.step > 0 else self
        taken = range(size)[slice(*self)]
        if not taken:
            return Span(None, 0) if size else Span()
        if len(taken) == 1 or self.step > 0:
            stop = taken[-1] + 1
            step = self.step if len(taken) > 1 else 1
            return Span(taken[0] or None, None if stop == size else stop, step)
        return Span(taken[0], taken[-1] - 1 if taken[-1] else None, self.step)


WHOLE = Span()
Index: TypeAlias = int | Span


class Slice(Movement):
    """`x[index]` as in Python, with an entry for each axis."""

    index: tuple[Index, ...]

    def infer(self, x: Value) -> Type:
        require_rank(x, len(self.index))
        shape = []
        for size, entry in zip(x.shape, self.index, strict=True):
            if isinstance(entry, Span):
                shape.append(span_length(size, *entry))
            elif isinstance(size, int):
                require(-size <= entry < size, f"index {entry} is out of range for size {size}")
        return x.type.with_shape(shape)

    def evaluate(self, x: Array) -> Array:
        # The ellipsis makes NumPy return an array even where it would return a scalar.
        index = *(slice(*e) if isinstance(e, Span) else e for e in self.index), ...
        return x[index]


class StridedSlice(Movement):
    """A slice whose bounds the model computes. The attributes are sets of axes."""

    open_starts: tuple[int, ...] = ()
    open_stops: tuple[int, ...] = ()
    dropped: tuple[int, ...] = ()

    def infer(self, x: Value, starts: Value, stops: Value, steps: Value) -> Type:
        bounds = [elements(bound, "the slice's bounds", x.rank) for bound in (starts, stops, steps)]
        shape: list[Dim] = []
        for axis, (size, start, stop, step) in enumerate(zip(x.shape, *bounds, strict=True)):
            if axis in self.dropped:
                continue
            open_start = axis in self.open_starts
            open_stop = axis in self.open_stops
            if isinstance(step, int) and (open_start or _has_sign(start)):
                if open_stop or _has_sign(stop):
                    start = None if open_start else start
                    stop = None if open_stop else stop
                    shape.append(span_length(size, start, stop, step))
                    continue
            shape.append(dims.fresh())
        return x.type.with_shape(shape)

    def evaluate(self, x: Array, starts: Array, stops: Array, steps: Array) -> Array:
        return Slice(self.index(starts, stops, steps)).evaluate(x)

    def index(self, starts: Array, stops: Array, steps: Array) -> tuple[Index, ...]:
        """The index of the plain `Slice` that these bounds amount to."""
        entries: list[Index] = []
        for axis in range(len(starts)):
            if axis in self.dropped:
                entries.append(int(starts[axis]))
            else:
                start = None if axis in self.open_starts else int(starts[axis])
                stop = None if axis in self.open_stops else int(stops[axis])
                entries.append(Span(start, stop, int(steps[axis])))
        return tuple(entries)


class Window(Movement):
    """A block of given sizes at a computed start. A size of -1 reaches to the end."""

    def infer(self, x: Value, starts: Value, sizes: Value) -> Type:
        bounds = [elements(bound, "the slice's bounds", x.rank) for bound in (starts, sizes)]
        shape: list[Dim] = []
        for size, start, length in zip(x.shape, *bounds, strict=True):
            if length == -1 and start is not None:
                length = size - start
            elif length is None or not dims.is_non_negative(length):
                length = dims.fresh()
            if isinstance(start, int) and isinstance(length, int):
                fits = not isinstance(size, int) or start + length <= size
                require(fits and min(start, length) >= 0, "the slice reaches outside the input")
            shape.append(length)
        return x.type.with_shape(shape)

    def evaluate(self, x: Array, starts: Array, sizes: Array) -> Any:
        stops = np.where(sizes == -1, x.shape, starts + sizes)
        index: Any = (*map(slice, starts, stops), ...)
        return x[index]


class UpdateSlice(Op):
    """`x` with a block overwritten. The start moves back as far as the block needs to fit."""

    data_positions = (0, 1)

    def infer(self, x: Value, block: Value, starts: Value) -> Type:
        require_rank(block, x.rank, "the block")
        if block.dtype != x.dtype:
            raise Refusal(f"{block.type} cannot be written into {x.type}")
        spare = [size - part for size, part in zip(x.shape, block.shape, strict=True)]
        require(all(s >= 0 for s in spare if isinstance(s, int)), "the block is too large")
        return x.type

    def evaluate(self, x: Array, block: Array, starts: Array) -> Array:
        starts = np.clip(starts, 0, np.subtract(x.shape, block.shape))
        result = x.copy()
        result[tuple(map(slice, starts, starts + block.shape))] = block
        return result


class Reverse(Movement):
    axes: tuple[int, ...]

    def infer(self, x: Value) -> Type:
        return x.type

    def evaluate(self, x: Array) -> Array:
        return np.flip(x, self.axes)


class ReverseSequence(Op):
    """Reverse the first `lengths[i]` steps of each sequence `i`."""

    sequence_axis: int
    batch_axis: int

    def infer(self, x: Value, lengths: Value) -> Type:
        require_rank(lengths, 1, "the lengths")
        require(self.sequence_axis != self.batch_axis, "the batch and sequence axes are the same")
        dims.unify(x.shape[self.batch_axis], lengths.shape[0])
        return x.type

    def evaluate(self, x: Array, lengths: Array) -> Array:
        result = x.copy()
        sequences = np.moveaxis(result, (self.batch_axis, self.sequence_axis), (0, 1))
        for sequence, length in zip(sequences, lengths, strict=True):
            sequence[:length] = sequence[:length][::-1].copy()
        return result


def _has_sign(bound: Dim | None) -> bool:
    """Whether it is known which end of the axis a bound counts from."""
    return isinstance(bound, int) or (bound is not None and dims.is_non_negative(bound))


def span_length(size: Dim, start: Dim | None, stop: Dim | None, step: int) -> Dim:
    """How many elements a Python slice takes. Symbolic bounds count from the front."""
    require(step != 0, "a slice's step is 0")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamp(bound: Dim) -> Dim:
        if isinstance(bound, int) and bound < 0:
            return dims.maximum(size + bound, low)
        return dims.minimum(bound, high)

    open_start, open_stop = (low, high) if step > 0 else (high, low)
    first = open_start if start is None else clamp(start)
    last = open_stop if stop is None else clamp(stop)
    distance = last - first if step > 0 else first - last
    if start is not None and stop is not None:
        distance = dims.maximum(distance, 0)
    return dims.ceil_divide(distance, abs(step))


def subscript(x: Value, entries: Mapping[int, Index]) -> Value:
    """Slice some axes and keep the others whole."""
    index: list[Index] = [WHOLE] * x.rank
    for axis, entry in entries.items():
        size = x.shape[axis]
        if isinstance(entry, Span):
            require(entry.step != 0, "a slice's step is 0")
            entry = entry.simplified(size)
        elif isinstance(size, int) and -size <= entry < 0:
            entry += size
        index[axis] = entry
    return x if all(entry == WHOLE for entry in index) else Slice(tuple(index))(x)


def take(x: Value, axis: int, entry: Index) -> Value:
    return subscript(x, {axis: entry})
