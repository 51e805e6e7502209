"""Functions for each of StableHLO's lowerings. A parameter's name says which sample it gets."""

import inspect
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn, random, vmap
from jax.scipy import special

from support.jax_functions import floats

EDGES = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 2.5, -0.5, 300, 1e-3, -3e9])


@cache
def samples(batch):
    generator = np.random.default_rng(batch)

    def integers(low, high, dtype, *sizes):
        return generator.integers(low, high, (batch, *sizes), dtype)

    x, y = floats(batch, 6), floats(batch, 6, seed=1)
    return {
        "x": x,
        "y": y,
        "positive": abs(y) + np.float32(0.1),
        "edges": generator.permutation(np.resize(EDGES, batch * 6)).reshape(batch, 6),
        "z": (x + 1j * y).astype(np.complex64),
        "cube": floats(batch, 4, 5),
        "square": floats(batch, 4, 4) + 4 * np.eye(4, dtype=np.float32)[::-1],
        "image": floats(batch, 7, 6, 4),
        "i": integers(-9, 9, np.int32, 6),
        "j": integers(-3, 9, np.int32, 6),
        "ids": integers(-10, 10, np.int32),
        "word": integers(-(2**31), 2**31, np.int32, 6),
        "unsigned": integers(0, 2**32, np.uint32, 6),
        "count": integers(0, 40, np.uint32, 6),
        "byte": integers(0, 256, np.uint8, 6),
        "small": integers(-128, 128, np.int8, 6),
        "flags": x > y,
        "long": integers(-(2**62), 2**62, np.int64, 6),
        "huge": integers(0, 2**64, np.uint64, 6),
        "n": np.array(batch - 2, np.int32),
        "key": generator.integers(0, 2**32, 2, np.uint32),
    }


def joined(cases):
    """One function of all the samples that the cases take, and those samples' names."""
    parameters = [list(inspect.signature(case).parameters) for case in cases]
    names = sorted({name for own in parameters for name in own})

    def function(*arrays):
        given = dict(zip(names, arrays, strict=True))
        return [case(*map(given.get, own)) for case, own in zip(cases, parameters, strict=True)]

    return function, names


def conv(x, kernel, strides, padding, *rest, layout=("NHWC", "HWIO", "NHWC"), **options):
    return lax.conv_general_dilated(
        x, floats(*kernel), strides, padding, *rest, dimension_numbers=layout, **options
    )


def max_pool(x, window, strides, padding):
    return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, padding)


def rows_at(x, indices):
    """Unlike `x[indices]`, this never narrows the indices first."""
    return vmap(lambda index: lax.dynamic_index_in_dim(x, index))(indices)


def through(dtype, x):
    return x.astype(dtype).astype(np.float32)


