"""Elementwise arithmetic, comparisons and casts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.lowering_table import Lowering, require_choice
from litesmith.formats.onnx.lowerings.registry import LOWERINGS, lowers, lowers_before
from litesmith.formats.onnx.nodes import Node
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import Constant, Dim, Op, Value, constant, dims
from litesmith.ir.constants import is_small, known_elements
from litesmith.ir.types import BOOL, is_float, is_integer, normalize_axis
from litesmith.nn import bits, functions, trigonometry
from litesmith.ops.operands import is_all


def compare(op: Op, holds: Callable[[int, int], bool], x: Value, y: Value) -> Value:
    """Compare, and fold the result if the signs of the sizes in the operands decide it.

    Exporters ask whether a size is -1 or 0, and sizes are never negative.
    """

    def decided(a: Dim | None, b: Dim | None) -> bool | None:
        if a is None or b is None:
            return None
        answers = {holds(sign, 0) for sign in _possible_signs(a - b)}
        return answers.pop() if len(answers) == 1 else None

    result = op(x, y)
    if is_integer(x.dtype) and all(is_small(v.type) for v in (x, y, result)):
        answers = np.asarray(np.frompyfunc(decided, 2, 1)(known_elements(x), known_elements(y)))
        return result if None in answers.flat else constant(answers, BOOL)
    return result


def _possible_signs(difference: Dim) -> list[int]:
    signs = []
    if not dims.is_non_negative(difference):
        signs.append(-1)
    if not (dims.is_non_negative(difference - 1) or dims.is_non_negative(-1 - difference)):
        signs.append(0)
    if not dims.is_non_negative(0 - difference):
        signs.append(1)
    return signs


LOWERINGS.update(
    {
        "Add": ops.add,
        "Sub": ops.sub,
        "Div": ops.div,
        "Neg": ops.neg,
        "Abs": ops.absolute,
        "Sign": ops.sign,
        "Floor": ops.floor,
        "Ceil": ops.ceil,
        "Round": ops.rint,
        "Reciprocal": lambda x: 1 / x,
        "Sqrt": ops.sqrt,
        "Exp": ops.exp,
        "Expm1": functions.expm1,
        "Log": ops.log,
        # On some processors, XNNPACK's logarithm of infinity or NaN is finite.
        "Log1p": lambda x: ops.select(x < np.inf, functions.log1p(x), x),
        "Erf": ops.erf,
        "Sin": ops.sin,
        "Cos": ops.cos,
        "Tan": trigonometry.tan,
        "Asin": trigonometry.asin,
        "Acos": trigonometry.acos,
        "Atan": trigonometry.atan,
        "Sinh": trigonometry.sinh,
        "Cosh": trigonometry.cosh,
        "Tanh": ops.tanh,
        "Asinh": trigonometry.asinh,
        "Acosh": trigonometry.acosh,
        "Atanh": trigonometry.atanh,
        "Sum": lambda *terms: reduce(ops.add, terms),
        "Mean": lambda *terms: reduce(ops.add, terms) / len(terms),
        "Max": lambda *terms: reduce(ops.maximum, terms),
        "Min": lambda *terms: reduce(ops.minimum, terms),
        "Equal": partial(compare, ops.equal, operator.eq),
        "Less": partial(compare, ops.less, operator.lt),
        "LessOrEqual": partial(compare, ops.less_equal, operator.le),
        "Greater": partial(compare, ops.greater, operator.gt),
        "GreaterOrEqual": partial(compare, ops.greater_equal, operator.ge),
        "And": ops.logical_and,
        "Or": ops.logical_or,
        "Xor": ops.not_equal,
        "Not": ops.logical_not,
        "Where": ops.select,
        "BitwiseAnd": bits.bitwise_and,
        "BitwiseOr": bits.bitwise_or,
        "BitwiseXor": ops.bitwise_xor,
        "BitwiseNot": bits.invert,
        "CastLike": lambda x, like: ops.cast(x, like.dtype),
    }
)


@lowers("IsNaN")
def is_nan(x: Value) -> Value:
    """Also true in each row of a softmax whose mask hides all of it.

    PyTorch finds such rows by their NaN, which LiteRT may not give.
    """
    found = functions.is_nan(x)
    match x:
        case Value(ops.Softmax(), [Value(ops.add, terms)]):
            for mask in terms:
                choices = mask.inputs[1:] if mask.op == ops.select else [mask]
                if any(isinstance(c, Constant) and (c.array == -np.inf).any() for c in choices):
                    axes = [-1] if mask.rank else []
                    hidden = ops.reduce_axes("all", ops.equal(mask, -np.inf), axes, True)
                    found = found if is_all(hidden, False) else found | hidden
    return found


@lowers("IsInf")
def is_infinite(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    above = ops.equal(x, np.inf) & constant(bool(detect_positive))
    below = ops.equal(x, -np.inf) & constant(bool(detect_negative))
    return above | below


@lowers("Pow")
def power(x: Value, y: Value) -> Value:
    if is_integer(x.dtype) and is_float(y.dtype):
        # The kernel's 9.0 ** 0.5 may be just under 3, which the cast would make 2.
        real = ops.power(ops.cast(x, y.dtype), y)
        is_whole = abs(real - ops.rint(real)) < abs(real) * 1e-6
        return ops.cast(ops.select(is_whole, ops.rint(real), real), x.dtype)
    return ops.power(x, ops.cast(y, x.dtype))


def broadcast_from_axis(
    lowering: Lowering, x: Value, y: Value, *, axis: int | None = None, broadcast: int = 0
) -> Value:
    """Before opset 7, the first axis of `y` could be aligned with any `axis` of `x`."""
    if broadcast and axis is not None and y.type.size != 1:
        count = x.rank - normalize_axis(axis, x.rank)
        require(y.rank <= count, f"its second operand does not fit at axis {axis}")
        y = ops.expand_dims(y, *range(y.rank, count))
    result: Value = lowering(x, y)
    return result


for _name in "Add Sub Div Pow And Or Xor Equal Less Greater".split():
    lowers_before(7, _name)(partial(broadcast_from_axis, LOWERINGS[_name]))
lowers_before(7, "Mul")(partial(broadcast_from_axis, ops.mul))


@lowers("Mul")
def multiply(x: Value, y: Value, *, node: Node) -> Value:
    layer = node.context.dynamic_layers.product(x, y)
    return ops.mul(x, y) if layer is None else layer


@lowers("Mod")
def remainder(x: Value, y: Value, *, fmod: int = 0) -> Value:
    return functions.truncated_remainder(x, y) if fmod else x % y


@lowers("BitShift")
def shift(x: Value, count: Value, *, direction: str) -> Value:
    """A count that is out of range shifts everything out."""
    require_choice("direction", direction, "LEFT", "RIGHT")
    shifted = bits.left_shift(x, count) if direction == "LEFT" else ops.right_shift(x, count)
    is_inside = (count >= 0) & (count < 8 * x.dtype.itemsize)
    if is_all(is_inside, True):
        return shifted
    if x.dtype.kind == "i" and direction == "RIGHT":
        return ops.select(is_inside, shifted, ops.select(x < 0, constant(-1, x.dtype), 0))
    return ops.select(is_inside, shifted, constant(0, x.dtype))


@lowers("Cast")
def cast(x: Value, *, to: int) -> Value:
    return ops.cast(x, dtype_of(to))


@lowers("BitCast")
def bitcast(x: Value, *, to: int) -> Value:
    dtype = dtype_of(to)
    require(dtype.itemsize == x.dtype.itemsize, "both types must be equally wide")
    if BOOL in (dtype, x.dtype):
        return ops.cast(x, dtype)
    return bits.reinterpret(x, dtype)


@lowers("Clip")
def clip(
    x: Value,
    low: Value | None = None,
    high: Value | None = None,
    *,
    min: float | None = None,
    max: float | None = None,
) -> Value:
    """The bounds are attributes before opset 11. One that is left out lets an infinity pass."""
    lower = min if low is None else ops.reshape(low, [])
    upper = max if high is None else ops.reshape(high, [])
    if lower is not None:
        x = ops.maximum(x, lower)
    return x if upper is None else ops.minimum(x, upper)
