"""Elementwise operators, activations and matrix products."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings.registry import lower_directly, lowers
from litesmith.formats.onnx.nodes import Node
from litesmith.formats.onnx.tensors import dtype_of
from litesmith.ir import Constant, Dim, Value, constant, dims
from litesmith.ir.types import BOOL, FLOAT32, is_float, is_integer
from litesmith.ir.values import is_small, known_elements
from litesmith.ops.expansions import bits, functions, linear_algebra, trigonometry
from litesmith.ops.expansions.einsum import einsum
from litesmith.ops.expansions.grids import column
from litesmith.ops.operands import is_all

lower_directly(
    {
        "Add": ops.add,
        "Sub": ops.sub,
        "Mul": ops.mul,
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
        "Log1p": functions.log1p,
        "Erf": ops.erf,
        "Sin": ops.sin,
        "Cos": ops.cos,
        "Tan": lambda x: ops.sin(x) / ops.cos(x),
        "Tanh": ops.tanh,
        "Sum": lambda *terms: reduce(ops.add, terms),
        "Mean": lambda *terms: reduce(ops.add, terms) / len(terms),
        "Max": lambda *terms: reduce(ops.maximum, terms),
        "Min": lambda *terms: reduce(ops.minimum, terms),
        "And": ops.logical_and,
        "Or": ops.logical_or,
        "Xor": ops.not_equal,
        "Not": ops.logical_not,
        "Where": ops.select,
        "BitwiseAnd": bits.bitwise_and,
        "BitwiseOr": bits.bitwise_or,
        "BitwiseXor": ops.bitwise_xor,
        "BitwiseNot": bits.invert,
        "Relu": ops.relu,
        "PRelu": lambda x, slope: (
            ops.prelu(x, slope) if is_float(x.dtype) else ops.select(x < 0, x * slope, x)
        ),
        "Sigmoid": ops.sigmoid,
        "HardSwish": ops.hard_swish,
        "Softplus": functions.softplus,
        "Softsign": lambda x: x / (abs(x) + 1),
        "Mish": lambda x: x * ops.tanh(functions.softplus(x)),
        "CastLike": lambda x, like: ops.cast(x, like.dtype),
        "Det": linear_algebra.determinant,
    }
)
lower_directly(
    {
        name.title(): getattr(trigonometry, name)
        for name in "asin acos atan sinh cosh asinh acosh atanh".split()
    }
)

# Each with whether it holds if the left operand is less than, equal to and greater than the right.
_COMPARISONS = {
    "Equal": (ops.equal, (False, True, False)),
    "Less": (ops.less, (True, False, False)),
    "LessOrEqual": (ops.less_equal, (True, True, False)),
    "Greater": (ops.greater, (False, False, True)),
    "GreaterOrEqual": (ops.greater_equal, (False, True, True)),
}


@lowers(*_COMPARISONS)
def compare(node: Node, x: Value, y: Value) -> Value:
    """Exporters ask whether a size is -1 or 0, which its being a size often settles."""
    op, outcomes = _COMPARISONS[node.op]

    def settled(a: Dim | None, b: Dim | None) -> bool | None:
        if a is None or b is None:
            return None
        surely = dims.is_non_negative
        possible = (
            not surely(a - b),
            not (surely(a - b - 1) or surely(b - a - 1)),
            not surely(b - a),
        )
        answers = {outcome for outcome, may in zip(outcomes, possible, strict=True) if may}
        return answers.pop() if len(answers) == 1 else None

    result = op(x, y)
    if is_integer(x.dtype) and all(is_small(v.type) for v in (x, y, result)):
        answers = np.asarray(np.frompyfunc(settled, 2, 1)(known_elements(x), known_elements(y)))
        return result if None in answers.flat else constant(answers, BOOL)
    return result


@lowers("IsNaN")
def is_nan(_: Node, x: Value) -> Value:
    """PyTorch finds the rows that a mask hides wholly by their NaN, which LiteRT may not give."""
    found = functions.is_nan(x)
    match x:
        case Value(ops.Softmax(), [Value(ops.add, terms)]):
            for mask in terms:
                choices = mask.inputs[1:] if mask.op == ops.select else [mask]
                if any(isinstance(c, Constant) and (c.array == -np.inf).any() for c in choices):
                    axes = [-1] * bool(mask.rank)
                    hidden = ops.reduce_axes("all", ops.equal(mask, -np.inf), axes, True)
                    found = found if is_all(hidden, False) else found | hidden
    return found


@lowers("Pow")
def power(_: Node, x: Value, y: Value) -> Value:
    if is_integer(x.dtype) and is_float(y.dtype):
        # The kernel's 9.0 ** 0.5 may be a hair under 3.
        exact = ops.power(ops.cast(x, y.dtype), y)
        return ops.cast(
            ops.select(abs(exact - ops.rint(exact)) < abs(exact) * 1e-6, ops.rint(exact), exact),
            x.dtype,
        )
    return ops.power(x, ops.cast(y, x.dtype))


@lowers("Mod")
def remainder(node: Node, x: Value, y: Value) -> Value:
    return functions.truncated_remainder(x, y) if node.get("fmod", 0) else x % y


@lowers("BitShift")
def shift(node: Node, x: Value, count: Value) -> Value:
    """A count that is out of range shifts everything out."""
    is_left = node.choice("direction", "", "LEFT", "RIGHT") == "LEFT"
    shifted = bits.left_shift(x, count) if is_left else ops.right_shift(x, count)
    is_inside = (count >= 0) & (count < 8 * x.dtype.itemsize)
    filler = (
        ops.select(x < 0, constant(-1, x.dtype), 0)
        if x.dtype.kind == "i" and not is_left
        else constant(0, x.dtype)
    )
    return shifted if is_all(is_inside, True) else ops.select(is_inside, shifted, filler)


@lowers("IsInf")
def is_infinite(node: Node, x: Value) -> Value:
    above, below = (
        constant(bool(node.get(f"detect_{side}", 1))) for side in ("positive", "negative")
    )
    return (ops.equal(x, np.inf) & above) | (ops.equal(x, -np.inf) & below)


@lowers("Cast")
def cast(node: Node, x: Value) -> Value:
    return ops.cast(x, dtype_of(node["to"]))


@lowers("BitCast")
def bitcast(node: Node, x: Value) -> Value:
    dtype = dtype_of(node["to"])
    require(dtype.itemsize == x.dtype.itemsize, "both types must be equally wide")
    if BOOL in (dtype, x.dtype):
        return ops.cast(x, dtype)
    return bits.reinterpret(x, dtype)


@lowers("Clip")
def clip(node: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    for op, bound in ((ops.maximum, node.get("min", low)), (ops.minimum, node.get("max", high))):
        if bound is not None:
            x = op(x, ops.reshape(bound, []) if isinstance(bound, Value) else bound)
    return x


def hard_sigmoid(x: Value, alpha: float, beta: float) -> Value:
    """By way of relu6, which the layer before can apply."""
    return ops.relu6(x * (6 * alpha) + 6 * beta) * (1 / 6)


def elu(x: Value, alpha: float) -> Value:
    return ops.elu(x) if alpha == 1 else ops.LeakyRelu(alpha)(ops.elu(x))


def _gelu(node: Node, x: Value) -> Value:
    return (ops.gelu if node.choice("approximate", "none", "tanh") == "none" else ops.gelu_tanh)(x)


def _swish(node: Node, x: Value) -> Value:
    return x * ops.sigmoid(x * node.get("alpha", 1.0))


_WITH_ATTRIBUTES: dict[str, Callable[..., Value]] = {
    "LeakyRelu": lambda node, x: ops.LeakyRelu(node.get("alpha", 0.01))(x),
    "Elu": lambda node, x: elu(x, node.get("alpha", 1.0)),
    "Selu": lambda node, x: elu(x, node.get("alpha", 1.67326319)) * node.get("gamma", 1.05070102),
    "HardSigmoid": lambda node, x: hard_sigmoid(x, node.get("alpha", 0.2), node.get("beta", 0.5)),
    "ThresholdedRelu": lambda node, x: ops.select(x > node.get("alpha", 1.0), x, 0),
    "Gelu": _gelu,
    "GeGLU": lambda node, gate, x: _gelu(node, gate) * x,
    "Swish": _swish,
    "SwiGLU": lambda node, gate, x: _swish(node, gate) * x,
    "Einsum": lambda node, *operands: einsum(node["equation"], *operands),
}
for _name, _lowering in _WITH_ATTRIBUTES.items():
    lowers(_name)(_lowering)


@lowers("Celu")
def celu(node: Node, x: Value) -> Value:
    alpha = node.get("alpha", 1.0)
    return ops.relu(x) + ops.minimum(functions.expm1(x / alpha) * alpha, 0)


@lowers("Shrink")
def shrink(node: Node, x: Value) -> Value:
    bias, edge, real = (
        node.get("bias", 0.0),
        node.get("lambd", 0.5),
        x if is_float(x.dtype) else ops.cast(x, FLOAT32),
    )
    return ops.cast(
        ops.select(real < -edge, real + bias, ops.select(real > edge, real - bias, 0)), x.dtype
    )


@lowers("Dropout")
def dropout(
    _: Node, x: Value, ratio: Value | None = None, training: Value | None = None
) -> list[Value]:
    is_off = training is None or is_all(training, False) or (ratio is not None and is_all(ratio, 0))
    require(is_off, "it is in training mode", "export the model for inference")
    return [x, ops.broadcast_to(constant(True), ops.shape_of(x))]


@lowers("MatMul")
def matmul(_: Node | None, x: Value, y: Value) -> Value:
    """A vector is a row on the left, and a column on the right."""
    result = ops.matmul(
        ops.expand_dims(x, 0) if x.rank == 1 else x, column(y) if y.rank == 1 else y
    )
    return ops.squeeze(result, *[-2] * (x.rank == 1), *[-1] * (y.rank == 1))


@lowers("Gemm")
def gemm(node: Node, x: Value, y: Value, bias: Value | None = None) -> Value:
    y = ops.transpose(y, (1, 0)) if node.get("transB", 0) else y
    result = matmul(
        node, ops.move_axis(x, -1, -2) if node.get("transA", 0) and x.rank > 1 else x, y
    )
    alpha, beta = float(node.get("alpha", 1)), float(node.get("beta", 1))
    require(
        is_float(x.dtype) or (alpha.is_integer() and beta.is_integer()),
        "integers need whole factors",
    )
    return result * alpha if bias is None or not beta else result * alpha + bias * beta


@lowers("GroupedMatMul")
def grouped_matmul(
    node: Node, x: Value, weights: Value, groups: Value, bias: Value | None = None
) -> Value:
    chosen, rows = ops.Gather()(weights, ops.saturate(groups)), ops.expand_dims(x, 1, 2)
    result = ops.squeeze(ops.MatMul(False, bool(node.get("transB", 0)))(rows, chosen), 2)
    return result if bias is None else result + ops.Gather()(bias, ops.saturate(groups))
