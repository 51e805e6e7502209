"""No rule or mode copies weights that have another reader, or widens narrow ones."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import tensorflow as tf
from support import litert, other_runtimes
from support.onnx_models import model_of, numbers, session_of
from support.saved_models import saved_functions

import litesmith

ROWS = 512
WIDTH = 64
TABLE = numbers(ROWS, WIDTH)
SCALE = numbers(WIDTH) + 2
SHIFT = numbers(WIDTH, seed=1)
IDS = {"ids": np.array([[3, 511, 0, 70]])}
X = {"x": numbers(2, WIDTH)}
OVERHEAD = 5000  # bytes for the operators and the small constants


def converted(model, feed, folder, tolerance=1e-5, **options):
    """After its answers were compared with ONNX Runtime's."""
    onnx.save(model, folder / "model.onnx")
    result = litesmith.convert(folder / "model.onnx", folder / "model.tflite", **options)
    (expected,) = session_of(model).run(None, feed)
    for kernels in litert.KERNEL_SETS:
        litert.assert_same(
            litert.runner(result.path, kernels=kernels)(**feed)["y"], expected, tolerance
        )
    return result


def tied(head):
    text = f"""g (int64[1,4] ids) => (float[1,4,{ROWS}] y) {{
        e = Gather(table, ids) n = LayerNormalization(e, scale, shift) {head} }}"""
    copy = {"copy": TABLE.T} if "copy" in head else {}
    return model_of(text, table=TABLE, scale=SCALE, shift=SHIFT, half=np.float32(0.5), **copy)


HEADS = [
    "t = Transpose(table) y = MatMul(n, t)",
    "y = MatMul(n, copy)",
    "t = Transpose(table) m = MatMul(n, t) y = Mul(m, half)",
]


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(
    ("mode", "bytes_each", "tolerance"),
    [(None, 4, 1e-5), ("fp16", 2, 2e-3), ("dynamic", 1.4, 0.02), ("int4", 1.4, 0.02)],
)
def test_a_tied_embedding_is_stored_once(head, mode, bytes_each, tolerance, tmp_path):
    result = converted(tied(head), IDS, tmp_path, tolerance, quantize=mode)
    assert result.size < bytes_each * TABLE.size + OVERHEAD


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_a_tied_embedding_is_stored_once_with_integer_activations(mode, tmp_path):
    options = {"quantize": mode, "calibration": IDS}
    result = converted(tied(HEADS[0]), IDS, tmp_path, 0.08, **options)
    assert result.size < 1.6 * TABLE.size + OVERHEAD


@pytest.mark.parametrize("mode", ["fp16", "dynamic"])
def test_weights_that_one_reader_keeps_float_are_not_also_quantized(mode, tmp_path):
    result = converted(tied(HEADS[0]), IDS, tmp_path, 1e-3, quantize=mode, keep_float="e")
    assert result.size < TABLE.nbytes + OVERHEAD


def test_a_rewritten_file_keeps_its_embedding_tied(tmp_path, out):
    first = converted(tied(HEADS[0]), IDS, tmp_path, disable="fold_into_next_weights")
    assert litesmith.convert(first.path, out).size < TABLE.nbytes + OVERHEAD


def test_why_names_the_other_reader(tmp_path):
    result = converted(tied(HEADS[0]), IDS, tmp_path, why="fold_into_next_weights")
    assert "the weights have another reader" in "".join(result.explanations)


def test_weights_that_are_also_read_transposed_are_stored_once(tmp_path):
    text = f"""g (float[2,{WIDTH}] x) => (float[2,{WIDTH}] y) {{
        a = Gemm<transB=1>(x, table) h = Tanh(a) y = Gemm(h, table, shift) }}"""
    result = converted(model_of(text, table=TABLE, shift=SHIFT), X, tmp_path)
    assert result.size < TABLE.nbytes + OVERHEAD


@pytest.mark.parametrize(("second", "operators"), [("scale", 4), ("shift", 6)])
def test_shared_weights_absorb_a_scale_only_if_every_reader_has_it(second, operators, tmp_path):
    text = f"""g (float[2,{WIDTH}] x) => (float[2,{WIDTH}] y) {{
        a = MatMul(x, w) b = Mul(a, scale) c = Tanh(b) d = MatMul(c, w) e = Mul(d, {second})
        y = Sin(e) }}"""
    weights = numbers(WIDTH, WIDTH) / 8
    result = converted(model_of(text, w=weights, scale=SCALE, shift=SHIFT), X, tmp_path)
    assert result.operators_after == operators
    assert result.size < weights.nbytes + OVERHEAD


