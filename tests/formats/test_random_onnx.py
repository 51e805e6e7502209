"""Seeded random ONNX graphs against ONNX Runtime."""

from functools import cache

import pytest
from support import litert, random_onnx
from support.onnx_models import converted, model_of, numbers

SEEDS = range(200)


@cache
def made(seed):
    maker = random_onnx.Maker(seed)
    return maker, *maker.graph()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_agrees_with_onnx_runtime(seed):
    _, model, feeds = made(seed)
    random_onnx.compare(converted(model), model, feeds, litert.KERNEL_SETS[seed % 2])


def test_the_graphs_are_varied():
    """A node that ONNX Runtime rejects is left out, so a broken step would go unnoticed."""
    makers = [maker for maker, _, _ in map(made, SEEDS)]
    assert {step for maker in makers for step in maker.taken} == set(random_onnx.Maker.steps())
    assert {maker.opset for maker in makers} == set(random_onnx.OPSETS)
    assert {len(maker.runs) for maker in makers} == {1, 2, 3}


@pytest.mark.parametrize(
    "wrong", ["LeakyRelu <alpha = 0.002> (x)", "Flatten <axis = 0> (x)", "Cast <to = 11> (x)"]
)
def test_the_comparison_fails_on_a_wrong_file(wrong):
    def model(node):
        return model_of(f"g (float[n,3] x) => (float[n,3] y) {{ y = {node} }}")

    right = model("Relu (x)")
    feeds = [{"x": abs(numbers(2, 3))}, {"x": numbers(4, 3)}]
    kernels = litert.KERNEL_SETS[0]
    random_onnx.compare(converted(right), right, feeds, kernels)
    with pytest.raises(AssertionError):
        random_onnx.compare(converted(model(wrong)), right, feeds, kernels)
