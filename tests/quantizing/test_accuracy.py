"""What the plan does for accuracy by default. Each method is compared with going without it."""

import io

import numpy as np
import pytest
from support import graphs, litert
from support.graphs import weights

from litesmith import ops
from litesmith.compile import passes
from litesmith.compile.compilation import Compilation
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Constant, Model, constant, folding
from litesmith.options import Options
from litesmith.options.recipe import Recipe
from litesmith.program import build_program
from litesmith.quantize import equalizing, hazards, layers, scales
from litesmith.quantize.calibration import Calibration
from litesmith.quantize.statistics import Statistics

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(256, 32)).astype(np.float32)
SPREAD = np.float32([200] + [1] * 31)  # one channel is far larger than the others


def dense(x, outputs=32, seed=0, rows=1.0, columns=1.0, bias=0.0):
    matrix = weights(outputs, x.shape[-1], seed=seed).array * np.reshape(rows, (-1, 1)) * columns
    return ops.FullyConnected()(x, np.float32(matrix / 3), np.full(outputs, bias, np.float32))


def statistics_of(array):
    found = Statistics(array.shape[-1])
    found.add(array)
    found.finish()
    return found


class Outcome:
    """A function of one input in int8, calibrated by NumPy on that same input."""

    def __init__(self, function, x=ROWS):
        graph = graphs.build(function, x.shape)
        model = Model({"serving_default": graph})
        compilation = Compilation(Options(recipe=Recipe("int8"), disabled=["optimize"]))
        compilation.run(model, passes.IN_FLOAT)
        arrays = {graph.inputs[0]: x}
        for each in graph.operations():
            operands = [y.array if isinstance(y, Constant) else arrays[y] for y in each.inputs]
            results = folding.evaluate(each.op, operands, [y.type for y in each.outputs])
            arrays.update(zip(each.outputs, results, strict=True))
        self.expected = arrays[graph.outputs[0]]
        floats = {y: array for y, array in arrays.items() if y.dtype == np.float32}
        model.calibration = Calibration({y: statistics_of(array) for y, array in floats.items()})
        compilation.run(model, passes.FINISHING)
        program = build_program(model)
        write(program, file := io.BytesIO())
        (self.actual,) = graphs.run(file.getvalue(), [x])
        self.reasons = set(model.float_reasons.values())
        calculating = [each for each in program.operators if "QUANTIZE" not in each.name]
        self.operators = [f"{each.name}:{each.operand_types[0].dtype}" for each in calculating]
        self.error = np.linalg.norm(self.actual - self.expected) / np.linalg.norm(self.expected)


def test_a_plain_network_is_integer_throughout():
    def network(x):
        y = ops.relu(dense(x))
        return ops.Softmax()(dense(y + ops.tanh(dense(y, seed=1)), 8, seed=2))

    outcome = Outcome(network)
    assert all(each.endswith(":int8") for each in outcome.operators)
    assert outcome.error < 0.05


def norm(x):
    return x * ops.rsqrt(ops.reduce_axes("mean", ops.square(x), [1], True) + 1e-9)


def attention(x):
    mask = np.where(np.tri(len(ROWS)), 0, np.finfo(np.float32).min).astype(np.float32)
    return ops.matmul(ops.Softmax()(ops.MatMul(False, True)(x, x) * 0.1 + mask), x)


@pytest.mark.parametrize(
    ("between", "reason"),
    [
        (norm, hazards.NORM),
        (attention, hazards.ATTENTION),
        (lambda x: ops.concat([x * 500, ops.sigmoid(x)], 1), "very different sizes"),
        (lambda x: ops.reduce_axes("max", ops.stack([x, x - 1e4], 0), [0]), "there"),
        (lambda x: ops.tanh(x * 100), "saturates"),
        (lambda x: ops.exp(x * 3), "outliers"),
    ],
    ids=["norm", "attention", "join", "masked maximum", "saturation", "outliers"],
)
def test_a_cluster_with_a_hazard_stays_float(between, reason):
    outcome = Outcome(lambda x: dense(between(dense(x)), seed=1))
    assert any(reason in each for each in outcome.reasons)
    assert outcome.operators[0] == "FULLY_CONNECTED:int8"
    assert {each.partition(":")[2] for each in outcome.operators[1:-1]} == {"float32"}


