"""The least and the greatest number that each integer tensor of a graph can hold in any run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Constant, Dim, DType, Graph, Op, Operation, Shape, Value, dims
from litesmith.ir.types import INT32_MAX, INT64
from litesmith.ops.operands import Movement

MAX_DEGREE = 6  # a product of more sizes is not taken apart
MAX_EXPONENT = 31
_UNBOUNDED = (ops.power, ops.bitwise_xor, ops.right_shift, ops.Bitcast(INT64))


class Interval(NamedTuple):
    """A range of integers that includes both of its ends."""

    low: int
    high: int

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    @property
    def fits_int32(self) -> bool:
        return self.low >= -INT32_MAX - 1 and self.high <= INT32_MAX

    def plus(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def times(self, other: Interval) -> Interval:
        corners = [a * b for a in self for b in other]
        return Interval(min(corners), max(corners))

    def negated(self) -> Interval:
        return Interval(-self.high, -self.low)

    def within(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))


def hull(intervals: Iterable[Interval]) -> Interval:
    """The smallest interval that contains all of these."""
    lows, highs = zip(*intervals, strict=True)
    return Interval(min(lows), max(highs))


def range_of(dtype: DType) -> Interval:
    low, high = ops.extremes(dtype)
    return Interval(int(low), int(high))


class SizeBounds:
    """Bounds on symbolic sizes, from the fact that LiteRT counts a tensor's elements in int32.

    A tensor of the shape [batch, length, 384] shows that batch * length * 384 fits in 32 bits.
    """

    def __init__(self, shapes: Iterable[Shape]) -> None:
        self._greatest: dict[dims.Monomial, int] = {}
        self._axes: set[Dim] = set()
        for shape in shapes:
            self._axes.update(shape)
            count = dims.product(size for size in shape if size and dims.is_non_negative(size))
            if isinstance(count, dims.Polynomial):
                for monomial, factor in count.terms.items():
                    self._limit_factors(monomial, INT32_MAX // factor)

    def _limit_factors(self, monomial: dims.Monomial, limit: int) -> None:
        """Record that no product of some of the monomial's symbols exceeds the limit."""
        if len(monomial) > MAX_DEGREE:
            return
        for degree in range(1, len(monomial) + 1):
            for part in combinations(monomial, degree):
                self._greatest[part] = min(limit, self._greatest.get(part, limit))

    def of(self, size: Dim) -> Interval:
        if isinstance(size, int):
            return Interval(size, size)
        total = Interval(0, 0)
        for monomial, factor in size.terms.items():
            total = total.plus(self._of_monomial(monomial).times(Interval(factor, factor)))
        return total.within(Interval(0, INT32_MAX)) if size in self._axes else total

    def _of_monomial(self, monomial: dims.Monomial) -> Interval:
        product = Interval(1, 1)
        for symbol in monomial:
            product = product.times(self._of_symbol(symbol))
        if monomial in self._greatest:
            return product.within(Interval(0, self._greatest[monomial]))
        return product

    def _of_symbol(self, symbol: dims.Symbol) -> Interval:
        match symbol.function, symbol.operands:
            case "quotient" | "signed", [dividend, divisor]:
                return _quotient(self.of(dividend), self.of(divisor))
            case "excess", [difference]:
                return Interval(0, max(self.of(difference).high, 0))
        return Interval(0, self._greatest.get((symbol,), INT32_MAX))


