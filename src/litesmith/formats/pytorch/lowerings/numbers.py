"""Sizes, Python's own arithmetic on them, and the assertions that tracing adds."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from litesmith import ops
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_scalar, as_tensor, promoted
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.ir import Value
from litesmith.ir.types import BOOL, FLOAT32, INT32, INT64


@lowers("sym_size.int")
def size(x: Value, dim: int) -> ops.Size:
    return ops.size_of(x, dim)


@lowers("sym_numel")
def element_count(x: Value) -> ops.Size:
    return ops.size_product(ops.sizes_of(x))


@lowers("item", "_local_scalar_dense")
def item(x: Value) -> Scalar:
    element = ops.reshape(x, [])
    number: Scalar = as_scalar(ops.cast(element, INT64) if x.dtype.kind == "u" else element)
    return number


@lowers("_assert_async", "_assert_scalar", "_assert_tensor_metadata")
@lowers("sym_constrain_range", "sym_constrain_range_for_size")
def assertion(*_: Any) -> list[Value]:
    """LiteRT has no operator that stops a run."""
    return []


def _arithmetic(on_numbers: Callable[..., Any], on_values: Callable[..., Value], *x: Scalar) -> Any:
    numbers = [as_scalar(each) for each in x]
    if not any(isinstance(each, Value) for each in numbers):
        return on_numbers(*numbers)
    is_large = any(isinstance(each, int) and abs(each) >= 1 << 31 for each in numbers)
    tensors = promoted(*numbers, dtype=INT64 if is_large else None)
    if tensors[0].dtype == BOOL and on_values in (ops.add, ops.sub, ops.mul):
        tensors = promoted(*tensors, dtype=INT32)
    return on_values(*tensors)


def _truncated(x: Value) -> Value:
    return ops.cast(x, INT64) if x.dtype == FLOAT32 else x


def _in_float(function: Callable[..., Value], *x: Value) -> Value:
    return function(*promoted(*x, dtype=FLOAT32))


def _power(base: float, exponent: float) -> float:
    """Through floats, since Python would compute an integer of any length."""
    power = math.pow(base, exponent)
    is_integer = isinstance(base, int) and isinstance(exponent, int) and exponent >= 0
    return base**exponent if is_integer else power


def _twos(count: Value) -> Value:
    return ops.power(2, count)


def _unchanged(x: Value) -> Value:
    return x


_FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., Value]]] = {
    "operator.add": (operator.add, ops.add),
    "operator.sub": (operator.sub, ops.sub),
    "operator.mul": (operator.mul, ops.mul),
    "operator.truediv": (operator.truediv, partial(_in_float, ops.div)),
    "operator.floordiv": (operator.floordiv, ops.floor_div),
    "operator.mod": (operator.mod, ops.floor_mod),
    "operator.pow": (_power, ops.power),
    "operator.lshift": (lambda x, count: x * _power(2, count), lambda x, count: x * _twos(count)),
    "operator.rshift": (operator.rshift, lambda x, count: x // _twos(count)),
    "operator.neg": (operator.neg, ops.neg),
    "operator.pos": (operator.pos, _unchanged),
    "operator.eq": (operator.eq, ops.equal),
    "operator.ne": (operator.ne, ops.not_equal),
    "operator.lt": (operator.lt, ops.less),
    "operator.le": (operator.le, ops.less_equal),
    "operator.gt": (operator.gt, ops.greater),
    "operator.ge": (operator.ge, ops.greater_equal),
    "operator.and_": (operator.and_, ops.logical_and),
    "operator.or_": (operator.or_, ops.logical_or),
    "math.trunc": (math.trunc, _truncated),
    "torch.sym_int": (int, _truncated),
    "torch.sym_float": (float, partial(_in_float, _unchanged)),
    "torch._sym_sqrt": (math.sqrt, partial(_in_float, ops.sqrt)),
    "torch.sym_not": (operator.not_, ops.logical_not),
    "torch.sym_max": (max, ops.maximum),
    "torch.sym_min": (min, ops.minimum),
}
LOWERINGS.update({name: partial(_arithmetic, *pair) for name, pair in _FUNCTIONS.items()})


@lowers("torch.sym_ite")
def choice(condition: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
    number: Scalar = as_scalar(ops.select(as_tensor(condition), *promoted(then, otherwise)))
    return number