ARITHMETIC = [
    lambda x, y: [x + y, x - y, x * y, x / y, -x, abs(x), lax.rem(x, y), jnp.arctan2(x, y)],
    lambda x, positive: [positive**x, jnp.sqrt(positive), lax.rsqrt(positive), jnp.log(positive)],
    lambda x: [f(x) for f in (jnp.exp, jnp.expm1, jnp.sin, jnp.cos, jnp.tan, jnp.tanh, jnp.cbrt)],
    lambda x: [f(x) for f in (jnp.arcsin, jnp.arccos, jnp.arctan, jnp.sinh, jnp.cosh, jnp.log1p)],
    lambda x: [f(x) for f in (jnp.arcsinh, jnp.arccosh, jnp.arctanh, lax.erf, lax.logistic)],
    lambda x: [nn.elu(x), nn.softplus(x * 30), nn.gelu(x, approximate=False), nn.softmax(x, 0)],
    lambda edges: [f(edges) for f in (jnp.floor, jnp.ceil, jnp.round, lax.round, jnp.isfinite)],
    lambda x, y, positive: [jnp.maximum(x, y), jnp.minimum(x, y), lax.clamp(-1.0, x, positive)],
    lambda x, y, flags: [x < y, x >= y, flags < (x > 0), jnp.where(flags, x, 2), jnp.sign(x)],
    lambda i, j: [i // j, i % j, lax.div(i, j), lax.rem(i, j), i**3, i ** abs(j), jnp.gcd(i, j)],
    lambda unsigned, count, byte: [unsigned // count, unsigned % count, byte * byte, -byte],
    lambda x, word: [(x * 200).astype(np.uint8), word.astype(np.uint8), word.astype(bool)],
    lambda x: [x / x.shape[0], jnp.arange(x.shape[0] // 2) * 2, jnp.ones_like(x).sum(0)],
]
BITS = [
    lambda word, j: [word << j, word >> j, lax.shift_right_logical(word, j), word & j, ~word],
    lambda unsigned, count: [unsigned << count, unsigned >> count, unsigned | count],
    lambda byte: [lax.shift_right_arithmetic(byte, byte % 12), byte << 3, byte ^ 77],
    lambda unsigned, count, small: [lax.clz(unsigned >> count), lax.clz(small)],
    lambda word, flags: [lax.population_count(word), flags ^ (word > 0), ~flags | (word > 0)],
    lambda x, byte: [x.view(np.uint8), x.astype(np.float16).view(np.uint16), byte.view(np.int16)],
    lambda x: lax.bitcast_convert_type(x.astype(jnp.bfloat16), np.int16),
    lambda j: lax.bitcast_convert_type(j.astype(np.int16) + 16_000, jnp.bfloat16).astype("f"),
    lambda x, edges: [lax.reduce_precision(x * 99, 5, 4), lax.reduce_precision(edges, 3, 0)],
    lambda x, edges: [through(jnp.float8_e4m3fn, edges), through(jnp.float8_e5m2, x * 1e-4)],
    lambda x, i: [through(jnp.int4, x * 5), through(jnp.int4, i), through(jnp.uint4, i)],
    lambda x: x @ jnp.asarray(np.arange(240).reshape(6, 40) % 16 - 8, jnp.int4).astype(np.float32),
    lambda x: x @ jnp.asarray(floats(6, 40), jnp.float8_e4m3fn).astype(np.float32),
]
RANDOM = [
    lambda key, x: [random.uniform(key, x.shape), random.normal(key, x.shape)],
    lambda key, x: [random.bernoulli(key, 0.3, x.shape), random.categorical(key, x)],
]
MOVEMENT = [
    lambda x, n: [x[n], x[::-1, ::-2], x[1:-1, None, 2], x[-2:], x[::3], jnp.roll(x, n, 0)],
    lambda x: [x.T.reshape(3, -1), jnp.tile(x, (2, 2)), jnp.tril(x), jnp.pad(x, 2, "reflect")],
    lambda x, y: [lax.pad(x, y[0, 0], ((-1, 2, 1), (2, -3, 2))), jnp.concatenate([x, y])],
    lambda x: [jnp.pad(x, (0, x.shape[0])), lax.broadcast_in_dim(x, (6, 2, x.shape[0]), (2, 0))],
    lambda x, y, ids: lax.dynamic_update_slice(x, y[:2, :2], (ids[0], ids[1])),
    lambda x, unsigned: lax.dynamic_slice(x, (unsigned[0, 0] | np.uint32(2**31),) * 2, (2, 2)),
    lambda x, ids: [jnp.take(x, ids, 0, mode=mode) for mode in ("fill", "clip")],
    lambda x, image, ids, j: [jnp.take_along_axis(x, j, 1), image[ids, :, j[:, 0]], x[:, j[0]]],
    lambda j: jnp.take(floats(9, 3), abs(j), 0),
    lambda cube, ids: vmap(lambda a, k: lax.dynamic_slice(a, (k, k), (2, 3)))(cube, ids),
    lambda x, j: vmap(lambda a, k: a[k], 1, 1)(x, j),
    lambda x, y, ids: [x[:, :0].sum(1), x[:, :0] @ y[:, :0].T, x[ids[:0]], jnp.sort(x[:, :0])],
]
SCATTERS = [
    lambda x, y, ids: [getattr(x.at[ids], how)(y) for how in ("add", "mul", "min", "max")],
    lambda x, y, ids: [x.at[ids].set(1), x.at[ids].subtract(y), x.at[ids].apply(jnp.sin)],
    lambda x, y, n: [x.at[n].set(y[0]), x.at[n + 3].add(1), x.at[:, 1:3].mul(y[:, :2])],
    lambda x, y, ids, j: [x.at[:, ::2].set(y[:, :3]), x.at[ids, j[:, 0]].add(y[:, 0])],
    lambda x, i, ids: [jax.ops.segment_sum(x, ids, 4), jax.ops.segment_min(i, ids, 4)],
    lambda flags, byte, ids: [flags.at[ids].max(byte > 99), byte.at[ids].add(byte)],
    lambda x, j: vmap(lambda a, k: a.at[k].add(1))(x, j),
    lambda x, j, cube: lax.scatter_add(
        x, j[:, :2], cube[:, :2, :3], lax.ScatterDimensionNumbers((1, 2), (), (1, 0))
    ),
]
SORTS = [
    lambda i: [jnp.searchsorted(np.int32([-4, 0, 0, 5]), i, side) for side in ("left", "right")],
    lambda x, y: jnp.searchsorted(jnp.sort(x[0]), y),
    lambda edges: [jnp.sort(edges), jnp.argsort(edges), jnp.argsort(edges, 0, descending=True)],
    lambda i, edges, x: lax.sort((i // 4, edges, x), num_keys=2),
    lambda i, flags, unsigned: [jnp.lexsort((i, flags)), jnp.sort(unsigned, 0), jnp.sort(flags)],
    lambda x, i: [lax.top_k(x, 2), lax.top_k(i, 3), lax.top_k(x.T, x.shape[0] - 1)],
    lambda x: [lax.approx_min_k(x, 2, 0), lax.approx_max_k(x.T, x.shape[0] - 1)],
]
REDUCTIONS = [
    lambda x, byte, flags: [x.sum(), x.prod(0), x.min(1), byte.max(0), flags.any(0), flags.all(1)],
    lambda x, flags, unsigned: [jnp.argmax(x, 0), jnp.argmax(flags, 1), jnp.argmin(unsigned, 1)],
    lambda word: [lax.reduce(word, 0, lax.bitwise_xor, axes) for axes in ((0,), (1,), (0, 1))],
    lambda x, i: lax.reduce((x, i), (0.0, 0), lambda a, b: (a[0] + b[0], a[1] ^ b[1]), (0,)),
    lambda x, i: [jnp.cumsum(x, 0), jnp.cumprod(x, 0), lax.cummin(i, 1, reverse=True)],
    lambda x: [lax.cumlogsumexp(x, 0), lax.cumlogsumexp(x, 1, reverse=True), special.logsumexp(x)],
    lambda image: lax.reduce_window(image, 0.0, lax.add, (1, 2, 3, 1), (1, 2, 1, 1), "SAME"),
    lambda image: max_pool(image, (2, 2, 1, 2), (2, 1, 1, 2), "SAME"),
    lambda x: max_pool(x, (1, 2), (1, 3), ((0, 0), (3, 3))),
    lambda x: lax.reduce_window(x, jnp.inf, lax.min, (2, 2), (1, 2), ((3, 1), (-1, 2)), (2, 1)),
    lambda x: lax.reduce_window(x, 1.0, lax.mul, (2, 3), (2, 1), "SAME", None, (1, 2)),
    lambda x: lax.reduce_window(x, 0.0, lax.add, (x.shape[0] - 1, 2), (1, 2), "VALID"),
    lambda i: lax.reduce_window(i, 0, lax.add, (2, 130), (1, 2), ((0, 0), (129, 9)), None, (2, 1)),
    lambda cube: jax.grad(lambda a: max_pool(a, (1, 3, 2), (1, 2, 1), "SAME").sum())(cube),
]
PRODUCTS = [
    lambda cube, square: [
        jnp.einsum("bij,bik->kbj", cube, square),
        jnp.tensordot(cube.T, square[:, 0], 1),
    ],
    lambda i, j, flags, small: [i @ j.T, flags @ flags.T, small @ small.T],
    lambda small: lax.conv(small[:, None], np.int8([[[99, -7]]]), (1,), "SAME", None, np.int32),
    lambda image: lax.conv(image, floats(3, 7, 2, 2), (1, 2), "SAME"),
    lambda image: conv(image, (3, 2, 2, 6), (2, 1), ((-1, 2), (0, 3)), feature_group_count=2),
    lambda image: conv(image, (3, 2, 4, 2), (2, 2), ((2, 2), (0, -1)), (2, 3), (1, 2)),
    lambda image: conv(image, (3, 3, 7, 2), (2, 2), "SAME", layout=("HCNW", "HWIO", "CWNH")),
    lambda image: conv(
        image, (4, 2, 3, 2), (1, 1), "VALID", layout=("HWNC", "IHWO", "NCHW"), batch_group_count=2
    ),
    lambda x: lax.conv(x, floats(3, 6), (), "VALID"),
]
CONTROL = [
    lambda x, y: lax.scan(lambda total, row: (total * 0.5 + row, total), x[0], y, reverse=True),
    lambda x, y, n: lax.fori_loop(0, n, lambda k, pair: (pair[1].at[k].add(1), pair[0]), (x, y)),
    lambda x, ids: vmap(lambda a, k: lax.fori_loop(0, k, lambda _, b: b * 1.1, a))(x, ids),
    lambda x, j: [lax.switch(j[0, k], [jnp.sin, jnp.cos, jnp.abs], x) for k in range(3)],
    lambda x: lax.map(
        lambda a: lax.cond(a[0] > 0, lambda: lax.fori_loop(0, 3, lambda _, b: b * a, a), a.copy), x
    ),
    lambda x, i: lax.optimization_barrier((x, i)),
]
COMPLEX = [
    lambda z, x: [z * z + z / (z + 3j), abs(z), z.conj(), z @ z.T, x * np.complex64([1j, 2] * 3)],
    lambda z: [f(z) for f in (jnp.exp, jnp.log, jnp.sqrt, jnp.tanh, jnp.sin, jnp.sign)],
    lambda z: [z**z, z.sum(0), z.prod(1)],
    lambda z: [jnp.fft.fft(z), jnp.fft.ifft(z), jnp.fft.irfft(z)],
    lambda cube: jnp.fft.rfft2(cube),
]
MATRICES = [
    lambda square: [jnp.linalg.cholesky(square @ square.mT), jnp.linalg.cholesky(-square)],
    lambda square, cube: [jnp.linalg.solve(square, cube), lax.linalg.lu(square)],
    lambda square, cube: lax.linalg.triangular_solve(
        square, cube.mT, transpose_a=True, unit_diagonal=True
    ),
]
WIDE = [
    lambda long, j, count: [long // j, long >> j * 8, long << j * 8, lax.clz(long >> count)],
    lambda huge, count: [huge // (huge[0] >> count), huge % count, huge >> count, -huge],
    lambda huge: [jnp.sort(huge), huge < huge[0], huge.max(0), huge.sum(1), jnp.minimum(huge, 5)],
    lambda x, long, huge: [
        rows_at(x, long[0]),
        rows_at(x, huge[0]),
        jnp.argsort(x.astype(np.float64)),
    ],
    lambda square: jnp.linalg.inv(jnp.linalg.cholesky((square @ square.mT).astype(np.float64))),
]
GROUPS = {
    "elements": ARITHMETIC + BITS + RANDOM,
    "indices": MOVEMENT + SCATTERS + SORTS + CONTROL,
    "sums": REDUCTIONS + PRODUCTS + COMPLEX + MATRICES,
    "wide": WIDE,
}
# An export writes these out, but the text of a lowered function keeps them whole.
WHOLE = [
    lambda x: [f(x) for f in (lax.erfc, lax.lgamma, lax.square, lax.atan, lax.tan, lax.erf)],
    lambda x, positive: [
        lax.erf_inv(jnp.tanh(x)),
        lax.digamma(positive),
        lax.zeta(positive + 1, positive),
    ],
    lambda x, y: [jnp.nextafter(x, y).view(np.int32), jnp.nextafter(x * 0, y).view(np.int32)],
]