class IntegerBounds:
    """The interval of each integer value, which is its type's range if nothing better is known."""

    def __init__(self, graph: Graph, assumed: Interval | None = None) -> None:
        """`assumed` stands in where nothing is known, as for inputs. Then nothing is proven."""
        self._assumed = assumed
        operations = graph.operations()
        values = [*graph.inputs, *(x for operation in operations for x in operation.outputs)]
        self._sizes = SizeBounds({x.shape for x in values if not x.type.is_static})
        self._found: dict[Value, Interval] = {}
        for x in values:
            if x.dtype.kind in "iu":
                self._found[x] = self._infer(x)

    def __getitem__(self, x: Value) -> Interval:
        if isinstance(x, Constant) and x not in self._found:
            array = x.array
            is_empty = not array.size
            self._found[x] = (
                Interval(0, 0) if is_empty else Interval(int(array.min()), int(array.max()))
            )
        return self._found.get(x) or range_of(x.dtype)

    def _infer(self, x: Value) -> Interval:
        whole = result = range_of(x.dtype)
        candidates = [x.producer and self._of_result(x.producer, x)]
        if self._assumed and not candidates[0] and x.known is None and x.op not in _UNBOUNDED:
            return whole.within(self._assumed)
        if x.known is not None and x.known.size and None not in x.known.flat:
            candidates.append(hull(map(self._sizes.of, x.known.flat)))
        for candidate in candidates:
            if candidate and candidate.within(whole) == candidate:  # or it may wrap around
                result = result.within(candidate)
        return result

    def _of_result(self, operation: Operation[Op], result: Value) -> Interval | None:
        op = operation.op
        inputs = operation.inputs
        match op:
            case ops.ArgReduce():
                return self._indices_into([inputs[0].shape[op.axis]])
            case ops.TopK() if result is operation.outputs[1]:
                return self._indices_into(inputs[0].shape[-1:])
            case ops.Unique() if result is operation.outputs[1]:
                return self._indices_into(inputs[0].shape)
            case ops.NonZero():
                return self._indices_into(inputs[0].shape)
        if op.is_opaque or op.regions or not inputs:
            return None
        data = [inputs[index] for index in op.data_operands(inputs)]
        if any(x.dtype.kind not in "biu" for x in data):
            return None
        bounds = [self[x] for x in data]
        match op:
            case ops.Elementwise():
                return _elementwise(op, bounds)
            case ops.Range():
                start, limit, _ = bounds
                return hull([start, limit])
            case ops.Reduce("sum", axes):
                return self._sum(bounds[0], [inputs[0].shape[axis] for axis in axes])
            case ops.Cumsum(axis):
                return self._sum(bounds[0], [inputs[0].shape[axis]])
            case ops.Reduce("max" | "min", axes):
                # The maximum of nothing is the lowest number of its type.
                sizes = [inputs[0].shape[axis] for axis in axes]
                return bounds[0] if all(self._sizes.of(size).low for size in sizes) else None
            case Movement() | ops.Select() | ops.Cast() | ops.SaturatingCast() | ops.TopK():
                return hull(bounds)
        return None

    def _indices_into(self, sizes: Sequence[Dim]) -> Interval:
        return Interval(0, max([1, *(self._sizes.of(size).high for size in sizes)]) - 1)

    def _sum(self, term: Interval, sizes: Sequence[Dim]) -> Interval:
        count = min(self._sizes.of(dims.product(sizes)).high, INT32_MAX)
        return term.times(Interval(0, count))


def _elementwise(op: ops.Elementwise, operands: Sequence[Interval]) -> Interval | None:
    match op, operands:
        case ops.add, [x, y]:
            return x.plus(y)
        case ops.sub, [x, y]:
            return x.plus(y.negated())
        case ops.mul, [x, y]:
            return x.times(y)
        case ops.div | ops.floor_div, [x, y]:
            return _quotient(x, y)
        case ops.floor_mod, [_, y] if y.low >= 0:
            return Interval(0, max(y.high - 1, 0))
        case ops.floor_mod, [x, y]:
            # The dividend counts too, since a processor traps on its lowest number modulo -1.
            magnitude = max(x.magnitude, y.magnitude)
            return Interval(-magnitude, magnitude)
        case ops.power, [x, y] if y.low >= 0 and y.high <= MAX_EXPONENT:
            magnitude = max(x.magnitude, 1) ** y.high
            return Interval(0 if x.low >= 0 else -magnitude, magnitude)
        case ops.maximum, [x, y]:
            return Interval(max(x.low, y.low), max(x.high, y.high))
        case ops.minimum, [x, y]:
            return Interval(min(x.low, y.low), min(x.high, y.high))
        case ops.square, [x]:
            return Interval(0, x.magnitude**2)
        case ops.neg, [x]:
            return x.negated()
        case ops.absolute, [x]:
            return Interval(0, x.magnitude)
        case ops.sign, [_]:
            return Interval(-1, 1)
    return None


def _quotient(dividend: Interval, divisor: Interval) -> Interval:
    """Bounds that hold whether the quotient is floored or truncated. No run divides by zero."""
    if divisor.low < 0:
        return Interval(-dividend.magnitude, dividend.magnitude)
    least = max(divisor.low, 1)
    return Interval(min(dividend.low, 0) // least, max(dividend.high, 0) // least)
