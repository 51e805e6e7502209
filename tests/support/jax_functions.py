"""Exports JAX functions, converts them, and compares the result with JAX itself."""

import jax
import numpy as np

import litesmith
from support.litert import KERNEL_SETS, assert_same, runner


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def exported(function, samples, shapes=None):
    """`shapes` has JAX's text for each sample's dynamic sizes, such as "b, ..."."""
    specs = jax.export.symbolic_args_specs(tuple(samples), shapes) if shapes else samples
    return jax.export.export(jax.jit(function, keep_unused=True))(*specs)


def assert_agrees(function, result, samples, tolerance=2e-5):
    """`result` is what `litesmith.convert` returned."""
    signature = result.signatures["serving_default"]
    expected = jax.tree.leaves(jax.jit(function)(*samples))
    for kernels in KERNEL_SETS:
        run = runner(result.path, kernels=kernels)
        actual = run(**dict(zip(signature.inputs, samples, strict=True)))
        for name, y in zip(signature.outputs, expected, strict=True):
            assert_same(actual[name], y, tolerance)


def check(folder, function, *samples, shapes=None, others=(), tolerance=2e-5, **options):
    """Convert the function and compare, also on the `others`. Return the .tflite file's path."""
    source = folder / "function.jax"
    source.write_bytes(exported(function, samples, shapes).serialize())
    result = litesmith.convert(source, folder / "function.tflite", **options)
    for arguments in (samples, *others):
        assert_agrees(function, result, arguments, tolerance)
    return result.path
