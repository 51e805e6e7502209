"""Each reason for a partition's end, against XNNPACK itself."""

import pytest
from support import kernel_cases, kernels_by_rank
from support.finished import edit, saved
from support.graphs import build, tensor, weights
from support.kernel_cases import ints

from litesmith import ops
from litesmith.formats.tflite.reading.file import File
from litesmith.profiling.xnnpack import UNKNOWN, WITHOUT_INT8, WITHOUT_KERNEL, reason_for_leaving
from litesmith.runtimes.entry import Call
from litesmith.runtimes.operators import delegation
from litesmith.runtimes.variants import has_data

MORE_CASES = {
    "CAST": lambda x: ops.cast(x, kernels_by_rank.INT32),
    "POW": lambda x: ops.power(x, x),
    "REDUCE_PROD": lambda x: ops.reduce_axes("prod", x, [1]),
    "SHAPE": lambda x: ops.ShapeOf()(x),
    "TILE": lambda x: ops.Tile()(x, ints(1, 2, 1, 2)),
    "AVERAGE_POOL_2D": lambda x: kernel_cases.pool("average_pool", x),
}


def reason(path, name):
    """The reason for the last operator of this name, or None if XNNPACK takes it."""
    file = File(path)
    graph = file.model.subgraphs[0]
    index = max(n for n, each in enumerate(graph.operators) if file.name_of(each) == name)
    constants = {n for n, each in enumerate(graph.tensors) if has_data(file, each)}
    found = reason_for_leaving(file, graph, graph.operators[index], constants)
    if index in delegation(Call(str(path), "", 0, []))[1]:
        return found
    assert found == UNKNOWN  # a reason that also fits what XNNPACK takes would be no reason
    return None


def reason_in(dtype, name, path, rank=4):
    if name in MORE_CASES:
        saved(path, build(MORE_CASES[name], ("batch", 4, 6, 8)))
        if dtype != "float32":
            path.write_bytes(kernels_by_rank._quantized(path.read_bytes(), "int8"))
    else:
        cases = (x for x in kernels_by_rank.CASES if kernels_by_rank.builtin_of(x) == name)
        path.write_bytes(kernels_by_rank.unchecked(next(cases), dtype, rank)[0])
    return reason(path, name)


@pytest.mark.parametrize("name", sorted(WITHOUT_KERNEL))
def test_no_kernel(name, out):
    dtype = "bool" if name in kernels_by_rank.ON_FLAGS else "float32"
    assert "no kernel" in reason_in(dtype, name, out)


@pytest.mark.parametrize("name", sorted(WITHOUT_INT8))
def test_float_but_not_int8(name, out):
    assert reason_in("float32", name, out) is None
    assert "in int8" in reason_in("quantized int8", name, out)


@pytest.mark.parametrize("name", ["CONCATENATION", "PAD", "RESHAPE", "SLICE", "TRANSPOSE"])
def test_element_types(name, out):
    assert reason_in("quantized int8", name, out) is None
    for dtype in ("quantized int16", "int32", "int64", "bool"):
        assert f"in {dtype.split()[-1]}" in reason_in(dtype, name, out)


@pytest.mark.parametrize("name", ["ADD", "TANH", "TRANSPOSE"])
def test_rank(name, out):
    assert reason_in("float32", name, out, rank=6) is None
    assert "rank is 7" in reason_in("float32", name, out, rank=7)


def strided(x, strides=(1, 1), dropped=()):
    return ops.StridedSlice((), (), dropped)(x, ints(1, 0), ints(2, 3), ints(*strides))


@pytest.mark.parametrize(
    ("name", "function", "position"),
    [
        ("PAD", lambda x: ops.Pad()(x, [[0, 1], [1, 0]], 0.0), 1),
        ("PRELU", lambda x: ops.prelu(x, weights(4)), 1),
        ("RESHAPE", lambda x: ops.reshape(x, [4, 3]), 1),
        ("SLICE", lambda x: ops.subscript(x, {0: ops.Span(1, 2)}), 1),
        ("SLICE", lambda x: ops.subscript(x, {0: ops.Span(1, 2)}), 2),
        ("STRIDED_SLICE", strided, 1),
        ("STRIDED_SLICE", strided, 2),
        ("TRANSPOSE", lambda x: ops.transpose(x, [1, 0]), 1),
    ],
)
def test_an_operand_must_be_constant(name, function, position, out):
    def make_it_an_input(root):
        graph = root.subgraphs[0]
        index = graph.operators[-1].inputs[position]
        graph.tensors[index].buffer = 0
        graph.inputs = [*graph.inputs, index]

    assert reason(saved(out, build(function, (3, 4))), name) is None
    assert "computed at run time" in reason(edit(out, make_it_an_input), name)


def test_kinds_of_slice(out):
    def reason_with(**options):
        return reason(saved(out, build(lambda x: strided(x, **options), (3, 4))), "STRIDED_SLICE")

    assert "strides of 1" in reason_with(strides=(1, 2))
    assert "drops an axis" in reason_with(dropped=(0,))


def test_control_flow(out):
    loop = ops.While(build(lambda x: x < 5, ()), build(lambda x: x + 1, ()), (tensor(),))
    assert "control flow" in reason(saved(out, build(loop.results, tensor())), "WHILE")
