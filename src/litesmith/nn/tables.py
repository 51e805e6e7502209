"""Static lookup tables: the index of a key among constants, and then a gather."""

from __future__ import annotations

import numpy as np

from litesmith import ops
from litesmith.ir import Array, Constant, Value, constant
from litesmith.ir.types import INT32, STRING


def look_up(wanted: Value, keys: Constant, values: Value, default: Value) -> Value:
    """The keys are distinct strings, or integers in ascending order."""
    flat = ops.reshape(wanted, [-1])
    indices = ops.KeyIndex(keys)(flat) if keys.dtype == STRING else _search(keys.array, flat)
    found = ops.Gather()(ops.concat([values, ops.reshape(default, [1])], 0), indices)
    return ops.reshape(found, ops.shape_of(wanted))


def _search(keys: Array, wanted: Value) -> Value:
    """Find indices among sorted integers by binary search. A missing key gets their count."""
    size = 1 << len(keys).bit_length()
    padded = constant(np.append(keys, [np.iinfo(keys.dtype).max] * (size - len(keys))), keys.dtype)
    below: Value = constant(0, INT32)
    while size := size // 2:
        below = below + ops.cast(ops.Gather()(padded, below + (size - 1)) < wanted, INT32) * size
    is_found = ops.equal(ops.Gather()(padded, below), wanted)
    return ops.select(is_found, below, constant(len(keys), INT32))
