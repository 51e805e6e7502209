"""Seeded random graphs: optimized in LiteRT against unoptimized in NumPy."""

import numpy as np
import pytest
from support import graphs, litert, random_tensorflow
from support.random_graphs import RUN_SIZES, Maker

from litesmith.diagnostics.errors import Refusal
from litesmith.ir.text import graph_text


def make(seed):
    maker = Maker(seed)
    return graphs.build(maker.outputs, *maker.input_shapes())


def reference_runs(graph):
    """Inputs with their outputs, at the sizes where no tensor is empty."""
    for sizes in RUN_SIZES:
        inputs = graphs.sample_inputs(graph, 0.5, sizes)
        try:
            outputs = graphs.evaluate(graph, inputs)
        except Refusal:
            continue
        if all(output.size for output in outputs):
            yield inputs, outputs


def assert_close(actual, expected, text):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), text
        tolerance = 1e-4 * max(1.0, np.abs(wanted).max())
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance, err_msg=text)


def check(seed):
    graph = make(seed)
    text = graph_text(graph)
    runs = list(reference_runs(graph))
    graphs.optimize(graph)
    for inputs, outputs in runs:
        assert_close(graphs.evaluate(graph, inputs), outputs, text)
    model = graphs.compiled(graph)
    for inputs, outputs in runs:
        assert_close(graphs.run(model, inputs, litert.KERNEL_SETS[seed % 2]), outputs, text)


@pytest.mark.parametrize("seed", range(300))
def test_optimizing_keeps_the_results(seed):
    check(seed)


def test_nearly_every_graph_has_results_to_compare():
    assert sum(bool(list(reference_runs(make(seed)))) for seed in range(40)) >= 36


def test_a_sample_agrees_with_tensorflow(tmp_path):
    assert sum(random_tensorflow.check(seed, tmp_path) for seed in range(120)) >= 100
