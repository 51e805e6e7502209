"""Complex numbers as pairs of float32 tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32
from litesmith.nn.functions import log1p


@dataclass(eq=False, repr=False)
class Parts:
    """A complex tensor, which Python's arithmetic operators take."""

    real: Value
    imag: Value

    def map(self, function: Callable[[Value], Value]) -> Parts:
        return Parts(function(self.real), function(self.imag))

    def conjugate(self) -> Parts:
        return Parts(self.real, -self.imag)

    def product(self, other: Parts, times: Callable[[Value, Value], Value]) -> Parts:
        """Any product that is linear in both operands."""
        return Parts(
            times(self.real, other.real) - times(self.imag, other.imag),
            times(self.real, other.imag) + times(self.imag, other.real),
        )

    def __mul__(self, other: Parts) -> Parts:
        return self.product(other, ops.mul)

    def __add__(self, other: Parts) -> Parts:
        return Parts(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Parts) -> Parts:
        return Parts(self.real - other.real, self.imag - other.imag)

    def __truediv__(self, other: Parts) -> Parts:
        scale = ops.maximum(abs(other.real), abs(other.imag))  # keeps the squares in range
        unit = other.map(lambda x: x / scale)
        norm = ops.square(unit.real) + ops.square(unit.imag)
        quotient = (self * unit.conjugate().map(lambda x: x / norm)).map(lambda x: x / scale)
        by_zero = self.map(lambda x: x / scale)
        return select(ops.equal(scale, 0), by_zero, quotient)


def pack(z: Parts) -> Value:
    require(z.real.dtype == FLOAT32, "of the complex types, only complex64 is supported")
    if z.real.shape != z.imag.shape:
        shape = ops.BroadcastShapes()(ops.shape_of(z.real), ops.shape_of(z.imag))
        z = z.map(lambda x: ops.broadcast_to(x, shape))
    return ops.Bitcast(ops.COMPLEX64)(ops.stack([z.real, z.imag], -1))


def packed_parts(z: Value) -> Parts | None:
    """The parts that `z` was just made of, so that a chain of operators packs only once."""
    match z:
        case Value(ops.Bitcast(), [Value(ops.Stack(axis), [real, imag])]):
            if axis == real.rank and real.dtype == FLOAT32 and z.dtype == ops.COMPLEX64:
                return Parts(real, imag)
    return None


def parts(z: Value) -> Parts:
    require(z.dtype == ops.COMPLEX64, f"only complex64 is supported, not {z.type}")
    return packed_parts(z) or Parts(ops.real(z), ops.imag(z))


def select(condition: Value, x: Parts, y: Parts) -> Parts:
    return Parts(ops.select(condition, x.real, y.real), ops.select(condition, x.imag, y.imag))


def conjugate(x: Value) -> Value:
    """The conjugate of a complex tensor. A tensor of another type is returned as it is."""
    return pack(parts(x).conjugate()) if x.dtype.kind == "c" else x


def angle(z: Parts) -> Value:
    return ops.atan2(z.imag, z.real)


def sign(z: Value) -> Value:
    length = ops.complex_abs(z)
    return pack(parts(z).map(lambda x: ops.select(ops.equal(length, 0), 0, x / length)))


def exp(z: Parts) -> Parts:
    length = ops.exp(z.real)
    imag = ops.select(ops.equal(z.imag, 0), 0, length * ops.sin(z.imag))  # length may be infinite
    return Parts(length * ops.cos(z.imag), imag)


def log(z: Parts) -> Parts:
    length = ops.complex_abs(pack(z))
    return Parts(ops.select(length < 0.5, ops.log(length), log1p(length - 1)), angle(z))


def sqrt(z: Parts) -> Parts:
    larger = ops.sqrt(ops.complex_abs(pack(z)) * 0.5 + abs(z.real) * 0.5)
    smaller = ops.select(ops.equal(larger, 0), 0, abs(z.imag) / larger * 0.5)
    root = select(z.real < 0, Parts(smaller, larger), Parts(larger, smaller))
    is_below = (z.imag < 0) | (angle(z) < -math.pi / 2)  # the angle also tells -0 from 0
    return select(is_below, root.conjugate(), root)


def power(z: Parts, exponent: Parts) -> Parts:
    """Zero has no logarithm, so its powers are set apart."""
    is_zero = ops.equal(z.real, 0) & ops.equal(z.imag, 0)
    is_zeroth = ops.equal(exponent.real, 0) & ops.equal(exponent.imag, 0)
    y = exp(log(z) * exponent).map(lambda x: ops.select(is_zero & (exponent.real > 0), 0, x))
    return Parts(ops.select(is_zeroth, 1, y.real), ops.select(is_zeroth, 0, y.imag))


def tanh(z: Parts) -> Parts:
    """By the addition formula, in which nothing overflows."""
    slope = ops.tanh(z.real)
    sine, cosine = ops.sin(z.imag), ops.cos(z.imag)
    return Parts(slope * cosine, sine) / Parts(cosine, slope * sine)
