"""Whole ONNX files: their ends, graphs, functions, weights and errors."""

import random
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support import command, litert
from support.onnx_models import check, ints, model_of, numbers, one_node, session_of

import litesmith
from litesmith import ops
from litesmith.formats.onnx.lowerings import LOWERINGS

BLOCK = """g (float[n,3,h,8] image) => (float[n,4,h,8] features, float[n,4] pooled) {
    c = Conv <pads = [1, 1, 1, 1]> (image, w1)
    r = Relu (c)
    d = Conv (r, w2)
    features = Add (d, r)
    p = GlobalAveragePool (features)
    pooled = Flatten (p)
}"""
WEIGHTS = {"w1": numbers(4, 3, 3, 3), "w2": numbers(4, 4, 1, 1)}


@pytest.fixture
def saved(tmp_path):
    def save(model, **options):
        onnx.save(model, tmp_path / "model.ONNX", **options)
        return tmp_path / "model.ONNX"

    return save


def test_names_order_and_symbols_are_kept(saved, out):
    result = litesmith.convert(saved(model_of(BLOCK, **WEIGHTS)), out)
    signature = result.signatures["serving_default"]
    assert signature.inputs == {"image": "float32[n,3,h,8]"}
    assert list(signature.outputs.items()) == [
        ("features", "float32[n,4,h,8]"),
        ("pooled", "float32[n,4]"),
    ]
    assert litert.operators(out).count("TRANSPOSE") == 2


def test_channels_last(saved, out):
    model, x = model_of(BLOCK, **WEIGHTS), numbers(2, 3, 5, 8)
    result = litesmith.convert(saved(model), out, channels_last=True, verify=True)
    assert result.verification.reference.startswith("ONNX Runtime")
    assert litert.operators(out) == ["CONV_2D", "CONV_2D", "ADD", "MEAN"]
    actual = litert.runner(out)(image=x.transpose(0, 2, 3, 1).copy())["features"]
    litert.assert_same(actual.transpose(0, 3, 1, 2), session_of(model).run(None, {"image": x})[0])


