"""Conversions between element types, also those of 4 and 8 bits that LiteRT does not compute in."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.jax.lowerings.registry import Call, lowers, lowers_elementwise
from litesmith.formats.jax.lowerings.spreads import widened
from litesmith.formats.jax.module import has_stand_in
from litesmith.formats.named_graph import DeclaredType
from litesmith.ir import Value
from litesmith.ir.types import BOOL, FLOAT32, INT32, is_float
from litesmith.nn import bits, float_bits

WIDER_HINT = "cast it to a wider type in JAX"
# Their results need no rounding to a type that another stands in for.
_KEEPING_ELEMENTS = """broadcast_in_dim case concatenate constant convert dynamic_broadcast_in_dim
dynamic_gather dynamic_reshape dynamic_slice dynamic_update_slice gather gather_or_nan if
optimization_barrier pad real_dynamic_slice reshape reverse select slice transpose while""".split()


def check_result_types(op: str, types: Sequence[DeclaredType]) -> None:
    for dtype, _ in types:
        is_exact = not has_stand_in(dtype) or op.partition(".")[2] in _KEEPING_ELEMENTS
        require(is_exact, f"arithmetic in {dtype.name} is not supported", WIDER_HINT)


@lowers_elementwise("convert")
def convert(x: Value, *, node: Call) -> Value:
    if x.dtype.kind == "c" and node.dtype.kind != "c":
        x = ops.real(x)
    declared = node.types[0].dtype
    if not has_stand_in(declared):
        return ops.cast(x, node.dtype)
    if node.dtype == FLOAT32:
        return float_bits.rounded_to(ops.cast(x, FLOAT32), declared)
    low = -8 if node.dtype.kind == "i" else 0  # floats saturate, and integers wrap around
    if is_float(x.dtype):
        return ops.cast(ops.clip(x, low, low + 15), node.dtype)
    return ops.cast((ops.cast(x, INT32) % 16 - low) % 16 + low, node.dtype)


@lowers("bitcast_convert")
def bitcast(x: Value, *, node: Call) -> Value:
    """The bits are those of the declared types, and not of the floats that stand in for them."""
    old, new = node.operand_types[0].dtype, node.types[0].dtype
    if old == new:
        return x
    require(BOOL not in (old, new), "booleans cannot be packed into bits")
    require(not has_stand_in(old), f"the bits of {old.name} cannot be read", WIDER_HINT)
    # LiteRT has no bitcast of bfloat16, which is the upper half of a float32.
    if old.name == "bfloat16":
        word = bits.reinterpret(float_bits.with_fewer_bits(x, exponent=None, mantissa=7), INT32)
        x = ops.cast(ops.right_shift(word, 16), np.dtype(np.int16))
    else:
        x = ops.cast(x, old)
    if new.name == "bfloat16":
        halves = bits.reinterpret(x, np.dtype(np.int16))
        return bits.reinterpret(ops.cast(halves, INT32) * 2**16, FLOAT32)
    return widened(bits.reinterpret(x, new))
