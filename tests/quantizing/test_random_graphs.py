"""Seeded random graphs in every mode run, and stay near their float answers.

Each conversion starts worker processes, so many graphs stand side by side in one model.
"""

import numpy as np
import pytest
from support import graphs
from support.random_graphs import RUN_SIZES, Maker

import litesmith
from litesmith import ops
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Model, constant
from litesmith.ir.types import FLOAT32
from litesmith.options import Options
from litesmith.program import build_program
from litesmith.runtimes.litert import Runner

SIZES = (RUN_SIZES[0], RUN_SIZES[2])
GRAPHS = 16  # in each signature
WIDTH = 64
# The options, and the errors that the median output and the worst one may have.
SETTINGS = {
    "fp16": ({"quantize": "fp16"}, 0.001, 0.01),
    "dynamic": ({"quantize": "dynamic"}, 0.02, 0.2),
    "dynamic per tensor": ({"quantize": "dynamic", "per_tensor": True}, 0.02, 0.2),
    "int4": ({"quantize": "int4"}, 0.12, 0.5),
    "int8": ({"quantize": "int8"}, 0.03, 0.3),
    "int8 per tensor": ({"quantize": "int8", "per_tensor": True}, 0.03, 0.3),
    "int8 interface": ({"quantize": "int8", "io_type": "int8"}, 0.03, 0.3),
    "uint8 interface": ({"quantize": "int8", "io_type": "uint8"}, 0.03, 0.3),
    "int16x8": ({"quantize": "int16x8"}, 0.015, 0.2),
    "int16 interface": ({"quantize": "int16x8", "io_type": "int16"}, 0.015, 0.2),
}


class LayerMaker(Maker):
    """Adds layers that are large enough to quantize, and tensors with awkward ranges."""

    def outputs(self, *inputs):
        self.values = list(inputs)
        layers = [self.step_dense, self.step_wide_conv, self.step_dead, self.step_magnitude]
        # A jump turns any rounding into a large error.
        left_out = ("step_cast", "step_select", "step_loose")
        names = [name for name in dir(self) if name.startswith("step_") and name not in left_out]
        steps = [getattr(self, name) for name in names] + layers * 3
        for _ in range(self.rng.randint(2, 7)):
            x = self.values[-1] if self.rng.random() < 0.85 else self.pick(self.values)
            try:
                y = self.pick(steps)(x)
            except Refusal:
                continue
            if y.rank <= 5 and np.prod([s if isinstance(s, int) else 6 for s in y.shape]) < 20000:
                self.values.append(y)
        return [self.values[-1], *self.rng.sample(self.values, self.pick([0, 0, 1]))]

    def channels(self, x):
        if x.rank < 2 or not isinstance(x.shape[-1], int):
            raise Refusal("a layer needs channels")
        return x.shape[-1]

    def dense(self, x, width):
        channels = self.channels(x)
        y = ops.MatMul(False, False)(x, self.weights(channels, width) / channels**0.5)
        return self.pick([y, y + self.weights(width)])

    def step_dense(self, x):
        y = self.pick([ops.relu, ops.relu6, ops.neg])(self.dense(x, WIDTH))
        return self.dense(y, self.pick([32, 33, WIDTH]))

    def step_wide_conv(self, x):
        if x.rank != 4:
            return self.step_dense(x)
        stride = self.pick([1, 2])
        conv = ops.Conv((stride, stride), (1, 1), "same")
        y = conv.without_bias(self.dense(x, 16), self.weights(16, 3, 3, 16) / 12)
        return self.step_unary(y + self.weights(16))

    def step_dead(self, x):
        """A tensor that is zero on all samples, and what follows from it."""
        forms = [
            lambda: ops.relu(ops.MatMul(False, False)(ops.absolute(x), negative)),
            lambda: ops.relu(-ops.absolute(x) - ops.square(x)),
            lambda: ops.relu(x) * ops.relu(-x),
        ]
        negative = constant(np.full((self.channels(x), WIDTH), -1, FLOAT32))
        dead = self.pick(forms)()
        return self.pick([dead, self.dense(dead, 8), self.dense(x, dead.shape[-1]) + dead])

    def step_magnitude(self, x):
        return x * self.pick([1e-6, 1e-3, 1e3, 1e6])

    def step_smooth(self, x):
        mean = ops.reduce_axes("mean", x, [self.axis(x)], True)
        return self.pick([ops.sigmoid(x), ops.Softmax()(x), mean, x * ops.sigmoid(x)])


