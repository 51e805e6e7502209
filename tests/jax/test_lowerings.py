"""Every lowering of StableHLO against JAX, with fixed and with dynamic sizes."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import jax_texts
from support.jax_cases import GROUPS, WHOLE, joined, samples
from support.jax_functions import assert_agrees, floats

import litesmith
from litesmith.formats.jax import importer
from litesmith.formats.jax.importer import JaxImporter
from litesmith.formats.jax.lowerings import LOWERINGS
from litesmith.options import Options

EXPORTS = [(group, is_dynamic) for group in GROUPS for is_dynamic in (False, True)]
parse_once = cache(importer.parse)


@pytest.fixture(autouse=True)
def shared_parses(monkeypatch):
    """Each parse starts a process, and two tests read every module."""
    monkeypatch.setattr(importer, "parse", parse_once)


def arguments(names, batch):
    return [samples(batch)[name] for name in names]


@cache
def serialized(group, is_dynamic):
    function, names = joined(GROUPS[group])
    with jax.enable_x64(group == "wide"):
        specs = arguments(names, 5)
        if is_dynamic:
            shapes = [None if name in ("n", "key") else "b, ..." for name in names]
            specs = jax.export.symbolic_args_specs(specs, shapes, constraints=["b >= 4"])
        return bytes(jax.export.export(jax.jit(function, keep_unused=True))(*specs).serialize())


def lowered_text():
    function, names = joined(WHOLE)
    return jax.jit(function).lower(*arguments(names, 5)).as_text()


def converted(folder, content):
    source = folder / ("module.mlir" if isinstance(content, str) else "module.jax")
    source.write_bytes(content.encode() if isinstance(content, str) else content)
    return litesmith.convert(source, folder / "module.tflite")


@pytest.mark.parametrize(("group", "is_dynamic"), EXPORTS)
def test_exported(tmp_path, group, is_dynamic):
    function, names = joined(GROUPS[group])
    result = converted(tmp_path, serialized(group, is_dynamic))
    with jax.enable_x64(group == "wide"):
        assert_agrees(function, result, arguments(names, 8 if is_dynamic else 5))


def test_operations_that_only_a_lowered_function_keeps_whole(tmp_path):
    function, names = joined(WHOLE)
    assert_agrees(function, converted(tmp_path, lowered_text()), arguments(names, 5))


def test_operations_that_jax_does_not_write(tmp_path):
    result = converted(tmp_path, jax_texts.module(jax_texts.CASES))
    assert_agrees(jax_texts.expected, result, jax_texts.SAMPLES)


def operators_in(nodes):
    for node in nodes:
        yield node.op
        for region in node.regions:
            yield from operators_in(region.nodes)


def test_every_lowering_has_a_case(tmp_path):
    texts = [lowered_text().encode(), jax_texts.module(jax_texts.CASES).encode()]
    reached = set()
    for index, content in enumerate([*texts, *(serialized(*export) for export in EXPORTS)]):
        path = tmp_path / f"module_{index}"
        path.write_bytes(content)
        reached.update(operators_in(JaxImporter(path, Options()).source.nodes))
    assert sorted(LOWERINGS.keys() - reached) == []


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.astype(jnp.float8_e5m2), "an input or output is float8_e5m2"),
        (lambda x: jnp.sin(x.astype(jnp.float8_e5m2)).astype("f"), "arithmetic in float8_e5m2"),
        (lambda x: x.astype(jnp.int2).astype("f"), "xi2> is not supported"),
        (lambda x: jnp.linalg.eigvalsh(x), "lapack_ssyevd_ffi: this operator is not supported"),
        (
            lambda x: jax.lax.rng_bit_generator(x[0].astype(np.uint32), (3,))[1],
            "rng_bit_generator: this operator is not supported",
        ),
    ],
)
def test_refusals(tmp_path, function, message):
    content = jax.export.export(jax.jit(function))(floats(4, 4)).serialize()
    with pytest.raises(litesmith.ConversionError, match=message):
        converted(tmp_path, content)


@pytest.mark.parametrize(("text", "message"), jax_texts.REFUSED)
def test_tuples_and_tokens_are_refused(tmp_path, text, message):
    with pytest.raises(litesmith.ConversionError, match=message):
        converted(tmp_path, jax_texts.module([(text, "X", None)]))