def test_a_long_scale_that_is_read_twice_still_goes_into_the_weights(tmp_path):
    text = f"""g (float[2,{WIDTH}] x) => (float[2,2048] y) {{
        a = MatMul(x, w) y = BatchNormalization(a, scale, shift, shift, scale) }}"""
    constants = {"w": numbers(WIDTH, 2048), "scale": numbers(2048) + 2, "shift": numbers(2048)}
    assert converted(model_of(text, **constants), X, tmp_path).operators_after == 1


@pytest.mark.parametrize(("other", "operators"), [(SCALE, 3), (SHIFT, 5)])
def test_signatures_share_their_weights(other, operators, tmp_path, out):
    table = tf.Variable(TABLE)
    spec = tf.TensorSpec([None, ROWS], name="x")
    saved_functions(
        tmp_path / "saved",
        table,
        serving_default=(lambda x: x @ table * SCALE, spec),
        other=(lambda x: tf.tanh(x @ table * other), spec),
    )
    result = litesmith.convert(tmp_path / "saved", out)
    assert (result.operators_after, result.size // TABLE.nbytes) == (operators, 1)
    x = numbers(2, ROWS) / 16
    litert.assert_same(litert.runner(out, "other")(x=x)["output_0"], np.tanh(x @ TABLE * other))


def float16_model(dtype):
    text = f"""g ({dtype}[2,{WIDTH}] x) => ({dtype}[2,{ROWS}] y) {{
        w = CastLike(table, x) s = CastLike(scale, x) a = Mul(x, s) y = Gemm<transB=1>(a, w) }}"""
    return model_of(text, table=TABLE.astype(np.float16), scale=SCALE.astype(np.float16))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float", 1e-5), ("float16", 2e-3)])
def test_float16_weights_stay_narrow(dtype, tolerance, optimize, tmp_path):
    feed = {"x": X["x"].astype("float32" if dtype == "float" else dtype)}
    result = converted(float16_model(dtype), feed, tmp_path, tolerance, optimize=optimize)
    assert result.size < 2 * TABLE.size + OVERHEAD


def quantized_model(dtype, block, has_zero_points, axis=0):
    rng = np.random.default_rng(0)
    limits = ml_dtypes.iinfo(dtype)
    shape = [WIDTH, ROWS]
    levels = rng.integers(limits.min, limits.max + 1, shape).astype(dtype)
    if block:
        shape[axis] = -(-shape[axis] // block)
    else:
        shape = [] if block is None else [shape[axis]]
    constants = {"levels": levels, "scales": rng.uniform(0.01, 0.1, shape).astype(np.float32)}
    if has_zero_points:
        constants["zeros"] = rng.integers(limits.min, limits.max + 1, shape).astype(dtype)
    text = f"""g (float[2,{WIDTH}] x) => (float[2,{ROWS}] y) {{
        w = DequantizeLinear<axis={axis}, block_size={block or 0}>({", ".join(constants)})
        y = MatMul(x, w) }}"""
    return model_of(text, 21, **constants)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(("block", "axis"), [(32, 0), (48, 1), (0, 1), (None, 0)])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8])
def test_quantized_weights_stay_narrow(dtype, block, axis, has_zero_points, tmp_path):
    model = quantized_model(dtype, block, has_zero_points, axis)
    result = converted(model, X, tmp_path)
    if block != 0 or ml_dtypes.iinfo(dtype).bits == 4:
        per_row_scales = 8 * ROWS if block == 0 else 0
        assert result.size < 1.1 * model.ByteSize() + per_row_scales + 2000


@other_runtimes.needed
@pytest.mark.parametrize("target", ["tflite-2.14", "micro"])
@pytest.mark.parametrize(
    "model",
    [float16_model("float"), quantized_model(ml_dtypes.int4, 32, True)],
    ids=["float16", "int4"],
)
def test_weights_are_widened_for_a_target_without_their_type(model, target, tmp_path):
    result = converted(model, X, tmp_path, target=target)
    ((actual,),) = other_runtimes.run(target, result.path, [[X["x"]]])
    litert.assert_same(actual, session_of(model).run(None, X)[0])


@pytest.mark.parametrize(
    "head",
    [
        HEADS[0],
        "t = Transpose<perm=[0,2,1]>(n) m = MatMul(table, t) y = Transpose<perm=[0,2,1]>(m)",
    ],
)
@pytest.mark.parametrize("optimize", [True, False])
def test_a_matrix_product_reads_a_tied_table_as_it_is(head, optimize, tmp_path):
    assert converted(tied(head), IDS, tmp_path, optimize=optimize).size < TABLE.nbytes + OVERHEAD
