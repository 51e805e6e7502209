"""Every kernel, in every mode, on each target's own runtime."""

import functools
import inspect
import io

import numpy as np
import onnx
import pytest
from support import gpu, graphs, litert, other_runtimes
from support.kernel_cases import CASES, SHAPE, WEIGHTED, dense
from support.onnx_models import model_of, numbers

import litesmith
from litesmith import ops
from litesmith.calibration.outcome import check_outcome
from litesmith.compile import passes, stages
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.errors import ConversionError, Refusal
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Constant, Model, Type, Value, folding
from litesmith.kernels import KERNELS, Integers
from litesmith.options import Options
from litesmith.options.recipe import Recipe
from litesmith.quantize.calibration import Calibration
from litesmith.quantize.ranges import Range, spanning
from litesmith.quantize.statistics import Statistics
from litesmith.targets import target_named

RANDOM = np.random.default_rng(0)
INPUTS = {
    "x": RANDOM.uniform(-1.5, 2.5, SHAPE).astype("f"),
    "y": RANDOM.uniform(-2, 1, SHAPE).astype("f"),
    "p": RANDOM.uniform(0.5, 3, SHAPE).astype("f"),
    "i": np.array([1], np.int32),
}
RUNTIMES = [
    "litert",
    pytest.param("micro", marks=other_runtimes.needed),
    pytest.param("tflite-2.14", marks=other_runtimes.needed),
]
# As shares of the largest result. Weights have eight bits in int16x8 too.
TOLERANCES = {"int8": 0.025, "int16x8": 0.003, "fp16": 0.002, "dynamic": 0.02, "int4": 0.2}
TOLERANCE_WITH_WEIGHTS = 0.012
TOLERANCE_OF_ATTENTION = 0.06
ANSWERS = {}  # by target, case and file, since most cases give one file under several recipes
COMPUTED_WEIGHTS = ("CONV_2D-computed", "FULLY_CONNECTED-computed")


def inputs_of(name):
    return [INPUTS[each] for each in inspect.signature(CASES[name]).parameters]


def graph_of(name):
    return graphs.build(CASES[name], *(Type(x.dtype, x.shape) for x in inputs_of(name)))


def statistics_of(graph, inputs):
    arrays = dict(zip(graph.inputs, inputs, strict=True))
    for operation in graph.operations():
        op = operation.op
        operands = [x.array if isinstance(x, Constant) else arrays[x] for x in operation.inputs]
        types = [y.type for y in operation.outputs]
        for step in (op.op, op.activation) if isinstance(op, ops.Activated) else (op,):
            operands = folding.evaluate(step, operands, types)
        arrays.update(zip(operation.outputs, operands, strict=True))
    found = {}
    for x, array in arrays.items():
        if array.dtype == np.float32:
            found[x] = Statistics(array.shape[-1] if array.ndim else 1, keeps_examples=True)
            found[x].add(array)
            found[x].finish()
    return found


def program_of(name, target, recipe):
    """The case's program, or the reason why it is refused."""
    options = Options(target_name=target, recipe=recipe, calibration=INPUTS)
    graph = graph_of(name)
    model = Model({"serving_default": graph})
    compilation = Compilation(options)
    try:
        with collecting_warnings():
            compilation.run(model, passes.IN_FLOAT)
            if recipe.is_calibrated:
                model.calibration = Calibration(statistics_of(graph, inputs_of(name)))
            compilation.run(model, passes.FINISHING)
            program = stages.finish(model, compilation)
            if recipe.is_integer_only:
                check_outcome(program, options, recipe)
    except (ConversionError, Refusal) as refusal:
        return str(refusal)
    return program


def content_of(program):
    file = io.BytesIO()
    write(program, file)
    return file.getvalue()


def tolerance_of(name, mode):
    if name.endswith("_mask"):
        return TOLERANCE_OF_ATTENTION
    if name in WEIGHTED and mode == "int16x8":
        return TOLERANCE_WITH_WEIGHTS
    return TOLERANCES[mode or "int8"]


