"""Operators that work on each element alone, with NumPy's broadcasting."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.wording import counted
from litesmith.ir import Array, Constant, Dim, DType, Op, Operand, Type, Value, constant, dims
from litesmith.ir.constants import known_elements
from litesmith.ir.graph import ARITHMETIC
from litesmith.ir.types import BOOL, FLOAT32, INT32, INT32_MAX, INT64, STRING, broadcast_shapes
from litesmith.ops.operands import require_same_dtype, scalar


class Elementwise(Op):
    """Applies a NumPy `function` to each element. The one instance of each kind is below."""

    kind: str
    function: Callable[..., Any] = field(repr=False)
    result_dtype: DType | None = field(default=None, repr=False)

    arity: ClassVar[int]
    __eq__ = object.__eq__
    __hash__ = object.__hash__
    data_positions = None

    def infer(self, *operands: Value) -> Type:
        if len(operands) != self.arity:
            raise Refusal(f"it takes {counted(self.arity, 'operand')}, not {len(operands)}")
        require_same_dtype(operands)
        dtype = operands[0].dtype if self.result_dtype is None else self.result_dtype
        return Type(dtype, broadcast_shapes(*[x.shape for x in operands]))

    def evaluate(self, *arrays: Array) -> Any:
        return self.function(*arrays)

    def promote(self, operands: Sequence[Operand]) -> list[Value]:
        return _as_values(operands)


class Unary(Elementwise):
    arity = 1


class StepFunction(Unary):
    """A function whose result jumps, such as floor or sign."""

    def is_step(self, operands: Sequence[Value]) -> bool:
        return True


class Transcendental(Unary):
    """A function that each runtime approximates in its own way."""

    is_reproducible = False


class Binary(Elementwise):
    arity = 2

    def propagate(self, x: Value, y: Value) -> Array | None:
        function = _ON_SIZES.get(self.kind)
        if function is None:
            return None

        def apply(a: Dim | None, b: Dim | None) -> Dim | None:
            divides_by_zero = b == 0 and self.kind in ("div", "floor_div", "floor_mod")
            return None if a is None or b is None or divides_by_zero else function(a, b)

        return np.asarray(np.frompyfunc(apply, 2, 1)(known_elements(x), known_elements(y)), object)


class Comparison(Binary):
    def is_step(self, operands: Sequence[Value]) -> bool:
        x, y = operands
        looks_for_nan = x is y
        looks_for_infinity = (number := scalar(y)) is not None and math.isinf(number)
        return not (looks_for_nan or looks_for_infinity)


class FloorDivision(Binary):
    def is_step(self, operands: Sequence[Value]) -> bool:
        return True


def _truncated_quotient(a: Dim, b: Dim) -> Dim | None:
    return a // b if dims.is_non_negative(a) and dims.is_non_negative(b) else None


# The operators that also work on symbolic sizes.
_ON_SIZES: dict[str, Callable[[Dim, Dim], Dim | None]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _truncated_quotient,
    "floor_div": operator.floordiv,
    "floor_mod": operator.mod,
    "maximum": dims.maximum,
    "minimum": dims.minimum,
}


class LeakyRelu(Op):
    alpha: float

    def infer(self, x: Value) -> Type:
        return x.type

    def evaluate(self, x: Array) -> Array:
        return np.where(x > 0, x, x * self.alpha)


class Cast(Op):
    dtype: DType

    def is_step(self, operands: Sequence[Value]) -> bool:
        return self.dtype.kind in "biu"

    def infer(self, x: Value) -> Type:
        require(STRING not in (x.dtype, self.dtype), "strings cannot be cast")
        return Type(self.dtype, x.shape)

    def evaluate(self, x: Array) -> Array:
        drops_imaginary = x.dtype.kind == "c" and self.dtype.kind != "c"
        return (x.real if drops_imaginary else x).astype(self.dtype)

    def propagate(self, x: Value) -> Array | None:
        return x.known if x.dtype in (INT32, INT64) else None


class WideningCast(Cast):
    """A cast to the float type in which a layer computes. Its operand need not be rounded first."""


class SaturatingCast(Op):
    """Casts an int64 bound or size to int32, and clips what lies beyond 32 bits."""

    def infer(self, x: Value) -> Type:
        return Type(INT32, x.shape)

    def evaluate(self, x: Array) -> Array:
        return np.clip(x, -INT32_MAX, INT32_MAX)

    def propagate(self, x: Value) -> Array | None:
        def saturated(size: Dim | None) -> Dim | None:
            return max(-INT32_MAX, min(size, INT32_MAX)) if isinstance(size, int) else size

        if x.known is None:
            return None
        return np.asarray(np.frompyfunc(saturated, 1, 1)(x.known), object)


class Bitcast(Op):
    """The same bytes as another type. A change of width adds or consumes a last axis."""

    dtype: DType

    def is_step(self, operands: Sequence[Value]) -> bool:
        return True

    def infer(self, x: Value) -> Type:
        require(STRING not in (x.dtype, self.dtype), "strings cannot be bitcast")
        old = x.dtype.itemsize
        new = self.dtype.itemsize
        if old >= new:
            return Type(self.dtype, x.shape if old == new else (*x.shape, old // new))
        require(x.shape[-1:] == (new // old,), f"the last axis must have size {new // old}")
        return Type(self.dtype, x.shape[:-1])

    def evaluate(self, x: Array) -> Array:
        if x.itemsize < self.dtype.itemsize:
            return np.ascontiguousarray(x).view(self.dtype)[..., 0]
        pieces = np.ascontiguousarray(x[..., None]).view(self.dtype)
        return pieces[..., 0] if x.itemsize == self.dtype.itemsize else pieces


class Select(Op):
    data_positions = (1, 2)

    def infer(self, condition: Value, x: Value, y: Value) -> Type:
        if condition.dtype != BOOL:
            raise Refusal(f"the condition must be bool, not {condition.type}")
        require_same_dtype((x, y))
        return x.type.with_shape(broadcast_shapes(condition.shape, x.shape, y.shape))

    def evaluate(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)

    def propagate(self, condition: Value, x: Value, y: Value) -> Array | None:
        if not isinstance(condition, Constant):
            return None
        return np.where(condition.array, known_elements(x), known_elements(y))

    def promote(self, operands: Sequence[Operand]) -> Sequence[Operand]:
        return [*operands[:1], *_as_values(operands[1:])]


class LateSelect(Select):
    """A selection that always runs, even among constants. Only targets use it."""

    kind = "select"
    folds = False

    def propagate(self, *operands: Value) -> None:
        return None


def _as_values(operands: Sequence[Operand]) -> list[Value]:
    """The operands as values. Plain numbers take the element type of the first value among them."""
    values = [x for x in operands if isinstance(x, Value)]
    if len(values) == len(operands):
        return values
    dtype = values[0].dtype if values else None
    return [x if isinstance(x, Value) else constant(x, dtype) for x in operands]


def _divide(x: Array, y: Array) -> Any:
    """Integers round toward zero."""
    return (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y


def _floor_divide(x: Array, y: Array) -> Any:
    # For floats NumPy floors the exact quotient, but runtimes floor the rounded one.
    return x // y if x.dtype.kind in "iu" else np.floor(x / y)


def _gelu_tanh(x: Array) -> Any:
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def _shift_right(x: Array, y: Array) -> Any:
    return x >> np.clip(y, 0, 8 * x.itemsize - 1)


_erfc = np.vectorize(math.erfc, otypes=[float])

absolute = Unary("abs", np.abs)
neg = Unary("neg", np.negative)
sign = StepFunction("sign", np.sign)
square = Unary("square", np.square)
sqrt = Unary("sqrt", np.sqrt)
rsqrt = Unary("rsqrt", lambda x: 1 / np.sqrt(x))
exp = Transcendental("exp", np.exp)
log = Unary("log", np.log)
sin = Transcendental("sin", np.sin)
cos = Transcendental("cos", np.cos)
tanh = Transcendental("tanh", np.tanh)
erf = Transcendental("erf", np.vectorize(math.erf, otypes=[float]))
erfc = Transcendental("erfc", _erfc)
floor = StepFunction("floor", np.floor)
ceil = StepFunction("ceil", np.ceil)
rint = StepFunction("round", np.rint)
logical_not = Unary("logical_not", np.logical_not)
real = Unary("real", np.real, FLOAT32)
imag = Unary("imag", np.imag, FLOAT32)
complex_abs = Unary("complex_abs", np.abs, FLOAT32)

sigmoid = Transcendental("logistic", lambda x: 1 / (1 + np.exp(-x)))
relu = Unary("relu", lambda x: np.maximum(x, 0))
relu6 = Unary("relu6", lambda x: np.clip(x, 0, 6))
relu_n1_to_1 = Unary("relu_n1_to_1", lambda x: np.clip(x, -1, 1))
elu = Transcendental("elu", lambda x: np.where(x > 0, x, np.expm1(x)))
hard_swish = Unary("hard_swish", lambda x: x * (np.clip(x + 3, 0, 6) / 6))
gelu = Transcendental("gelu", lambda x: x / 2 * _erfc(-x / math.sqrt(2)))
gelu_tanh = Transcendental("gelu_tanh", _gelu_tanh)

add = Binary("add", np.add)
sub = Binary("sub", np.subtract)
mul = Binary("mul", np.multiply)
div = Binary("div", _divide)
floor_div = FloorDivision("floor_div", _floor_divide)
floor_mod = FloorDivision("floor_mod", np.mod)
power = Binary("pow", np.power)
maximum = Binary("maximum", np.maximum)
minimum = Binary("minimum", np.minimum)
squared_difference = Binary("squared_difference", lambda x, y: np.square(x - y))
atan2 = Binary("atan2", np.arctan2)
prelu = Binary("prelu", lambda x, slope: np.where(x >= 0, x, x * slope))
bitwise_xor = Binary("bitwise_xor", np.bitwise_xor)
right_shift = Binary("right_shift", _shift_right)
logical_and = Binary("logical_and", np.logical_and)
logical_or = Binary("logical_or", np.logical_or)
equal = Comparison("equal", np.equal, BOOL)
not_equal = Comparison("not_equal", np.not_equal, BOOL)
less = Comparison("less", np.less, BOOL)
less_equal = Comparison("less_equal", np.less_equal, BOOL)
greater = Comparison("greater", np.greater, BOOL)
greater_equal = Comparison("greater_equal", np.greater_equal, BOOL)

select = Select()

# Python's operators on values, as in `x + y`, build these.
ARITHMETIC.update(
    {"+": add, "-": sub, "*": mul, "/": div, "//": floor_div, "%": floor_mod},
    **{"<": less, "<=": less_equal, ">": greater, ">=": greater_equal},
    **{"&": logical_and, "|": logical_or, "~": logical_not, "neg": neg, "abs": absolute},
)


def cast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else Cast(dtype)(x)


def widen(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else WideningCast(dtype)(x)


def saturate(x: Value) -> Value:
    """A size, a bound or an index of any integer type as int32, without wrapping around."""
    if x.dtype.kind == "u" and x.dtype.itemsize >= INT32.itemsize:
        x = cast(x, INT64)
        x = select(x < 0, INT32_MAX, x)
    if x.dtype != INT64:
        return cast(x, INT32)
    if isinstance(x.op, Cast) and x.inputs[0].dtype == INT32:
        return x.inputs[0]
    return SaturatingCast()(x)


def clip(x: Value, low: Operand, high: Operand) -> Value:
    return minimum(maximum(x, low), high)