def runs_at_all_sizes(seed):
    maker = LayerMaker(seed)
    graph = graphs.build(maker.outputs, *maker.input_shapes())
    try:
        runs = [graphs.evaluate(graph, graphs.sample_inputs(graph, 0.25, each)) for each in SIZES]
    except Refusal:
        return False
    return all(np.abs(y).max(initial=0) < 1e15 for run in runs for y in run)


def side_by_side(seeds):
    makers = [LayerMaker(seed) for seed in seeds if runs_at_all_sizes(seed)]
    shapes = [shape for maker in makers for shape in maker.input_shapes()]

    def outputs(*inputs):
        pairs = zip(makers, inputs[::2], inputs[1::2], strict=True)
        return [y for maker, first, second in pairs for y in maker.outputs(first, second)]

    return graphs.build(outputs, *shapes)


def write_source(path, signatures):
    """Write the float model, and return samples for it."""
    samples = [
        (key, dict(zip(graph.input_names, inputs, strict=True)))
        for key, graph in signatures.items()
        for seed in range(3)
        for inputs in (graphs.sample_inputs(graph, 0.25, sizes, seed) for sizes in SIZES)
    ]
    model = Model(signatures)
    Compilation(Options()).run(model)
    with path.open("w+b") as file:
        write(build_program(model), file)
    return samples


def answers(path, samples, without_xnnpack=True):
    """Return each output's elements over all samples."""
    runner = Runner(str(path), without_xnnpack, dequantizes=True)
    found = {}
    for key, feed in samples:
        for name, y in runner(key, feed).items():
            found.setdefault((key, name), []).append(y.ravel())
    return {name: np.concatenate(parts).astype(float) for name, parts in found.items()}


def errors(folder, signatures, options):
    """Return the relative error of each output, with and without XNNPACK."""
    source = folder / "float.tflite"
    samples = write_source(source, signatures)
    result = litesmith.convert(source, folder / "out.tflite", calibration=samples, **options)
    expected = answers(source, samples)
    found = {}
    for without_xnnpack in (False, True):
        for name, y in answers(result.path, samples, without_xnnpack).items():
            size = np.linalg.norm(expected[name]) or np.inf
            found[name, without_xnnpack] = np.linalg.norm(y - expected[name]) / size
    return found


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_answers_stay_near(setting, tmp_path):
    options, typical, worst = SETTINGS[setting]
    first = 2 * GRAPHS * list(SETTINGS).index(setting)
    signatures = {
        "first": side_by_side(range(first, first + GRAPHS)),
        "second": side_by_side(range(first + GRAPHS, first + 2 * GRAPHS)),
    }
    found = errors(tmp_path, signatures, options)
    assert 0 < np.median([error for error in found.values() if error]) < typical
    assert {name: error for name, error in found.items() if not error < worst} == {}


def awkward_outputs(x):
    """Results that are tiny beside their operands, and outputs that no operator computes."""

    def dense(x, weights):
        return ops.MatMul(False, False)(x, weights)

    weights = graphs.weights(WIDTH, WIDTH)
    negative = constant(np.full((WIDTH, WIDTH), -1, FLOAT32))
    dead = ops.relu(dense(ops.relu(dense(x, weights * 1e5)), negative))
    return [
        dense(dead, graphs.weights(WIDTH, 8)) + graphs.weights(8) * 1e3,
        ops.relu(dense(x, weights) - 1e9),
        dense(x, weights * 1e-5) + ops.relu(dense(ops.relu(x), negative)),
        graphs.weights(3),
        ops.take(x, 0, ops.Span(0, 0, 1)),
        x,
    ]


def test_a_clamp_of_a_far_larger_product_or_sum_does_not_wrap_around(tmp_path):
    def outputs(x, y):
        return [ops.clip(x * 1000, -1, 1), ops.clip(x * 999 + y * 1001, -1, 1)]

    graph = graphs.build(outputs, ("n", WIDTH), ("n", WIDTH))
    found = errors(tmp_path, {"main": graph}, SETTINGS["int8 interface"][0])
    assert {name: error for name, error in found.items() if not error < 0.3} == {}


@pytest.mark.parametrize("setting", ["int8", "int8 interface", "int16 interface"])
def test_dead_constant_and_empty_tensors(setting, tmp_path):
    graph = graphs.build(awkward_outputs, ("n", WIDTH))
    found = errors(tmp_path, {"main": graph}, SETTINGS[setting][0])
    assert {name: error for name, error in found.items() if not error < 0.05} == {}