def error_of(name, outputs):
    expected = graphs.evaluate(graph_of(name), inputs_of(name))
    pairs = list(zip(outputs, expected * (len(outputs) // len(expected)), strict=True))
    assert all(actual.size == wanted.size for actual, wanted in pairs), name
    if expected[0].dtype.kind != "f":  # rounding may turn a near tie
        return np.max([np.mean(actual != wanted) for actual, wanted in pairs])
    return np.max([np.abs(a.reshape(b.shape) - b).max() / np.abs(b).max() for a, b in pairs])


def run_cases(names, target, recipe):
    """Return the programs, the refusals, and what is wrong with the programs' answers."""
    outcomes = {name: program_of(name, target, recipe) for name in names}
    refusals = {name: each for name, each in outcomes.items() if isinstance(each, str)}
    programs = {name: each for name, each in outcomes.items() if name not in refusals}
    models = {name: (content_of(each), inputs_of(name)) for name, each in programs.items()}
    new = {name: each for name, each in models.items() if (target, name, each[0]) not in ANSWERS}
    answers = gpu.run_each(new) if target == "gpu" else other_runtimes.run_each(target, new)
    for name, outputs in answers.items():
        ANSWERS[target, name, new[name][0]] = outputs
    faults = {}
    for name, (content, _) in models.items():
        outputs = ANSWERS[target, name, content]
        if isinstance(outputs, str):
            faults[name] = outputs
        elif not (error := error_of(name, outputs)) <= tolerance_of(name, recipe.mode):
            faults[name] = f"it is {error:.2%} off"
    return programs, refusals, faults


def builtins_in_float(name, target):
    program = program_of(name, target, Recipe())
    return None if isinstance(program, str) else {each.name for each in program.operators}


def builtin_of(name):
    return name.partition("-")[0]


def test_every_kernel_that_takes_integers_has_a_case():
    claimed = {name for name, kernel in KERNELS.items() if kernel.integers is not Integers.NONE}
    covered = {builtin_of(x) for x in CASES if builtin_of(x) in builtins_in_float(x, "litert")}
    # That one keeps state from run to run, and test_fused_lstm.py runs it.
    assert claimed - covered == {"UNIDIRECTIONAL_SEQUENCE_LSTM"}


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("target", RUNTIMES)
def test_integer_only_is_right_or_names_the_kernel(target, mode):
    programs, refusals, faults = run_cases(CASES, target, Recipe(mode, is_integer_only=True))
    assert faults == {}
    for name, program in programs.items():
        inner = [x for x in program.operators if x.name != "QUANTIZE"]
        assert not any(t.dtype == np.float32 for x in inner for t in x.operand_types), name
        makers = {x.name for x in inner if any(t.dtype == np.float32 for t in x.result_types)}
        assert makers <= {"DEQUANTIZE"}, name
    for name, message in refusals.items():
        builtins = builtins_in_float(name, target)
        if builtins is None:  # the target cannot run it in float either
            continue
        lacking = [each for each in builtins if lacks_integers(each, target, mode)]
        if name in COMPUTED_WEIGHTS:
            lacking = [builtin_of(name)]
        assert any(f"{each} has no integer form" in message for each in lacking), (name, message)


def lacks_integers(builtin, target, mode):
    if builtin == "ARG_MAX":
        return mode == "int16x8"
    is_lacking = target_named(target).lacks_integer_kernel(builtin, mode)
    return is_lacking or KERNELS[builtin].integers is Integers.NONE


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("target", RUNTIMES)
def test_what_has_no_integer_form_stays_float(target, mode):
    _, refusals, faults = run_cases(CASES, target, Recipe(mode))
    assert faults == {}
    assert [name for name in refusals if builtins_in_float(name, target)] == []


@pytest.mark.parametrize("mode", ["fp16", "dynamic", "int4"])
@pytest.mark.parametrize("target", RUNTIMES)
def test_narrow_weights_are_right_or_refused(target, mode):
    programs, refusals, faults = run_cases(WEIGHTED, target, Recipe(mode))
    assert faults == {}
    assert all(target_named(target).title in message for message in refusals.values()), refusals
    if target == "litert":
        assert refusals == {}
        operators = programs["FULLY_CONNECTED"].operators
        assert any(type.dtype.itemsize < 4 for x in operators for type in x.operand_types)


@gpu.needed
@pytest.mark.parametrize("mode", ["fp16", "dynamic", "int4", "int8"])
def test_the_gpu_runs_in_every_mode_what_it_runs_in_float(mode):
    names = CASES if mode in ("fp16", "int8") else WEIGHTED
    _, refusals, faults = run_cases(names, "gpu", Recipe(mode))
    assert faults == {}
    assert [name for name in refusals if builtins_in_float(name, "gpu")] == []


def test_the_gpu_check_refuses_int16():
    assert "it does not take int16" in program_of("CONV_2D", "gpu", Recipe("int16x8"))


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_masked_attention_runs_on_integers(mode):
    """The tests above would also accept a refusal."""
    for name in [name for name in CASES if name.endswith("_mask")]:
        assert not isinstance(program_of(name, "litert", Recipe(mode, is_integer_only=True)), str)


@pytest.mark.parametrize("masking", ["Where(mask, s, lowest)", "Add(s, bias)"])
def test_a_mask_hides_its_positions_after_calibration(masking, tmp_path, out):
    text = f"""m (float[1, 6, 8] x, bool[1, 1, 6] mask) => (float[1, 6, 6] y) {{
        q = MatMul(x, w)
        k = Transpose<perm = [0, 2, 1]>(x)
        s = MatMul(q, k)
        bias = Where(mask, zero, lowest)
        masked = {masking}
        y = Softmax(masked)
    }}"""
    source = tmp_path / "model.onnx"
    lowest = np.finfo("f").min
    onnx.save(model_of(text, w=numbers(8, 8), zero=np.float32(0), lowest=lowest), source)
    masks = np.arange(6) <= np.arange(12).reshape(12, 1, 1) // 2
    samples = {"x": numbers(12, 6, 8), "mask": masks}
    result = litesmith.convert(source, out, quantize="int8", calibration=samples, integer_only=True)
    assert result.quantization.error < 0.06
    y = litert.runner(out)(x=samples["x"][4:5], mask=masks[4:5])["y"]
    assert not y[..., 3:].any()


def rounded(x, array, dtype):
    """As a source that was trained with quantization rounds a tensor with these numbers."""
    if array.dtype != np.float32:
        return x
    encoding = spanning(Range(float(array.min()), float(array.max())), np.dtype(dtype))
    return ops.Dequantize(encoding.quantization)(ops.Quantize(*encoding)(x))


def trained_case(name, dtype):
    case = CASES[name]
    expected = graphs.evaluate(graph_of(name), inputs_of(name))

    @functools.wraps(case)
    def function(*inputs):
        results = case(
            *(rounded(*pair, dtype) for pair in zip(inputs, inputs_of(name), strict=True))
        )
        results = [results] if isinstance(results, Value) else results
        return [rounded(*pair, dtype) for pair in zip(results, expected, strict=True)]

    return function


@pytest.mark.parametrize("target", RUNTIMES)
def test_a_source_with_its_own_ranges(target, monkeypatch):
    """Only a source asks for uint8. Layers are left out, since their weights need ranges too."""
    names = [name for name in CASES if name not in WEIGHTED and not name.endswith("_mask")]
    dtype = np.uint8 if target_named(target).has_uint8_kernels else np.int8
    for name in names:
        monkeypatch.setitem(CASES, name, trained_case(name, dtype))
    programs, _, faults = run_cases(names, target, Recipe())
    assert faults == {}
    (add,) = [each for each in programs["ADD-relu"].operators if each.name == "ADD"]
    assert add.operand_types[0].dtype == dtype


@other_runtimes.needed
def test_micro_cannot_quantize_floats_to_uint8(monkeypatch):
    monkeypatch.setitem(CASES, "unsigned", lambda x: rounded(x, INPUTS["x"], np.uint8))
    content = content_of(program_of("unsigned", "litert", Recipe()))
    outcomes = other_runtimes.run_each("micro", {"unsigned": (content, inputs_of("unsigned"))})
    assert "it fails" in outcomes["unsigned"]
    assert "cannot run QUANTIZE" in program_of("unsigned", "micro", Recipe())


def test_only_arithmetic_stays_float_before_a_step_function(monkeypatch):
    monkeypatch.setitem(CASES, "step", lambda x: ops.floor(ops.absolute(dense(x))))
    program = program_of("step", "litert", Recipe("int8"))
    dtypes = {each.name: each.operand_types[0].dtype for each in program.operators}
    assert (dtypes["FULLY_CONNECTED"], dtypes["ABS"]) == (np.int8, np.float32)
    assert "a step function reads its result" in program.model.float_reasons.values()


def test_integer_inputs_and_outputs_need_no_conversions(tmp_path, out):
    text = """m (float[1, 8] x) => (float[1, 8] a, float[1, 8] b, float[1, 8] c, int64[1, 1] d) {
        leaky = LeakyRelu(x)
        y = MatMul(leaky, w)
        a = Abs(y)
        b = Exp(y)
        c = LogSoftmax(y)
        z = MatMul(leaky, v)
        d = ArgMax<axis = 1>(z)
    }"""
    source = tmp_path / "model.onnx"
    onnx.save(model_of(text, w=numbers(8, 8), v=numbers(8, 5)), source)
    samples = {"x": numbers(12, 8)}
    result = litesmith.convert(source, out, quantize="int8", calibration=samples, io_type="int8")
    assert not {"QUANTIZE", "DEQUANTIZE"} & set(litert.operators(out))
    assert result.quantization.error < 0.1
