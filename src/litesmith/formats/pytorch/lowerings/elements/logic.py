"""Logical and bitwise operators."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from litesmith import ops
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.promotion import Scalar, promoted
from litesmith.formats.pytorch.lowerings.registry import LOWERINGS, lowers
from litesmith.ir import Value
from litesmith.ir.types import BOOL
from litesmith.nn import bits

Binary = Callable[[Value, Value], Value]


def _logical(op: Binary, x: Value, y: Value) -> Value:
    return op(*promoted(x, y, dtype=BOOL))


def _bitwise(logical: Binary, on_bits: Binary, x: Scalar, y: Scalar, *, node: TorchNode) -> Value:
    function = logical if node.dtype == BOOL else on_bits
    return function(*promoted(x, y, dtype=node.dtype))


_CONNECTIVES: dict[str, tuple[Binary, Binary]] = {
    "and": (ops.logical_and, bits.bitwise_and),
    "or": (ops.logical_or, bits.bitwise_or),
    "xor": (ops.not_equal, ops.bitwise_xor),
}
for _name, (_op, _on_bits) in _CONNECTIVES.items():
    LOWERINGS[f"logical_{_name}"] = partial(_logical, _op)
    lowers(f"bitwise_{_name}", f"__{_name}__")(partial(_bitwise, _op, _on_bits))


@lowers("logical_not")
def logical_not(x: Value) -> Value:
    return ~ops.cast(x, BOOL)


@lowers("bitwise_not")
def bitwise_not(x: Value) -> Value:
    return ~x if x.dtype == BOOL else bits.invert(x)


@lowers("bitwise_left_shift", "__lshift__")
def left_shift(x: Scalar, count: Scalar, *, node: TorchNode) -> Value:
    x, count = promoted(x, count, dtype=node.dtype)
    return ops.select(_is_within_width(count), bits.left_shift(x, count), 0)


@lowers("bitwise_right_shift", "__rshift__")
def right_shift(x: Scalar, count: Scalar, *, node: TorchNode) -> Value:
    x, count = promoted(x, count, dtype=node.dtype)
    only_sign = -ops.cast(x < 0, x.dtype) if x.dtype.kind == "i" else 0
    return ops.select(_is_within_width(count), ops.right_shift(x, count), only_sign)


def _is_within_width(count: Value) -> Value:
    """Any other count shifts everything out."""
    return (count >= 0) & (count < 8 * count.dtype.itemsize)
