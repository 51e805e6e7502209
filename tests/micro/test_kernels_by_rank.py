"""A file that passes for --target micro runs there: every kernel, element type and rank."""

import io

import numpy as np
import onnx
import pytest
from support import graphs, litert, other_runtimes
from support import kernels_by_rank as cases
from support.onnx_models import model_of, numbers
from support.tflite_files import packed

import litesmith
from litesmith.api.embedding import embedded
from litesmith.compile import passes, stages
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.errors import ConversionError, Refusal
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Model
from litesmith.options import Options
from litesmith.targets.micro import limits

pytestmark = other_runtimes.needed

# Other types than float32 differ in their kernel, and not in its rank limit.
RANKS = {"float32": (0, 4, 5, 6, 7), "bool": (2, 6), "int32": (3, 6)}
# The runtime can hardly compute in these, nor cast them to a type in which it can.
FOREIGN = ("int64", "uint8", "uint32")


def compiled(graph):
    """The file, or None if it is refused. Nothing is optimized, so that each kernel is reached."""
    options = Options(target_name="micro", disabled=passes.OPTIONAL_PASSES)
    model = Model({"serving_default": graph})
    compilation = Compilation(options)
    try:
        with collecting_warnings():
            compilation.run(model)
            program, _ = embedded(stages.finish(model, compilation), options)
    except (ConversionError, Refusal):
        return None
    write(program, file := io.BytesIO())
    return file.getvalue()


def fault_of(outputs, expected):
    if isinstance(outputs, str):
        return outputs
    for actual, wanted in zip(outputs, expected, strict=True):
        if (actual.dtype, actual.size) != (wanted.dtype, wanted.size):
            return f"it gives {actual.dtype}{actual.shape}"
        tolerance = 1e-4 if wanted.dtype.kind == "f" else 0
        if not np.allclose(actual.ravel(), wanted.ravel(), tolerance, tolerance, equal_nan=True):
            return "it is wrong"
    return ""


def faults_of(models, answers):
    outcomes = other_runtimes.run_each("micro", models)
    faults = {key: fault_of(outputs, answers[key]) for key, outputs in outcomes.items()}
    return {key: fault for key, fault in faults.items() if fault}


def may_be_refused(name, dtype, rank):
    builtin = cases.builtin_of(name)
    if dtype in FOREIGN or name in ("CAST-int64", "CAST-uint8", "ARG_MAX-int64"):
        return True
    return (builtin, rank) == ("DYNAMIC_UPDATE_SLICE", 7) or (builtin == "MEAN" and "int" in dtype)


@pytest.mark.parametrize("dtype", cases.DTYPES)
def test_our_own_operators_are_rewritten_until_they_run(dtype):
    models = {}
    answers = {}
    refused = []
    for name in cases.CASES:
        for rank in RANKS.get(dtype, (4,)):
            if not (graph := cases.graph_of(name, dtype, rank)):
                continue
            key = f"{name} {rank}"
            inputs = cases.inputs_of(name, dtype, rank)
            answers[key] = graphs.evaluate(graph, inputs)
            if content := compiled(graph):
                models[key] = (content, inputs)
            elif not may_be_refused(name, dtype, rank):
                refused.append(key)
    assert models
    assert (faults_of(models, answers), refused) == ({}, [])


def test_copying_kernels_take_the_types_that_no_other_does():
    models = {}
    answers = {}
    for name in ("BROADCAST_TO-broadcast", "RESHAPE", "SQUEEZE"):
        for dtype in limits.PLAIN_DTYPES["RESHAPE"] - set(cases.DTYPES):
            graph = cases.graph_of(name, dtype, 3)
            inputs = cases.inputs_of(name, dtype, 3)
            answers[f"{name} {dtype}"] = graphs.evaluate(graph, inputs)
            models[f"{name} {dtype}"] = (compiled(graph), inputs)
    assert faults_of(models, answers) == {}


def passes_as_a_source(content, folder):
    (folder / "in.tflite").write_bytes(content)
    try:
        litesmith.convert(folder / "in.tflite", folder / "m.tflite", target="micro", optimize=False)
    except ConversionError:
        return None
    return (folder / "m.tflite").read_bytes()


@pytest.mark.parametrize(
    ("dtype", "rank"),
    [
        *((dtype, 4) for dtype in (*cases.DTYPES, "quantized int8", "quantized int16")),
        ("float32", 5),
        ("quantized int8", 6),
    ],
)
def test_an_operator_of_a_tflite_source_runs_or_is_refused(dtype, rank, tmp_path):
    is_quantized = dtype.startswith("quantized")
    models = {}
    for name in cases.CASES:
        # Such a layer needs a bias of its own type. The quantizer's tests have it.
        if not (is_quantized and name == "FULLY_CONNECTED"):
            source, inputs = cases.unchecked(name, dtype, rank) or (None, None)
            if content := source and passes_as_a_source(source, tmp_path):
                models[name] = (content, inputs)
    outcomes = other_runtimes.run_each("micro", models)
    assert outcomes
    assert [name for name, outputs in outcomes.items() if isinstance(outputs, str)] == []


