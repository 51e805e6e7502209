"""Building, evaluating, optimizing and running IR graphs."""

import io
from collections import Counter

import numpy as np

from litesmith import ops, passes
from litesmith.compile.compilation import Compilation
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Builder, Constant, Graph, Model, Type, Value, constant, dims, folding
from litesmith.ir.invariants import check_invariants
from litesmith.ir.types import FLOAT32
from litesmith.options import Options
from litesmith.program import build_program
from litesmith.rewrite import Driver, Effect
from support import litert

MAX_REWRITES = 5000
SIZES = {"n": 2, "h": 7, "w": 6}  # what named dimensions are in a run; others are 3


def tensor(*shape, dtype=FLOAT32):
    """A type. A string is a named dimension."""
    return Type(np.dtype(dtype), tuple(dims.named(s) if isinstance(s, str) else s for s in shape))


def weights(*shape, seed=0):
    return constant(np.random.default_rng(seed).uniform(-1, 1, shape).astype(FLOAT32))


def build(function, *types):
    """The graph of a function. Its inputs are x0, x1, ...; a tuple stands for a float32 type."""
    graph = Graph()
    types = [type if isinstance(type, Type) else tensor(*type) for type in types]
    with Builder(graph):
        results = function(*(graph.add_input(f"x{i}", type) for i, type in enumerate(types)))
        results = [results] if isinstance(results, Value) else list(results)
        graph.set_outputs([f"y{i}" for i in range(len(results))], results)
    check_invariants(graph)
    return graph


def operators(graph):
    return [operation.op.name for operation in graph.operations()]


def sample_inputs(graph, scale=1.0, sizes=SIZES, seed=0):
    rng = np.random.default_rng(seed)
    arrays = []
    for value in graph.inputs:
        shape = [s if isinstance(s, int) else sizes.get(str(s), 3) for s in value.shape]
        numbers = rng.normal(0, 4, shape)
        if value.dtype.kind == "f":
            numbers = numbers * scale
        arrays.append(np.asarray(numbers > 0 if value.dtype == bool else numbers, value.dtype))
    return arrays


def evaluate(graph, inputs):
    """The outputs by NumPy's kernels. Also checks every shape that the types promise."""
    arrays = dict(zip(graph.inputs, inputs, strict=True))
    sizes = {}

    def read(value):
        return value.array if isinstance(value, Constant) else arrays[value]

    for operation in graph.operations():
        types = [value.type for value in operation.outputs]
        results = _results(operation.op, [read(x) for x in operation.inputs], types)
        arrays.update(zip(operation.outputs, results, strict=True))
    for value, array in arrays.items():
        for dim, size in zip(value.shape, array.shape, strict=True):
            promised = dim if isinstance(dim, int) else sizes.setdefault(dim, size)
            assert promised == size, f"{value} has the shape {array.shape}"
    return [read(value) for value in graph.outputs]


def _results(op, operands, types):
    if isinstance(op, ops.Composite):
        return evaluate(op.as_graph([Type(x.dtype, x.shape) for x in operands]), operands)
    if isinstance(op, ops.If):
        return evaluate(op.then if operands[0] else op.otherwise, operands[1:])
    if isinstance(op, ops.While):
        while evaluate(op.condition, operands)[0]:
            operands[: len(types)] = evaluate(op.body, operands)
        return operands[: len(types)]
    return folding.evaluate(op, operands, types)


class _BoundedCounts(Counter):
    """Turns rules that undo each other into a failure instead of a hang."""

    def __setitem__(self, rule, count):
        super().__setitem__(rule, count)
        assert count < MAX_REWRITES, f"no fixed point: {self.most_common(4)}"


def optimize(graph, fast_math=False, rules=passes.RULES):
    """Rewrite in place, and count how often each rule applies."""
    exact = [rule for rule in rules if fast_math or rule.effect is not Effect.APPROXIMATE]
    driver = Driver(rule.with_context(target=Options().target) for rule in exact)
    driver.rule_counts = _BoundedCounts()
    driver.run(graph)
    assert driver.problems == []
    check_invariants(graph)
    before = driver.rule_counts.total()
    driver.run(graph)
    assert driver.rule_counts.total() == before, (
        f"no fixed point: {driver.rule_counts.most_common(4)}"
    )
    return driver.rule_counts


def compiled(graph, fast_math=False, disabled=()):
    """The bytes of a .tflite file. The graph goes through every stage in place."""
    model, file = Model({"serving_default": graph}), io.BytesIO()
    Compilation(Options(fast_math=fast_math, disabled=disabled)).run(model)
    assert model.problems == {"serving_default": []}
    write(build_program(model), file)
    return file.getvalue()


def run(model, inputs, kernels=litert.KERNEL_SETS[0]):
    results = litert.runner(model, kernels=kernels)(**{f"x{i}": x for i, x in enumerate(inputs)})
    return [results[f"y{i}"] for i in range(len(results))]
