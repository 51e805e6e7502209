"""Tables of small graphs that a rule must rewrite, or must leave alone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from support import graphs, litert

from litesmith import passes, targets
from litesmith.ir.text import graph_text

SCALES = (1.0, 0.0, 1e-15, 1e-7, 1e10)


class Case(NamedTuple):
    rule: str
    function: Callable
    types: tuple
    after: str | None  # the operators that remain; None for a near miss
    fast_math: bool = False


class Table(list):
    def fires(self, rule, function, *types, after, fast_math=False):
        self.append(Case(rule, function, types or ((2, 3),), after, fast_math))

    def misses(self, rule, function, *types, fast_math=False):
        self.append(Case(rule, function, types or ((2, 3),), None, fast_math))

    def each(self):
        return pytest.mark.parametrize("case", self, ids=[case.rule for case in self])

    def assert_covers(self, rules):
        names = {rule.name for rule in rules}
        assert {case.rule for case in self if case.after is not None} == names
        assert {case.rule for case in self if case.after is None} == names


def check(case, scales=SCALES, tolerance=1e-5):
    graph = graphs.build(case.function, *case.types)
    samples = [graphs.sample_inputs(graph, scale) for scale in scales]
    expected = [graphs.evaluate(graph, inputs) for inputs in samples]
    applied = graphs.optimize(graph, case.fast_math, passes.RULES)
    is_fusing = any(rule.name == case.rule for rule in targets.FUSING_RULES)
    # Compiling starts from a graph that no fusing rule has seen.
    model = graphs.compiled(graphs.build(case.function, *case.types), case.fast_math)
    if is_fusing:
        applied = graphs.optimize(graph, rules=targets.FUSING_RULES)
    assert bool(applied[case.rule]) == (case.after is not None), graph_text(graph)
    if case.after is not None:
        assert graphs.operators(graph) == case.after.split(), graph_text(graph)
    for inputs, outputs in zip(samples, expected, strict=True):
        runs = [graphs.run(model, inputs, kernels) for kernels in litert.KERNEL_SETS]
        for results in [graphs.evaluate(graph, inputs), *runs]:
            for actual, wanted in zip(results, outputs, strict=True):
                litert.assert_same(actual, wanted, tolerance)


def floats(*numbers):
    return np.array(numbers, np.float32)
