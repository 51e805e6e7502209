"""Random numbers from Philox 4x32-10, a function of a key and a counter, exact to the bit.

A key is two 32-bit words and a counter four, the lowest first. Each counter gives four words.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Value, constant
from litesmith.ir.types import FLOAT32, INT32, INT64
from litesmith.nn.bits import reinterpret
from litesmith.nn.grids import arange, column, number

ROUNDS = 10
_MULTIPLIERS = [0xD2511F53 - (1 << 32), 0xCD9E8D57 - (1 << 32)]  # as signed words
_KEY_STEPS = [0x9E3779B9, 0xBB67AE85]
_SMALLEST_UNIFORM = 1e-7  # of those whose logarithm is taken
_RESERVED_COUNTERS = 256  # for each four truncated numbers
_TRIED_COUNTERS = 5  # of their 20 numbers, fewer than 4 fit with a chance below 1e-19


class Generator(NamedTuple):
    key: Value
    counter: Value

    def blocks(self, offsets: Value) -> Value:
        """The four words that lie at each of these int32 distances from the counter."""
        start, high = ops.unstack(reinterpret(ops.reshape(self.counter, [2, 2]), INT64), 0)
        low = start + ops.cast(offsets, INT64)
        high = high + ops.cast((start < 0) & (low >= 0), INT64)
        words = _halves(ops.stack([low, high], 1))
        even = ops.take(words, 2, 0)
        odd = ops.take(words, 2, 1)
        steps = constant([[turn * step for step in _KEY_STEPS] for turn in range(ROUNDS)], INT64)
        for key in ops.unstack(ops.take(_halves(ops.cast(self.key, INT64) + steps), 2, 0), 0):
            upper, lower = _wide_product(even)
            even = ops.bitwise_xor(ops.bitwise_xor(ops.Reverse((1,))(upper), odd), key)
            odd = ops.Reverse((1,))(lower)
        return ops.reshape(ops.stack([even, odd], 2), [-1, 4])

    def words(self, count: ops.Size) -> Value:
        return _first(self.blocks(arange(_block_count(count))), count)

    def uniform(self, count: ops.Size, bits: int = 23) -> Value:
        """From 0 up to 1, with as many bits as the wanted type's mantissa has."""
        return _fractions(self.words(count), bits)

    def normal(self, count: ops.Size) -> Value:
        return _first(_normals(self.blocks(arange(_block_count(count)))), count)

    def truncated_normal(self, count: ops.Size) -> Value:
        """Each group takes the first four of its own normal numbers that lie within 2."""
        starts = column(arange(_block_count(count)) * _RESERVED_COUNTERS)
        offsets = ops.reshape(starts + arange(_TRIED_COUNTERS), [-1])
        tried = ops.reshape(_normals(self.blocks(offsets)), [-1, 4 * _TRIED_COUNTERS])
        _, first = ops.TopK().results(ops.cast(abs(tried) < 2, FLOAT32), constant(4))
        return _first(ops.Gather(1, 1)(tried, first), count)


def _wide_product(words: Value) -> tuple[Value, Value]:
    """The two halves of an unsigned product, from the signed one, which fits in 64 bits."""
    halves = _halves(ops.cast(words, INT64) * constant(_MULTIPLIERS, INT64))
    correction = words + ops.cast(words < 0, INT32) * _MULTIPLIERS
    return ops.take(halves, 2, 1) + correction, ops.take(halves, 2, 0)


def _halves(x: Value) -> Value:
    return reinterpret(x, INT32)


def _block_count(count: ops.Size) -> ops.Size:
    return ops.as_size((number(count) + 3) // 4)


def _first(x: Value, count: ops.Size) -> Value:
    return ops.Window()(ops.reshape(x, [-1]), ops.vector([0]), ops.vector([count]))


def _fractions(words: Value, bits: int) -> Value:
    return ops.cast(words % (1 << bits), FLOAT32) * 2.0**-bits


def _normals(blocks: Value) -> Value:
    """Box and Muller's transform of each pair of words."""
    first, second = ops.unstack(_fractions(ops.reshape(blocks, [-1, 2]), 23), 1)
    radius = ops.sqrt(ops.log(ops.maximum(first, _SMALLEST_UNIFORM)) * -2)
    angle = second * (2 * math.pi)
    return ops.stack([ops.sin(angle) * radius, ops.cos(angle) * radius], 1)