def test_neither_onnx_nor_a_runtime_is_imported(saved, out):
    program = (
        "import sys, litesmith; litesmith.convert(*sys.argv[1:]);"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    source = saved(model_of(BLOCK, **WEIGHTS))
    said = subprocess.run(
        [sys.executable, "-c", program, source, out], capture_output=True, text=True
    )
    assert "numpy" in said.stdout.split()
    assert not {"onnx", "onnxruntime", "tensorflow", "torch"} & set(said.stdout.split())


def test_cutting(saved, out):
    source = saved(model_of(BLOCK, **WEIGHTS))
    result = litesmith.convert(source, out, inputs="r", outputs="d", shapes={"r": [1, 4, 2, 8]})
    assert result.signatures["serving_default"].outputs == {"d": "float32[1,4,2,8]"}
    expected = np.einsum("oi,nihw->nohw", WEIGHTS["w2"][..., 0, 0], numbers(1, 4, 2, 8))
    litert.assert_same(litert.runner(out)(r=numbers(1, 4, 2, 8))["d"], expected)


def test_cutting_at_one_output_of_a_node_that_is_needed_for_another(saved, out):
    text = "g (float[4] x) => (float[2] y) { a, b = Split <num_outputs = 2> (x) y = Sub (a, b) }"
    litesmith.convert(saved(model_of(text)), out, inputs="a")
    answers = litert.runner(out)(a=np.float32([10, 20]), x=np.float32([1, 2, 3, 4]))
    np.testing.assert_array_equal(answers["y"], [7, 16])


def test_question_marks_are_no_symbols():
    check(one_node("Reshape", ["?", "?"], ints(-1, 0)), {"x": numbers(2, 3)})
    text = "g (float[1,1] x) => (float[] y) { t = Transpose (x) s = Shape (t) y = Reshape (x, s) }"
    model = model_of(text)
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "?"
    check(model, {"x": numbers(2, 3)})


def test_shape_arithmetic_runs_in_int32(saved, out):
    text = """g (float[n,t,6] x) => (float[] y) {
        shape = Shape (x)
        n = Gather (shape, zero)
        t = Gather (shape, one)
        twice = Mul (t, two)
        new = Concat <axis = 0> (n, twice, rest)
        is_open = Equal (new, minus)
        settled = Where (is_open, one, new)
        y = Reshape (x, settled)
    }"""
    model = model_of(text, zero=ints(0), one=ints(1), two=ints(2), rest=ints(3), minus=ints(-1))
    check(model, {"x": numbers(2, 5, 6)}, {"x": numbers(3, 1, 6)})
    litesmith.convert(saved(model), out)
    types = {tensor.type for tensor in litert.unpacked(out).subgraphs[0].tensors}
    assert types == {litert.schema.TensorType.FLOAT32, litert.schema.TensorType.INT32}


def test_a_decomposed_transformer_block_ends_lean():
    text = """g (float[n,5,8] x) => (float[n,5,8] y) {
        mean = ReduceMean <axes = [-1]> (x)
        centered = Sub (x, mean)
        squares = Pow (centered, two)
        variance = ReduceMean <axes = [-1]> (squares)
        guarded = Add (variance, epsilon)
        deviation = Sqrt (guarded)
        unit = Div (centered, deviation)
        scaled = Mul (unit, row)
        shifted = Add (scaled, row)
        product = MatMul (shifted, w)
        h = Add (row, product)
        a = Div (h, root)
        b = Erf (a)
        c = Add (b, one)
        d = Mul (h, c)
        y = Mul (d, half)
    }"""
    scalars = {"two": 2, "epsilon": 1e-5, "root": 2**0.5, "one": 1, "half": 0.5}
    constants = {name: np.float32(value) for name, value in scalars.items()}
    found = check(
        model_of(text, 14, row=numbers(8), w=numbers(8, 8), **constants), {"x": numbers(2, 5, 8)}
    )
    assert found == "MEAN SUB SQUARE MEAN ADD RSQRT MUL FULLY_CONNECTED GELU".split()


CONTROL = {
    "if": """total = ReduceSum <keepdims = 0> (x)
        positive = Greater (total, nought)
        y = If (positive) <then_branch = t () => (float[] a) { a = Mul (x, row) },
                           else_branch = e () => (float[] b) { b = Concat <axis = 0> (x, x) }>""",
    "counted loop": """last, y = Loop (four, , row) <body = b (int64 i, bool c, float[3] s)
            => (bool go, float[3] new, float[3] seen) {
        go = Identity (c)
        step = Cast <to = 1> (i)
        first = Gather (x, zero)
        moved = Add (s, first)
        new = Mul (moved, step)
        seen = Neg (moved) }>""",
    "open loop": """last, y = Loop (, yes, x) <body = b (int64 i, bool c, float[] s)
            => (bool go, float[] new, float[] seen) {
        new = Add (s, s)
        squares = ReduceSumSquare <keepdims = 0> (new)
        go = Less (squares, limit)
        seen = Add (s, x) }>""",
    "growing state": """y = Loop (four, yes, x) <body = b (int64 i, bool c, float[] s)
            => (bool go, float[] new) {
        go = Identity (c)
        new = Concat <axis = 0> (s, x) }>""",
    "scan": """last, y = Scan (row, x) <num_scan_inputs = 1, scan_input_directions = [1],
            scan_output_axes = [1], body = b (float[3] s, float[3] r)
            => (float[3] new, float[3] seen) {
        new = Add (s, r)
        seen = Mul (new, row) }>""",
    "sequence": """empty = SequenceEmpty ()
        all = Loop (four, yes, empty) <body = b (int64 i, bool c, seq(float[]) s)
            => (bool go, seq(float[]) new) {
        go = Identity (c)
        step = Cast <to = 1> (i)
        item = Mul (x, step)
        new = SequenceInsert (s, item) }>
        joined = ConcatFromSequence <axis = 1> (all)
        parts = SplitToSequence <axis = 1, keepdims = 0> (joined)
        y = SequenceAt (parts, four)""",
}


@pytest.mark.parametrize("body", CONTROL.values(), ids=list(CONTROL))
def test_control_flow(body):
    constants = {"row": numbers(3), "nought": np.float32(0), "limit": np.float32(900), "yes": True}
    model = model_of(
        f"g (float[n,3] x) => (float[] y) {{ {body} }}",
        four=np.int64(4),
        zero=np.int64(0),
        **constants,
    )
    model.graph.output[0].ClearField("type")
    for graph in (a.g for node in model.graph.node for a in node.attribute):
        for each in (*graph.input, *graph.output):
            if each.type.tensor_type.elem_type == 1:
                each.type.tensor_type.ClearField("shape")
    check(model, {"x": numbers(2, 3)}, {"x": -numbers(2, 3)}, {"x": numbers(50, 3)})


FUNCTIONS = """g (float[3] x) => (float[3] y) {
    a = own.Outer <slope = 0.3> (x)
    y = own.Outer (a)
}
<domain: "own", opset_import: ["": 20, "own": 1]>
Outer <slope: float = 0.6> (x) => (y) { y = own.Inner <alpha: float = @slope> (x) }
<domain: "own", opset_import: ["": 20, "own": 1]>
Inner <alpha> (x) => (y) { y = %s <alpha: float = @alpha> (x) }"""


def test_local_functions():
    check(model_of(FUNCTIONS % "LeakyRelu"), {"x": -abs(numbers(3))})


@pytest.mark.parametrize(("direction", "count"), [("forward", 1), ("bidirectional", 2)])
def test_lstm_takes_the_fused_kernel(direction, count):
    weights = numbers(count, 16, 3), numbers(count, 16, 4), numbers(count, 32)
    model = one_node("LSTM", [5, 2, 3], *weights, outputs=2, hidden_size=4, direction=direction)
    operators = check(model, {"x": numbers(5, 2, 3)}, rnn="fused")
    assert operators.count("UNIDIRECTIONAL_SEQUENCE_LSTM") == count
    assert "WHILE" not in operators


@pytest.mark.parametrize(
    "body",
    [
        "s = Shape (x)  a = Mul (s, s)  y = Mul (a, s)",
        "s = Shape (x)  a = Mul (s, k)  y = Mul (a, k)",
        "s = ArgMax (x)  n = Shape (x)  y = Mul (s, n)",
        "s = ArgMax (x)  a = Add (s, big)  y = Add (a, big)",
    ],
)
def test_arithmetic_on_sizes_and_places_does_not_wrap(body):
    text = f"g (float[n] x) => (int64[1] y) {{ {body} }}"
    check(model_of(text, k=ints(1000), big=ints(1 << 30)), {"x": np.arange(50257, dtype="f")})


def test_a_dequantized_constant_is_an_output():
    text = """g (float[2] x) => (float[2,2] y) {
        table = DequantizeLinear (stored, coarse, zero)
        rows = Gather (table, places)
        levels = QuantizeLinear (rows, fine, zero)
        y = DequantizeLinear (levels, fine, zero)
    }"""
    stored, steps = np.arange(8, dtype=np.int8).reshape(4, 2), np.float32([0.1, 0.03])
    constants = {"coarse": steps[0], "fine": steps[1], "zero": np.int8(0), "places": ints(0, 3)}
    check(model_of(text, stored=stored, **constants), {"x": numbers(2)})


def test_nothing_is_gathered_from_nothing():
    text = """g (float[n] x, int64[m] i) => (float[k] y) {
        found = Gather (x, i)
        y = Concat <axis = 0> (found, one)
    }"""
    feeds = {"x": numbers(3), "i": ints(-1, 0)}, {"x": numbers(0), "i": ints()}
    check(model_of(text, one=numbers(1)), *feeds)


@pytest.mark.parametrize("dtype", ["int64", "float"])
@pytest.mark.parametrize("step", ["up", "down", "given"])
def test_a_range_that_leads_away_is_empty(dtype, step):
    text = f"""g ({dtype} limit, {dtype} given) => ({dtype}[k] y) {{
        r = Range (three, limit, {step})
        y = Concat <axis = 0> (r, last)
    }}"""
    kind = np.int64 if dtype == "int64" else np.float32
    model = model_of(text, three=kind(3), up=kind(2), down=kind(-1), last=np.ones(1, kind))
    pairs = ((8, 1), (8, -1), (0, 2), (0, -2), (3, 1))
    check(model, *({"limit": np.array(a, kind), "given": np.array(b, kind)} for a, b in pairs))


@pytest.mark.parametrize(("start", "stop"), [(-3, -(1 << 63)), (-1, (1 << 63) - 1), (-4, 0)])
@pytest.mark.parametrize("size", [2, "n"])
def test_slicing_backwards_from_anywhere(size, start, stop):
    model = one_node("Slice", [size], ints(start), ints(stop), ints(0), ints(-1))
    model.graph.node.append(onnx.helper.make_node("Concat", ["y0", "x"], ["y"], axis=0))
    model.graph.output[0].name = "y"
    check(model, *({"x": numbers(n)} for n in ([2] if size == 2 else [1, 2, 6])))


def test_causal_attention_never_sees_ahead(saved, out):
    text = """g (float[1,1,3,4] x, float[3,3] mask) => (float[1,1,3,4] y) {
        y = Attention <is_causal = 1> (x, x, x, mask)
    }"""
    x, mask = numbers(1, 1, 3, 4), np.float32([[np.finfo("f").min, 0, 0]] * 3)
    litesmith.convert(saved(model_of(text, 23)), out)
    litert.assert_same(litert.runner(out)(x=x, mask=mask)["y"][0, 0, 0], x[0, 0, 0])


def test_a_wholly_masked_row_is_found_by_its_nan():
    text = """g (float[2,3] x, bool[2,3] seen) => (float[2,3] y) {
        mask = Where (seen, zero, low)
        scores = Add (x, mask)
        weights = Softmax (scores)
        lost = IsNaN (weights)
        y = Where (lost, zero, weights)
    }"""
    model = model_of(text, zero=np.float32(0), low=np.float32(-np.inf))
    check(model, {"x": numbers(2, 3), "seen": np.array([[1, 0, 1], [0, 0, 0]], bool)})


def test_a_transposed_convolution_that_keeps_its_dynamic_length():
    model = one_node("ConvTranspose", ["n", 2, "t"], numbers(2, 2, 3), pads=[1, 1])
    check(model, {"x": numbers(1, 2, 5)}, {"x": numbers(2, 2, 3)})


def test_a_negative_power_of_an_integer_is_refused(saved, out):
    model = model_of("g (int32[3] x) => (int32[3] y) { y = Pow (x, p) }", p=np.int32([2, -1, 3]))
    with pytest.raises(litesmith.ConversionError, match="an integer's power is negative"):
        litesmith.convert(saved(model), out)


def test_a_model_that_no_tried_size_suits_warns_and_runs_once_resized(saved, out):
    text = "g (float[n] x) => (float[?,?] y) { t = Slice (x, from, to) y = Reshape (t, rows) }"
    model = model_of(text, **{"from": ints(1237), "to": ints(1 << 40), "rows": ints(-1, 4099)})
    (warning,) = litesmith.convert(saved(model), out).warnings
    assert "no sizes were found" in warning
    check(model, {"x": numbers(1237 + 4099)})


def test_recursion_is_refused(saved, out):
    with pytest.raises(litesmith.ConversionError, match="is recursive"):
        litesmith.convert(saved(model_of(FUNCTIONS % "own.Inner")), out)


@pytest.mark.parametrize("levels", [np.uint8, np.int8])
def test_quantized_pairs_become_integer_kernels(levels):
    text = """g (float[n,3,6,6] x) => (float[n,4,6,6] y) {
        q = QuantizeLinear (x, fine, zero)
        a = DequantizeLinear (q, fine, zero)
        w = DequantizeLinear <axis = 0> (stored, steps)
        b = DequantizeLinear <axis = 0> (counts, bias_steps)
        c = Conv <pads = [1, 1, 1, 1]> (a, w, b)
        r = QuantizeLinear (c, coarse, zero)
        y = DequantizeLinear (r, coarse, zero)
    }"""
    steps, fine = (numbers(4) + 2) / 300, np.float32(0.01)
    model = model_of(
        text,
        fine=fine,
        coarse=np.float32(0.05),
        zero=levels(100 if levels is np.uint8 else -9),
        stored=(numbers(4, 3, 3, 3) * 127).astype(np.int8),
        steps=steps,
        counts=(numbers(4) * 9000).astype(np.int32),
        bias_steps=steps * fine,
    )
    found = check(model, {"x": numbers(2, 3, 6, 6)}, tolerance=0.012)
    assert [name for name in found if name != "TRANSPOSE"] == ["QUANTIZE", "CONV_2D", "DEQUANTIZE"]


def dense():
    return one_node("MatMul", [1, 64], numbers(64, 64))


def test_external_weights(saved, out):
    source = saved(dense(), save_as_external_data=True, location="weights.bin")
    litesmith.convert(source, out)
    litert.assert_same(litert.runner(out)(x=numbers(1, 64))["y0"], numbers(1, 64) @ numbers(64, 64))
    weights = source.with_name("weights.bin")
    assert command.run("convert", source, "-o", weights) == 2
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(litesmith.ConversionError, match="is truncated"):
        litesmith.convert(source, out)


@pytest.mark.parametrize("how", ["parent", "absolute", "link"])
def test_weights_outside_the_folder_are_refused(how, tmp_path, out):
    (tmp_path / "inner").mkdir()
    (tmp_path / "other.bin").write_bytes(numbers(64, 64).tobytes())
    (tmp_path / "inner/link").symlink_to(tmp_path / "other.bin")
    model = dense()
    (tensor,) = model.graph.initializer
    place = {"parent": "../other.bin", "absolute": str(tmp_path / "other.bin"), "link": "link"}[how]
    onnx.external_data_helper.set_external_data(tensor, place)
    tensor.ClearField("raw_data")
    (tmp_path / "inner/m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(litesmith.ConversionError, match="outside the model's folder"):
        litesmith.convert(tmp_path / "inner/m.onnx", out)


def test_an_error_names_the_module_and_the_line(saved, tmp_path, out, capsys):
    script = tmp_path / "net.py"
    script.write_text("def forward(x):\n    return odd(x)\n")
    model = model_of(
        "g (float[3] x) => (float[3] y) { a = own.Odd (x) b = Relu (a) y = MelWeightMatrix (b) }"
    )
    model.graph.node[0].name = "node_odd"
    entries = {
        "pkg.torch.onnx.name_scopes": "['', 'body', 'body.head', 'odd']",
        "pkg.torch.onnx.stack_trace": f'File "{script}", line 2, in forward\n    return odd(x)\n'
        '  File "/lib/site-packages/torch/nn/modules/module.py", line 9, in call',
    }
    onnx.helper.set_metadata_props(model.graph.node[0], entries)
    assert command.run("convert", saved(model), "-o", out) == 1
    said = capsys.readouterr().err
    assert "own.Odd: this operator is not supported" in said
    assert "2 | return odd(x)" in said
    assert "node: body.head/node_odd, in layer body.head" in said
    assert said.count("error:") == 2


def test_verifying_finds_a_broken_lowering(saved, out, monkeypatch):
    monkeypatch.setitem(LOWERINGS, "Relu", ops.tanh)
    with pytest.raises(litesmith.MismatchError) as caught:
        litesmith.convert(saved(model_of(BLOCK, **WEIGHTS)), out, verify=True)
    assert caught.value.errors[0].operator == "onnx.Relu"


def test_inspect(saved):
    (signature,) = litesmith.inspect(saved(model_of(BLOCK, **WEIGHTS)))["signatures"]
    assert signature["parameters"] == 4 * 27 + 16
    assert signature["operators"]["by_type"]["Conv"] == 2
    assert signature["static_with"] == ["--shape image=1,3,1,8"]


def test_damage_never_gives_an_internal_error(tmp_path, out):
    loop = f"g (float[n,3] x) => (float[] y) {{ {CONTROL['counted loop']} }}"
    models = [
        model_of(BLOCK, **WEIGHTS),
        model_of(FUNCTIONS % "Elu"),
        model_of(loop, row=numbers(3), four=np.int64(4), zero=np.int64(0)),
    ]
    rng, refused = random.Random(0), 0
    for seed in range(900):
        model = onnx.ModelProto.FromString(models[seed % 3].SerializeToString())
        if seed % 2:
            rng.choice(model.graph.node).op_type = rng.choice(sorted(LOWERINGS))
        data = bytearray(model.SerializeToString())
        if not seed % 2:
            data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 7, rng.randrange(256)])
        (tmp_path / "m.onnx").write_bytes(data)
        try:
            litesmith.convert(tmp_path / "m.onnx", out)
        except litesmith.ConversionError as error:
            assert "internal error" not in str(error), seed
            refused += 1
    assert 0 < refused < 900


@pytest.mark.parametrize(
    "body",
    [
        "y = Relu(x) y = Neg(x)",
        "x = Constant<value_floats=[1.0]>() y = Neg(x)",
        """c = Constant<value=bool {1}>()
        y = If(c) <then_branch = t () => (float[1] a) { a = Neg(x) a = Abs(x) },
                   else_branch = e () => (float[1] b) { b = Relu(x) }>""",
    ],
)
def test_a_name_that_is_defined_twice_is_refused(body, tmp_path, out):
    header = '<ir_version: 9, opset_import: ["" : 17]> g (float[1] x) => (float[1] y)'
    onnx.save(onnx.parser.parse_model(f"{header} {{ {body} }}"), tmp_path / "model.onnx")
    with pytest.raises(litesmith.ConversionError, match="is defined twice"):
        litesmith.convert(tmp_path / "model.onnx", out)
