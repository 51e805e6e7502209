"""The fused LSTM on integers, on each runtime."""

import numpy as np
import pytest
from support import litert, other_runtimes
from support.onnx_models import converted, model_of, numbers, session_of

UNITS = 16
TARGETS = [
    "litert",
    *(pytest.param(each, marks=other_runtimes.needed) for each in ("tflite-2.14", "micro")),
]


def lstm(steps=12, batch=1, gain=0.5, biases=(0, 0, 0, 0)):
    """`biases` are added to those of the input, output and forget gates, and of the candidate."""
    bias = numbers(1, 8 * UNITS) / 4
    bias[0, : 4 * UNITS] += np.repeat(np.float32(biases), UNITS)
    return model_of(
        f"""g (float[{steps}, {batch}, 6] x) => (float[{steps}, 1, {batch}, {UNITS}] y) {{
            y = LSTM <hidden_size = {UNITS}> (x, w, r, b)
        }}""",
        w=numbers(1, 4 * UNITS, 6) * gain,
        r=numbers(1, 4 * UNITS, UNITS) * gain,
        b=bias,
    )


def sequences(steps=12, batch=1):
    return [numbers(steps, batch, 6, seed=seed) + 0.3 for seed in range(12)]


def quantized(model, samples, mode="int8", **options):
    calibration = [{"x": x} for x in samples]
    return converted(model, rnn="fused", quantize=mode, calibration=calibration, **options)


def operand_types(content):
    """Those of the LSTM's input and cell state."""
    graph = litert.unpacked(content).subgraphs[0]
    operator = graph.operators[litert.operators(content).index("UNIDIRECTIONAL_SEQUENCE_LSTM")]
    return [graph.tensors[operator.inputs[position]].type for position in (0, 19)]


INTEGERS = [litert.schema.TensorType.INT8, litert.schema.TensorType.INT16]
FLOATS = [litert.schema.TensorType.FLOAT32] * 2


def assert_close(model, content, x, target, out, tolerance=0.04):
    if target == "litert":
        actual = litert.runner(content)(x=x)["y"]
    else:
        out.write_bytes(content)
        ((actual,),) = other_runtimes.run(target, out, [[x]])
    litert.assert_same(actual, session_of(model).run(None, {"x": x})[0], tolerance)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("steps", "batch", "settings"),
    [
        (12, 1, {}),
        (12, 3, {}),
        (12, 1, {"biases": (0, 0, 0, 2)}),
        (50, 1, {"biases": (4, 0, 6, 2), "gain": 0.1}),
    ],
    ids=["plain", "batch", "one-sided", "large cell"],
)
def test_it_runs_on_integers(steps, batch, settings, target, out):
    model = lstm(steps, batch, **settings)
    samples = sequences(steps, batch)
    content = quantized(model, samples, target=target, integer_only=True)
    assert operand_types(content) == INTEGERS
    assert_close(model, content, samples[0], target, out)


def test_its_length_may_be_dynamic(out):
    model = lstm("n")
    content = quantized(model, [*sequences(5), *sequences(20)])
    assert operand_types(content) == INTEGERS
    assert_close(model, content, sequences(9)[0], "litert", out)


def test_a_reset_gives_the_first_state_again():
    samples = sequences()
    interpreter = litert.interpreter(quantized(lstm(), samples))
    run = interpreter.get_signature_runner()
    first = run(x=samples[0])["y"]
    assert not np.array_equal(run(x=samples[0])["y"], first)
    interpreter.reset_all_variables()
    assert np.array_equal(run(x=samples[0])["y"], first)


def test_a_cell_that_counts_beyond_the_kernels_range_stays_float(out):
    weights = np.zeros((1, 4, 6), np.float32)
    weights[0, 3] = 1
    model = model_of(
        """g (float[200, 1, 6] x) => (float[200, 1, 1, 1] y) {
            y = LSTM <hidden_size = 1> (x, w, r, b)
        }""",
        w=weights,
        r=np.zeros((1, 4, 1), np.float32),
        b=np.float32([[7, 7, 7, 0, 0, 0, 0, 0]]),
    )
    up_and_down = np.repeat(np.float32([1, -1]), 600).reshape(200, 1, 6)
    content = quantized(model, [up_and_down], target="micro")
    assert operand_types(content) == FLOATS
    assert_close(model, content, up_and_down, "litert", out)


@pytest.mark.parametrize("target", TARGETS)
def test_it_stays_float_in_int16x8(target, out):
    samples = sequences()
    content = quantized(lstm(), samples, "int16x8", target=target)
    assert operand_types(content) == FLOATS
    assert_close(lstm(), content, samples[0], target, out)
