"""Runs complex64 operators on the real and imaginary parts."""

from __future__ import annotations

import operator
from collections.abc import Callable

from litesmith import ops
from litesmith.ir import Op, Operation, Value
from litesmith.nn import complex_numbers
from litesmith.nn.complex_numbers import Parts, pack, packed_parts, parts
from litesmith.ops.operands import Movement
from litesmith.rewrite import Effect, Outcome, RuleSet
from litesmith.targets.target import Target

rules = RuleSet()

_FORMULAS: dict[Op, Callable[..., Parts]] = {
    ops.mul: operator.mul,
    ops.div: operator.truediv,
    ops.square: lambda z: z * z,
    ops.squared_difference: lambda x, y: (x - y) * (x - y),
    ops.exp: complex_numbers.exp,
    ops.log: complex_numbers.log,
    ops.sqrt: complex_numbers.sqrt,
    ops.power: complex_numbers.power,
    ops.tanh: complex_numbers.tanh,
    ops.sign: lambda z: parts(complex_numbers.sign(pack(z))),
}
_LINEAR = ("add", "sub", "neg", "sum", "mean", "cumsum", "segment_sum", "scatter_nd")
_MOVING = (Movement, ops.Select, ops.OneHot, ops.ReverseSequence, ops.UpdateSlice)


def _is_worth_splitting(root: Operation[Op], target: Target) -> bool:
    """Whether there is no complex kernel, or an operand was just packed from its parts."""
    if root.op.is_opaque or not root.inputs:
        return False
    data = [root.inputs[index] for index in root.op.data_operands(root.inputs)]
    if data[0].dtype != ops.COMPLEX64:
        return False
    return target.missing_dtype(root) is not None or any(map(packed_parts, data))


@rules.add(ops.real, ops.imag, ops.ShapeOf)
def read_before_packing(root: Operation[Op], z: Value) -> Outcome:
    """A part or the shape of a complex tensor that was just packed is read from its parts."""
    if (known := packed_parts(z)) is None:
        return None
    if root.op == ops.shape_of:
        return ops.shape_of(known.real)
    return known.real if root.op == ops.real else known.imag


@rules.add(*_MOVING, ops.Elementwise, ops.Reduce, ops.Cumsum, ops.SegmentReduce, ops.ScatterNd)
def each_complex_part(root: Operation[Op], *operands: Value, target: Target) -> Outcome:
    """A linear operator or a move on complex64 runs on the real and imaginary parts separately."""
    op = root.op
    if not (isinstance(op, _MOVING) or op.name in _LINEAR) or not _is_worth_splitting(root, target):
        return None
    real = list(operands)
    imag = list(operands)
    for index in op.data_operands(operands):
        z = parts(operands[index])
        real[index] = z.real
        imag[index] = z.imag
    return [pack(Parts(*pair)) for pair in zip(op.results(*real), op.results(*imag), strict=True)]


@rules.add(*_FORMULAS, effect=Effect.ROUNDING)
def complex_formula(root: Operation[Op], *operands: Value, target: Target) -> Outcome:
    """A complex product, quotient, power, root or other function becomes a formula on its parts."""
    if not _is_worth_splitting(root, target):
        return None
    return pack(_FORMULAS[root.op](*map(parts, operands)))


@rules.add(ops.MatMul, effect=Effect.ROUNDING)
def complex_matmul(root: Operation[Op], x: Value, y: Value, *, target: Target) -> Outcome:
    """A complex matrix product has no kernel, so it becomes real products of the parts."""
    if not _is_worth_splitting(root, target):
        return None
    return pack(parts(x).product(parts(y), root.op))


@rules.add(ops.equal, ops.not_equal)
def complex_equality(root: Operation[Op], x: Value, y: Value, *, target: Target) -> Outcome:
    """A complex == or != has no kernel, so it becomes a comparison of each part."""
    if not _is_worth_splitting(root, target):
        return None
    a = parts(x)
    b = parts(y)
    join = ops.logical_and if root.op == ops.equal else ops.logical_or
    return join(root.op(a.real, b.real), root.op(a.imag, b.imag))
