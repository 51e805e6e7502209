"""int64 arithmetic runs in int32 only where it is proven to fit."""

import numpy as np
import onnx
import pytest
from support import graphs, litert
from support.graphs import tensor
from support.onnx_models import check, ints, model_of

import litesmith
from litesmith import ops, passes
from litesmith.ir import constant
from litesmith.ir.text import graph_text
from litesmith.ir.types import INT32, INT64
from litesmith.passes.integer_bounds import IntegerBounds

LENGTH = 70_000  # its square needs 33 bits
SIZE = "s = Shape(x) n = Squeeze(s)"
BEYOND_32_BITS = {
    "sum": ("a = Add(n, big) y = Add(a, big)", LENGTH + 2**31),
    "difference": ("a = Neg(n) b = Sub(a, big) y = Sub(b, big)", -LENGTH - 2**31),
    "square": ("y = Mul(n, n)", LENGTH**2),
    "multiples": ("a = Mul(n, small) y = Mul(a, small)", LENGTH * 200**2),
    "quotient": ("a = Mul(n, n) y = Div(a, two)", LENGTH**2 // 2),
    "power": ("y = Pow(n, two)", LENGTH**2),
    "product": ("a = Concat<axis=0>(s, s) y = ReduceProd<keepdims=0>(a)", LENGTH**2),
    "range": ("a = Range(zero, n, one) y = ReduceSum<keepdims=0>(a)", LENGTH * (LENGTH - 1) // 2),
    "squared range": (
        "a = Range(zero, n, one) b = Mul(a, a) y = ReduceMax<keepdims=0>(b)",
        (LENGTH - 1) ** 2,
    ),
    "index": ("a = ArgMax<keepdims=0>(x) b = Mul(a, a) y = Add(b, one)", (LENGTH - 1) ** 2 + 1),
    "comparison": ("a = Mul(n, n) b = Greater(a, big) y = Cast<to=7>(b)", 1),
    "slice bound": (
        "a = Mul(s, s) b = Sub(s, s) c = Slice(x, b, a) d = ArgMax<keepdims=0>(c) y = Add(d, one)",
        LENGTH,
    ),
}
NUMBERS = {"zero": 0, "one": 1, "two": 2, "small": 200, "big": 2**30}


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", BEYOND_32_BITS)
def test_arithmetic_on_sizes_may_pass_32_bits(name, optimize, tmp_path):
    text, expected = BEYOND_32_BITS[name]
    constants = {name: np.int64(number) for name, number in NUMBERS.items()}
    model = model_of(f"g (float[n] x) => (int64 y) {{ {SIZE} {text} }}", **constants)
    onnx.save(model, tmp_path / "m.onnx")
    result = litesmith.convert(tmp_path / "m.onnx", tmp_path / "m.tflite", optimize=optimize)
    assert result.warnings == []
    assert litert.runner(result.path)(x=np.arange(LENGTH, dtype=np.float32))["y"] == expected


def test_ordinary_shape_arithmetic_needs_no_cast():
    text = """g (float[b,t,8] x) => (float[?,?,?] y) {
        s = Shape(x) b = Gather(s, first) t = Gather(s, second)
        rows = Mul(b, t) twice = Mul(t, two) half = Div(twice, four)
        shape = Concat<axis=0>(b, half, rest) a = Reshape(x, shape)
        flat = Concat<axis=0>(rows, two, four) c = Reshape(a, flat) y = Relu(c)
    }"""
    constants = {"first": 0, "second": 1, "two": 2, "four": 4, "rest": -1}
    model = model_of(text, **{name: ints(number) for name, number in constants.items()})
    x = np.ones((3, 4, 8), np.float32)
    assert "CAST" not in check(model, {"x": x}, optimize=False)


def narrowed(function, *types):
    graph = graphs.build(function, *types)
    graphs.optimize(graph, rules=passes.NARROWING_RULES)
    return graph_text(graph).splitlines()[len(types) :]


def wide_size(x):
    return ops.cast(ops.size_of(x, 0), INT64)


def test_a_tensor_proves_that_a_multiple_of_its_size_fits():
    assert narrowed(lambda x: ops.saturate(wide_size(x) * 4), tensor("n", 4))[2:] == [
        "%2: int32[] = mul(%1, 4)",
        "output y0 = %2",
    ]


def test_a_larger_multiple_stays_wide_and_is_clipped():
    assert narrowed(lambda x: ops.saturate(wide_size(x) * 5), tensor("n", 4))[2:] == [
        "%2: int64[] = cast(%1, dtype=int64)",
        "%3: int64[] = mul(%2, 5)",
        "%4: int64[] = minimum(%3, 2147483647)",
        "%5: int32[] = cast(%4, dtype=int32)",
        "output y0 = %5",
    ]


def test_narrowing_adds_no_casts():
    lines = narrowed(lambda x: ops.split(ops.cast(x, INT64), 0, 3), tensor(6, dtype=INT32))
    assert sum("cast" in line for line in lines) == 1


BINARY = [ops.add, ops.sub, ops.mul, ops.div, ops.floor_div, ops.floor_mod, ops.maximum]
UNARY = [
    ops.neg,
    ops.absolute,
    ops.sign,
    ops.Cumsum(0),
    ops.Reduce("sum", (0,), True),
    ops.Reduce("min", (0,), True),
    lambda x: ops.minimum(x, 1000),
    lambda x: ops.power(x, 2),
    lambda x: x * -3000,
    lambda x: x + 2**30,
    lambda x: ops.cast(ops.cast(x, np.dtype(np.int16)), INT64),
]


def random_arithmetic(seed):
    def function(*inputs):
        rng = np.random.default_rng(seed)
        values = [*(ops.cast(x, INT64) for x in inputs), wide_size(inputs[0])]
        values[-1] = ops.reshape(values[-1], [1])
        for _ in range(6):
            x, y = (values[index] for index in rng.integers(len(values), size=2))
            if rng.random() < 0.5:
                values.append(UNARY[rng.integers(len(UNARY))](x))
            elif (op := BINARY[rng.integers(len(BINARY))]) in BINARY[3:6]:
                values.append(
                    op(x, ops.maximum(y, 1) if rng.random() < 0.5 else constant(-7, INT64))
                )
            else:
                values.append(op(x, y))
        return values[2:]

    return graphs.build(function, tensor("n", dtype=np.int16), tensor("n", dtype=INT32))


@pytest.mark.parametrize("seed", range(150))
def test_bounds_hold_and_narrowing_changes_no_answer(seed):
    inputs = [np.int16([-32768, 32767, 0, -1]), np.int32([2**31 - 1, -(2**31), 5, 2**31 - 1])]
    graph = random_arithmetic(seed)
    expected = graphs.evaluate(graph, inputs)
    bounds = IntegerBounds(graph)
    for value, array in zip(graph.outputs, expected, strict=True):
        assert bounds[value].low <= array.min() <= array.max() <= bounds[value].high
    for actual, wanted in zip(graphs.run(graphs.compiled(graph), inputs), expected, strict=True):
        litert.assert_same(actual, wanted)


def assert_exact(function, *inputs, expected):
    graph = graphs.build(function, *(tensor(*x.shape, dtype=x.dtype) for x in inputs))
    model = graphs.compiled(graph)
    for kernels in litert.KERNEL_SETS:
        litert.assert_same(graphs.run(model, inputs, kernels)[0], expected)


@pytest.mark.parametrize("dtype", [np.int64, np.uint32, np.uint64])
def test_wide_powers_are_exact(dtype):
    x = np.array([0, 1, 2, 3, 7, 46_341, 2, 3], dtype)
    exponent = np.array([0, 2**31, 38, 20, 11, 2, 0, 2**30 + 5], dtype)
    assert_exact(ops.power, x, exponent, expected=x**exponent)
    assert_exact(lambda x: ops.power(x, 5), x, expected=x**5)


def test_negative_wide_powers_round_toward_zero():
    x = ints(1, -1, -1, 2, -3)
    exponent = ints(-4, -3, -2, -1, 3)
    assert_exact(ops.power, x, exponent, expected=ints(1, -1, 1, 0, -27))


@pytest.mark.parametrize("dtype", [np.int64, np.uint32])
@pytest.mark.parametrize("kind", ["sum", "prod", "max", "min"])
def test_wide_segments_are_exact(kind, dtype):
    rows = [[2**40 + 1, -5], [2**40 + 2**31, 2**31], [-(2**35), 3], [7, 7], [-(2**35) + 1, -1]]
    x = np.array(rows).astype(dtype)
    ids = np.int32([0, 0, 2, -1, 2])
    op = ops.SegmentReduce(f"segment_{kind}")
    expected = op.evaluate(x, ids, np.array(4))
    assert_exact(lambda x, ids: op(x, ids, 4), x, ids, expected=expected)


def test_an_index_from_int32_arithmetic_needs_no_int64_kernel(tmp_path):
    text = """g (int32[6] x) => (float[6,4] y) {
        wide = Cast<to=7>(x) index = Sub(five, wide) y = Gather(table, index) }"""
    model = model_of(text, five=np.int64(5), table=np.arange(24, dtype=np.float32).reshape(6, 4))
    assert check(model, {"x": np.arange(6, dtype=np.int32)}, target="micro")[0] == "SUB"


def test_a_truncated_product_wraps_as_in_int64():
    x = np.int32([2**31 - 1, -70_000, 3])
    expected = (x.astype(np.int64) * (2**33 + 70_001) + 5).astype(np.int32)
    assert_exact(
        lambda x: ops.cast(ops.cast(x, INT64) * (2**33 + 70_001) + 5, INT32), x, expected=expected
    )