def test_integers_between_float_operations_are_not_worth_it():
    outcome = Outcome(lambda x: dense(ops.cos(ops.sin(x) * 2)))
    assert "MUL:int8" not in outcome.operators
    assert "its neighbours are float" in outcome.reasons


UNEVEN = {
    "a result": lambda x: ops.sin(dense(x, rows=SPREAD) / SPREAD),
    "an input": lambda x: dense(ops.sin(x) * SPREAD, columns=1 / SPREAD),
    "between layers": lambda x: dense(ops.relu(dense(x, rows=SPREAD)), columns=1 / SPREAD, seed=1),
}


@pytest.mark.parametrize("name", UNEVEN)
def test_uneven_channels_are_equalized(name, monkeypatch):
    monkeypatch.setattr(equalizing, "MOST_NOISE", np.inf)
    equalized = Outcome(UNEVEN[name])
    monkeypatch.setattr(equalizing, "FEWEST_ROWS", np.inf)
    plain = Outcome(UNEVEN[name])
    assert equalized.error < plain.error / 4
    if name == "between layers":
        assert equalized.operators == ["FULLY_CONNECTED:int8"] * 2


def test_a_clamp_survives_equalizing(monkeypatch):
    def network(x):
        return dense(ops.relu6(dense(x, rows=SPREAD / 30)), columns=np.float32([0.2] + [30] * 31))

    monkeypatch.setattr(equalizing, "MOST_NOISE", np.inf)
    equalized = Outcome(network)
    assert equalized.operators == ["FULLY_CONNECTED:int8"] * 2
    monkeypatch.setattr(equalizing, "FEWEST_ROWS", np.inf)
    assert equalized.error < Outcome(network).error / 2


def test_a_layer_with_outlying_rows_rounds_its_input_at_run_time():
    outcome = Outcome(dense, ROWS * np.float32([[1000]] + [[1]] * 255))
    assert outcome.operators == ["FULLY_CONNECTED:float32"]
    litert.assert_same(outcome.actual[1:], outcome.expected[1:], 0.02)


def test_the_bias_makes_up_for_rounded_weights(monkeypatch):
    matrix = np.full((32, 32), 0.49 / 127, np.float32)  # these all round to zero,
    np.fill_diagonal(matrix, 1)  # beside this one

    def layer(x):
        return ops.FullyConnected()(x, constant(matrix), np.zeros(32, np.float32))

    corrected = Outcome(layer, ROWS + 5)
    monkeypatch.setattr(layers, "_mean_error", lambda *_: 0)
    assert corrected.error < Outcome(layer, ROWS + 5).error / 5


def test_no_levels_go_where_the_reader_saturates(monkeypatch):
    def network(x):
        return ops.gelu(dense(x, bias=np.float32([-100] + [0] * 31)))

    narrowed = Outcome(network)
    assert narrowed.operators == ["FULLY_CONNECTED:int8", "GELU:int8"]
    monkeypatch.setattr(scales, "needed_range", lambda x, measured, _: measured)
    assert narrowed.error < Outcome(network).error / 3


def test_a_long_tail_is_clipped_a_little_and_an_even_spread_is_not():
    tailed = statistics_of(RNG.laplace(size=(1 << 13, 8)).astype(np.float32))
    assert 0.75 <= tailed.least_error_range.span / tailed.range.span < 0.95
    even = statistics_of(RNG.uniform(-1, 1, (1 << 13, 8)).astype(np.float32))
    assert even.least_error_range == even.range


def test_statistics_do_not_depend_on_how_the_rows_arrive():
    whole = statistics_of(ROWS)
    pieces = Statistics(32, keeps_gram=True)
    for row in ROWS:
        pieces.add(row)
    pieces.finish()
    assert pieces.range == whole.range == (ROWS.min(), ROWS.max())
    assert pieces.typical_magnitude == pytest.approx(np.quantile(abs(ROWS), 0.75), rel=0.05)
    np.testing.assert_allclose(pieces.means, ROWS.mean(0), atol=1e-6)
    np.testing.assert_allclose(pieces.gram, ROWS.T @ ROWS, atol=1e-3)
