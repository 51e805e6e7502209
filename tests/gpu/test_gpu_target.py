"""What `--target gpu` does about int64, dynamic sizes, loops, and operators that the GPU lacks."""

import numpy as np
import onnx
import pytest
from support import gpu, litert
from support.onnx_models import model_of, numbers, session_of

import litesmith

X = numbers(1, 8)
WEIGHTS = {"w": numbers(8, 8), "key": np.full((1, 8), 5, np.int32)}
XOR_FIRST = """g (float[1, 8] x, int32[1, 8] i) => (float[1, 8] y) {
    a = MatMul(x, w)
    b = Tanh(a)
    [scramble] j = BitwiseXor(i, key)
    f = Cast <to = 1> (j)
    y = Add(b, f)
}"""


@pytest.fixture
def convert(tmp_path):
    def convert(text, constants=WEIGHTS, **options):
        convert.model = model_of(text, **constants)
        onnx.save(convert.model, tmp_path / "m.onnx")
        return litesmith.convert(
            tmp_path / "m.onnx", tmp_path / "m.tflite", target="gpu", **options
        )

    return convert


def assert_right(result, model, feed, may_use_cpu=False):
    outputs = gpu.run(result.path.read_bytes(), list(feed.values()), may_use_cpu=may_use_cpu)
    for actual, expected in zip(outputs, session_of(model).run(None, feed), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@gpu.needed
def test_int64_inputs_and_outputs_become_int32(convert):
    text = """g (int64[1, 3] ids) => (int64[1, 3] best) {
        next = Add(ids, one)
        rows = Gather(w, next)
        best = ArgMax <axis = 2, keepdims = 0> (rows)
    }"""
    result = convert(text, {"w": numbers(9, 8), "one": np.int64(1)})
    signature = result.signatures["serving_default"]
    assert (signature.inputs, signature.outputs) == ({"ids": "int32[1,3]"}, {"best": "int32[1,3]"})
    assert "these are int32 and must fit in it: 'ids', 'best'" in result.warnings[0]
    assert_right(result, convert.model, {"ids": np.array([[0, 7, 3]])})


HASH = """g (int64[4] ids) => (int64[4] y) {
    [spread] product = Mul(ids, prime)
    y = Mod(product, count)
}"""
HASH_CONSTANTS = {"prime": np.int64(2147483629), "count": np.int64(1000)}


def test_arithmetic_that_needs_64_bits_is_refused(convert):
    with pytest.raises(litesmith.ConversionError, match="does not take int64") as raised:
        convert(HASH, HASH_CONSTANTS)
    assert "--allow-cpu-fallback" in str(raised.value)


@gpu.needed
def test_arithmetic_that_needs_64_bits_can_run_on_the_cpu(convert):
    result = convert(HASH, HASH_CONSTANTS, allow_cpu_fallback=True)
    assert_right(result, convert.model, {"ids": np.array([0, 7, 900, 50000])}, may_use_cpu=True)


def test_dynamic_sizes_get_a_warning(convert):
    result = convert("g (float[n, 8] x) => (float[n, 8] y) {y = MatMul(x, w)}")
    assert result.signatures["serving_default"].inputs == {"x": "float32[n,8]"}
    assert "choose with --shape x=..." in result.warnings[0]
    assert litert.runner(result.path)(x=numbers(3, 8))["y"].shape == (3, 8)


@gpu.needed
def test_a_batch_that_the_model_computes_with_is_fixed(convert):
    text = """g (float[n, 8] x) => (float[n, 8] y) {
        shape = Shape(x)
        rows = Expand(bias, shape)
        y = Concat <axis = 1> (x, rows)
    }""".replace("float[n, 8] y", "float[n, 16] y")
    result = convert(text, {"bias": numbers(8)})
    assert "the batch is fixed at 1" in result.warnings[0]
    assert_right(result, convert.model, {"x": X})


NEED_SIZES = [
    "y, i = TopK(x, four)",
    "y = Slice(x, zero, four, zero)",
    "y = Slice(x, zero, four, last)",
]
BOUNDS = {"zero": np.array([0]), "four": np.array([4]), "last": np.array([-1])}


@gpu.needed
@pytest.mark.parametrize("node", NEED_SIZES)
def test_a_batch_is_fixed_for_an_operator_that_needs_it(convert, node):
    result = convert(f"g (float[n, 8] x) => (float[?, ?] y) {{{node}}}", BOUNDS)
    assert "the batch is fixed at 1" in result.warnings[0]
    assert_right(result, convert.model, {"x": X})


@pytest.mark.parametrize("node", NEED_SIZES)
def test_another_size_that_an_operator_needs_is_asked_for(convert, node):
    with pytest.raises(litesmith.ConversionError, match="--shape"):
        convert(f"g (float[n, m, 8] x) => (float[?, ?, ?] y) {{{node}}}", BOUNDS)


@gpu.needed
def test_a_recurrent_layer_is_unrolled(convert):
    text = "g (float[3, 1, 8] x) => (float[3, 1, 1, 4] y) {y = LSTM <hidden_size = 4> (x, w, r)}"
    result = convert(text, {"w": numbers(1, 16, 8), "r": numbers(1, 16, 4)})
    assert_right(result, convert.model, {"x": numbers(3, 1, 8)})


@gpu.needed
def test_fallback_puts_the_cpu_first_where_that_saves_a_switch(convert):
    result = convert(XOR_FIRST, allow_cpu_fallback=True)
    operators = litert.operators(result.path)
    count = len(operators) - 1
    assert operators[0] == "BITWISE_XOR"
    assert result.warnings == [
        f"the GPU delegate runs {count} of the {count + 1} operators of 'serving_default', "
        "with 1 change of device",
        "the CPU runs before it, because of BITWISE_XOR at 'scramble' (it has no such kernel)",
    ]
    feed = {"x": X, "i": np.arange(8, dtype=np.int32)[None]}
    assert_right(result, convert.model, feed, may_use_cpu=True)
    (log,) = gpu.run_each({"alone": (result.path.read_bytes(), list(feed.values()))}).values()
    assert f"{count} operations will run on the GPU" in log


@gpu.needed
def test_fallback_counts_only_the_part_that_the_gpu_gets(convert):
    text = """g (float[1, 8] x) => (float[1, 8] y) {
        a = MatMul(x, w)
        b = Tanh(a)
        c = MatMul(b, w)
        i = Cast <to = 6> (c)
        [scramble] j = BitwiseXor(i, key)
        y = Cast <to = 1> (j)
    }"""
    result = convert(text, allow_cpu_fallback=True)
    count = litert.operators(result.path).index("BITWISE_XOR")
    assert result.warnings[0].startswith(f"the GPU delegate runs {count} of")
    assert result.warnings[1].startswith("the CPU runs after it")
    (log,) = gpu.run_each({"alone": (result.path.read_bytes(), [X])}).values()
    assert f"{count} operations will run on the GPU" in log
    assert_right(result, convert.model, {"x": X}, may_use_cpu=True)


@gpu.needed
def test_a_tensor_that_both_devices_read_is_not_merged_away(convert):
    text = """g (float[1, 2, 3, 8] x, float[1, 2, 3, 8] z) => (float[1, 2, 3, 8] y) {
        sum = Add(x, z)
        total = ReduceSum(sum, last)
        i = Cast <to = 6> (total)
        j = BitwiseXor(i, key)
        f = Cast <to = 1> (j)
        y = Mul(sum, f)
    }"""
    result = convert(text, {"last": np.array([3]), "key": np.int32(5)}, allow_cpu_fallback=True)
    feed = {"x": numbers(1, 2, 3, 8), "z": numbers(1, 2, 3, 8) + 1}
    assert_right(result, convert.model, feed, may_use_cpu=True)


@gpu.needed
def test_a_loop_can_run_on_the_cpu(convert):
    text = """g (float[3, 1, 8] x) => (float[3, 1, 1, 4] y) {
        a = MatMul(x, m)
        b = Tanh(a)
        y = GRU <hidden_size = 4> (b, w, r)
    }"""
    constants = {"m": numbers(8, 8), "w": numbers(1, 12, 8), "r": numbers(1, 12, 4)}
    result = convert(text, constants, allow_cpu_fallback=True)
    assert "because of WHILE" in result.warnings[-1]
    assert_right(result, convert.model, {"x": numbers(3, 1, 8)}, may_use_cpu=True)


@gpu.needed
def test_a_size_that_the_data_decides_is_refused_even_with_fallback(convert, tmp_path):
    text = "g (float[1, 8] x) => (int64[2, n] y) {a = MatMul(x, w) y = NonZero(a)}"
    with pytest.raises(litesmith.ConversionError, match="--outputs"):
        convert(text, allow_cpu_fallback=True)
    content = litesmith.convert(tmp_path / "m.onnx", tmp_path / "cpu.tflite").path.read_bytes()
    (log,) = gpu.run_each({"dynamic": (content, [X])}, may_use_cpu=True).values()
    assert "Failed to modify graph" in log or "RuntimeError" in log


def test_fallback_needs_an_accelerator(tmp_path):
    with pytest.raises(litesmith.UsageError, match="goes with --target gpu"):
        litesmith.convert(tmp_path / "m.onnx", allow_cpu_fallback=True)


def test_a_tensor_beyond_a_buffer_gets_a_warning(convert):
    result = convert("g (float[1, 6000, 6000] x) => (float[1, 6000, 6000] y) {[big] y = Tanh(x)}")
    assert "at 'big' exceeds 128 MiB" in result.warnings[0]


@pytest.mark.parametrize(
    ("dtype", "divisor", "is_exact"),
    [
        ("float32", 7, False),
        ("float32", 0.1, False),
        ("float32", [2, 3], False),
        ("float32", None, False),
        ("float16", 7, False),
        ("float32", [0.25, -1024], True),
        ("float32", np.inf, True),
        ("int32", 7, True),
        ("int32", None, True),
    ],
)
def test_a_remainder_that_is_not_exact_gets_a_warning(convert, dtype, divisor, is_exact):
    tensor = f"{dtype.replace('float32', 'float')}[1, 2]"
    inputs = f"{tensor} x, {tensor} d" if divisor is None else f"{tensor} x"
    constants = {} if divisor is None else {"d": np.array(divisor, dtype)}
    text = (
        f"g ({inputs}) => ({tensor} y) {{ [wrap] y = Mod <fmod = {int(dtype != 'int32')}> (x, d) }}"
    )
    warnings = [each for each in convert(text, constants).warnings if "remainder" in each]
    assert len(warnings) == (0 if is_exact else 1)
    assert all("at 'wrap'" in each for each in warnings)