def with_computed_operand(content, inputs, position):
    """The last operator's constant int32 operand becomes an input. Without one there, None."""
    root = litert.unpacked(content)
    graph = root.subgraphs[0]
    for index in graph.operators[-1].inputs[position:][:1]:
        tensor = graph.tensors[index]
        if tensor.buffer and tensor.type == litert.schema.TensorType.INT32:
            array = root.buffers[tensor.buffer].data.view("<i4").reshape(tensor.shape)
            tensor.buffer = 0
            graph.inputs = [*graph.inputs, index]
            return packed(root), [*inputs, array]
    return None


def test_an_operand_that_a_source_computes_is_read_or_refused(tmp_path):
    models = {}
    answers = {}
    for name in cases.CASES:
        given = cases.unchecked(name, "float32", 4)
        for position in range(3) if given else ():
            source, inputs = with_computed_operand(*given, position) or (None, None)
            if content := source and passes_as_a_source(source, tmp_path):
                key = f"{name} {position}"
                models[key] = (content, inputs)
                answers[key] = graphs.evaluate(cases.graph_of(name, "float32", 4), given[1])
    assert models
    assert faults_of(models, answers) == {}


@pytest.mark.parametrize("mode", [None, "int8"])
def test_an_image_of_bytes_can_be_cast(mode, tmp_path, out):
    text = "m (uint8[1, 8] x) => (float[1, 4] y) { real = Cast<to = 1>(x) y = MatMul(real, w) }"
    onnx.save(model_of(text, w=numbers(8, 4)), tmp_path / "m.onnx")
    x = np.random.default_rng(0).integers(0, 256, (20, 8), np.uint8)
    options = {"quantize": mode, "calibration": {"x": x}} if mode else {}
    litesmith.convert(tmp_path / "m.onnx", out, target="micro", **options)
    ((actual,),) = other_runtimes.run("micro", out, [[x[:1]]])
    expected = x.astype("f") @ numbers(8, 4)
    assert np.abs(actual - expected[:1]).max() < (0.02 if mode else 1e-6) * np.abs(expected).max()


def test_the_runtime_fails_on_what_the_tables_refuse(tmp_path):
    beyond = {
        "rank": cases.unchecked("BROADCAST_TO-broadcast", "float32", 6),
        "type": cases.unchecked("EQUAL", "quantized int16", 2),
        "no scale": cases.unchecked("MUL", "int8", 2),
    }
    answers = {
        name: graphs.evaluate(cases.graph_of("MUL", "int8", 2), beyond["no scale"][1])
        for name in beyond
    }
    faults = faults_of(beyond, answers)
    assert [fault[:8] for fault in faults.values()] == ["it fails", "it fails", "it is wr"]
    assert not any(passes_as_a_source(content, tmp_path) for content, _ in beyond.values())


@pytest.mark.parametrize("dtype", ["float32", "quantized int8"])
def test_a_source_whose_space_to_batch_pads_is_refused(dtype, tmp_path):
    content, _ = cases.unchecked("SPACE_TO_BATCH_ND", dtype, 4)
    assert not passes_as_a_source(content, tmp_path)
    content, _ = cases.unchecked("SPACE_TO_BATCH_ND-unpadded", dtype, 4)
    assert passes_as_a_source(content, tmp_path)


def test_every_kernel_with_a_limit_has_a_case():
    # The pools take only float images. IR operators become ADD_N nowhere.
    others = {"ADD_N", "AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"}
    covered = set(map(cases.builtin_of, cases.CASES))
    assert {*limits.PLAIN_DTYPES, *limits.MAX_RANKS} - covered == others


EXTREMES = np.array([[-(2**31), 2**31 - 1, 2**24 + 1], [-(2**24) - 1, 7, -1]], np.int32)
BASES = np.array([-2, -2, -2, 0, 0, 0, 1, -1, 3.5, 0.2], "f")
EXPONENTS = np.array([2, 3, 0.5, 0, 2, -1, np.inf, -3, -1.5, 7], "f")


def test_rewrites_are_exact_at_the_extremes():
    ops = cases.ops
    functions = {
        "transpose": (lambda x: ops.transpose(x, [1, 0]), EXTREMES),
        "gather": (lambda x: ops.Gather(1)(x, cases.ints(2, 0, 1)), EXTREMES),
        "sum": (lambda x: ops.reduce_axes("sum", x, [0, 1]), EXTREMES),
        "long sum": (lambda x: ops.reduce_axes("sum", x, [0]), np.full(9001, 200_003, np.int32)),
        "count": (lambda x: ops.Cumsum(1)(ops.cast(x > 0, cases.INT32)), EXTREMES),
        "max": (lambda x: ops.reduce_axes("max", x, [1]), EXTREMES),
        "arg_min": (ops.ArgReduce("arg_min", 1, cases.INT32), EXTREMES),
        "product": (lambda x: ops.reduce_axes("prod", x, [0]), BASES[[0, 1, 6, 7, 8, 9, 8]]),
        "power": (ops.power, BASES, EXPONENTS),
        "mask": (lambda x: x + cases.constant(-EXPONENTS), BASES),
        "response": (ops.LocalResponseNormalization(2, 1.5, 0.3, 0.75), BASES.reshape(1, 1, 2, 5)),
    }
    models = {}
    answers = {}
    for name, (function, *inputs) in functions.items():
        graph = graphs.build(function, *(graphs.tensor(*x.shape, dtype=x.dtype) for x in inputs))
        answers[name] = graphs.evaluate(graph, inputs)
        models[name] = (compiled(graph), inputs)
    assert [name for name, (content, _) in models.items() if not content] == []
    assert faults_of(models, answers) == {}
