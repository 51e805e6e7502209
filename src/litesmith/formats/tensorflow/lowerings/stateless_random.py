"""Random numbers that follow from a seed. They are the ones that TensorFlow draws on a CPU."""

from __future__ import annotations

import re
from collections.abc import Callable

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lowers
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import FLOAT32, INT32, INT32_MAX, INT64
from litesmith.nn.bits import UINT32, UINT64, from_int64, reinterpret, to_int64
from litesmith.nn.philox import Generator
from litesmith.ops.operands import integer

_PHILOX = 1
_AUTOMATIC = 3
_SCRAMBLING_KEY = [0x3EC8F720, 0x02461E29]
_MANTISSA_BITS = {"float32": 23, "float16": 10, "bfloat16": 7}
_KERAS_AUGMENTATION = re.compile(r"(?:^|/)(random_\w+)/")

Distribution = Callable[..., Value]


def _seeded(seed: Value, node: Node) -> Generator:
    """The seed is scrambled first, so that similar ones give unrelated numbers."""
    if layer := _KERAS_AUGMENTATION.search(node.name):
        hint = "if it is for training alone, convert the model's .keras file instead"
        warn(f"the layer '{layer[1]}' still draws random numbers: {hint}")
    counter = ops.reshape(reinterpret(ops.cast(ops.reshape(seed, [2]), INT64), INT32), [4])
    key, high = ops.split(Generator(constant(_SCRAMBLING_KEY), counter).words(4), 0, 2)
    return Generator(key, ops.concat([constant([0, 0]), high], 0))


def _given(key: Value, counter: Value, algorithm: Value) -> Generator:
    is_philox = integer(algorithm, "the algorithm") in (_PHILOX, _AUTOMATIC)
    require(is_philox, "only the Philox algorithm is supported", 'draw with alg="philox"')
    counter = ops.take(reinterpret(counter, INT32), 0, ops.Span(None, 2))
    return Generator(ops.reshape(reinterpret(key, INT32), [2]), ops.reshape(counter, [4]))


@lowers("StatelessRandomGetAlg")
def algorithm() -> Value:
    return constant(_PHILOX)


@lowers("StatelessRandomGetKeyCounter")
def key_and_counter(seed: Value, *, node: Node) -> list[Value]:
    return [reinterpret(ops.reshape(words, [-1, 2]), UINT64) for words in _seeded(seed, node)]


@lowers("StatelessRandomGetKeyCounterAlg")
def key_counter_and_algorithm(seed: Value, *, node: Node) -> list[Value]:
    return [*key_and_counter(seed, node=node), algorithm()]


def _uniform(generator: Generator, count: ops.Size, dtype: DType) -> Value:
    require(dtype.name in _MANTISSA_BITS, f"{dtype} is not supported", "draw float32, and cast it")
    return ops.cast(generator.uniform(count, _MANTISSA_BITS[dtype.name]), dtype)


def _of_floats(draw: Callable[[Generator, ops.Size], Value]) -> Distribution:
    def distribution(generator: Generator, count: ops.Size, dtype: DType) -> Value:
        require(dtype.itemsize <= FLOAT32.itemsize, f"{dtype} is not supported", "draw float32")
        return ops.cast(draw(generator, count), dtype)

    return distribution


def _any_integers(generator: Generator, count: ops.Size, dtype: DType) -> Value:
    if dtype.itemsize == INT32.itemsize:
        return reinterpret(generator.words(count), dtype)
    return reinterpret(ops.reshape(generator.words(count * 2), [-1, 2]), dtype)


def _integers(
    generator: Generator, count: ops.Size, dtype: DType, low: Value, high: Value
) -> Value:
    """The remainder of an unsigned number as wide as the type."""
    if dtype.itemsize == INT32.itemsize:
        words = to_int64(_any_integers(generator, count, UINT32))
        return from_int64(to_int64(low) + words % (to_int64(high) - to_int64(low)), dtype)
    span = integer(high - low, "the range of random int64 numbers")
    require(0 < span <= INT32_MAX, f"random int64 numbers cannot have a range of {span:,}")
    words = to_int64(_any_integers(generator, count * 2, UINT32))
    lower, upper = ops.unstack(ops.reshape(words, [-1, 2]), 1)
    return low + (upper % span * ((1 << 32) % span) + lower) % span


def _register(name: str, distribution: Distribution) -> None:
    def draw(generator: Generator, shape: Value, dtype: DType, bounds: tuple[Value, ...]) -> Value:
        sizes = ops.as_sizes(shape)
        return ops.reshape(distribution(generator, ops.size_product(sizes), dtype, *bounds), sizes)

    @lowers(name)
    def from_seed(shape: Value, seed: Value, *bounds: Value, dtype: DType, node: Node) -> Value:
        return draw(_seeded(seed, node), shape, dtype, bounds)

    @lowers(f"{name}V2")
    def from_key(
        shape: Value, key: Value, counter: Value, algorithm: Value, *bounds: Value, dtype: DType
    ) -> Value:
        return draw(_given(key, counter, algorithm), shape, dtype, bounds)


_register("StatelessRandomUniform", _uniform)
_register("StatelessRandomNormal", _of_floats(Generator.normal))
_register("StatelessTruncatedNormal", _of_floats(Generator.truncated_normal))
_register("StatelessRandomUniformFullInt", _any_integers)
_register("StatelessRandomUniformInt", _integers)
