"""A file that passes `--target gpu` runs wholly on the real accelerator, and is right."""

import io

import numpy as np
import pytest
from support import gpu, graphs
from support.gpu_cases import FAMILIES
from support.random_graphs import RUN_SIZES, Maker

from litesmith import ops
from litesmith.compile import stages
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.errors import ConversionError, Refusal
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Model, Type
from litesmith.options import Options
from litesmith.program import build_program
from litesmith.targets.check import check_program
from litesmith.targets.gpu import TARGET, limits

TOLERANCE = 2e-4
CASES = {name: case for family in FAMILIES.values() for name, case in family.items()}


def built(function, *inputs):
    types = [Type(x.dtype, x.shape) if isinstance(x, np.ndarray) else x for x in inputs]
    graph = graphs.build(function, *types)
    drawn = graphs.sample_inputs(graph, 0.5)
    return graph, [
        x if isinstance(x, np.ndarray) else y for x, y in zip(inputs, drawn, strict=True)
    ]


def compiled(graph, disabled=()):
    model = Model({"serving_default": graph})
    compilation = Compilation(Options(target_name="gpu", disabled=disabled))
    compilation.run(model)
    return stages.finish(model, compilation)


def as_it_is(graph):
    return build_program(Model({"serving_default": graph}))


def faults_of(cases, make_program):
    """What is wrong on the accelerator with each of these graphs, given with their inputs."""
    expected = {}
    files = {}
    for name, (graph, inputs) in cases.items():
        with np.errstate(all="ignore"):
            expected[name] = graphs.evaluate(graph, inputs)
        write(make_program(graph), file := io.BytesIO())
        files[name] = file.getvalue(), inputs
    faults = {}
    for name, outputs in gpu.run_each(files).items():
        if isinstance(outputs, str):
            faults[name] = outputs
        elif not all(map(agrees, outputs, expected[name])):
            faults[name] = "it is wrong"
    return faults


def agrees(actual, wanted):
    if wanted.dtype.kind != "f":
        return np.array_equal(actual, wanted)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
    return np.allclose(actual, wanted, 0, TOLERANCE * largest, equal_nan=True)


@gpu.needed
@pytest.mark.parametrize("family", FAMILIES)
def test_every_case_is_right(family):
    cases = {name: built(*case) for name, case in FAMILIES[family].items()}
    # Unoptimized, so that each case stays what it was written to probe.
    assert faults_of(cases, lambda graph: compiled(graph, ["optimize"])) == {}


def test_every_builtin_that_passes_the_check_has_a_case():
    programs = [compiled(built(*case)[0], ["optimize"]) for case in CASES.values()]
    covered = {operator.name for program in programs for operator in program.operators}
    # The tests of quantizing have the first two. Only .tflite sources bring the others.
    elsewhere = {"DEQUANTIZE", "QUANTIZE", "SELECT", "SPLIT", "SPLIT_V", "REVERSE_V2"}
    assert limits.DTYPES.keys() - covered - elsewhere == set()


KNOWN_FAULTS = [
    "sub int32 left (3, 4, 5)",
    "leaky 1.7",
    "large scalar",
    "reverse float32 3",
    "swap parts float32 3",
    "zeros",
    "cumsum float32 False True",
    "low maxima",
    "top of 5",
    "pointwise multiplier",
    "transposed 3 2 0",
    "average_pool after 0.0",
    "two pads and a layer",
    "scale and groups",
    "joined zeros and max_pool",
    "sum and max",
    "integer dense 0",
    "integer groups None",
    "integer table",
]


@gpu.needed
def test_without_its_rules_a_known_fault_shows_and_the_check_finds_it():
    cases = {name: built(*CASES[name]) for name in KNOWN_FAULTS}
    assert list(faults_of(cases, as_it_is)) == KNOWN_FAULTS
    passed = [name for name in cases if not check_program(as_it_is(cases[name][0]), TARGET, False)]
    assert passed == []


@gpu.needed
def test_below_four_axes_what_the_check_passes_is_right():
    """The integer operators of a .tflite source reach the check as they are."""
    functions = {
        "bias": lambda x, y: x + graphs.weights(x.shape[-1]),
        "scalar": lambda x, y: 2.0 - x,
        "constant": lambda x, y: x - graphs.weights(*x.shape),
        "pair": lambda x, y: x * y,
        "broadcast": lambda x, y: x - ops.Reduce("max", (x.rank - 1,), True)(y),
        "first axis": lambda x, y: ops.Reduce("mean", (0,))(x),
        "softmax": lambda x, y: ops.Softmax()(x),
        "join": lambda x, y: ops.concat([x, y], -1),
        "join rows": lambda x, y: ops.concat([x, graphs.weights(*x.shape)], 0),
        "split": lambda x, y: ops.split(x, 0, 2),
        "transpose": lambda x, y: ops.move_axis(ops.tanh(x), 0, -1),
        "reverse": lambda x, y: ops.Reverse((0,))(x),
    }
    cases = {}
    for shape in [(6,), (4, 5), (2, 3, 5), (2, 3, 4, 5)]:
        for name, function in functions.items():
            graph, inputs = built(function, *[graphs.tensor(*shape)] * 2)
            if not check_program(as_it_is(graph), TARGET, False):
                cases[name, shape] = graph, inputs
    assert len(cases) > 30
    assert faults_of(cases, as_it_is) == {}


@gpu.needed
@pytest.mark.parametrize("seeds", [range(150), range(150, 300)])
def test_random_graphs(seeds):
    cases = {}
    for seed in seeds:
        try:
            compiled(random_graph(seed))
        except (ConversionError, Refusal) as refusal:
            assert "at most 4 axes" in str(refusal) or "int16" in str(refusal), seed
        else:
            graph = random_graph(seed)
            cases[seed] = graph, graphs.sample_inputs(graph, 0.4)
    assert len(cases) > 0.7 * len(seeds)
    assert faults_of(cases, compiled) == {}


def random_graph(seed):
    maker = Maker(seed)
    sizes = RUN_SIZES[seed % len(RUN_SIZES)]
    shapes = [tuple(sizes.get(size, size) for size in shape) for shape in maker.input_shapes()]
    return graphs.build(maker.outputs, *shapes)
