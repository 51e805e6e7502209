"""Norms, attention and recurrent layers are recovered, stay whole, and are written out right."""

import keras
import onnx
import pytest
import tf_keras
from support import graphs, litert
from support.graphs import tensor, weights
from support.onnx_models import model_of, numbers
from support.saved_models import assert_same_calls, converted, saved_keras

from litesmith import ops
from litesmith.compile.compilation import Compilation
from litesmith.compile.passes import PASSES
from litesmith.compile.stages import read
from litesmith.ir import constant
from litesmith.ir.text import graph_text
from litesmith.nn.grids import number
from litesmith.nn.normalization import layer_norm
from litesmith.nn.recurrent import scan
from litesmith.options import Options
from litesmith.passes.layers import RECOVERING_RULES

SCALES = (1.0, 0.0, 1e-15, 1e4)


def recovered(function, *types, scales=SCALES):
    """The graph with its layers recovered, after its answers were compared on the way."""
    graph = graphs.build(function, *types)
    samples = [graphs.sample_inputs(graph, scale) for scale in scales]
    expected = [graphs.evaluate(graph, inputs) for inputs in samples]
    graphs.optimize(graph)
    graphs.optimize(graph, rules=RECOVERING_RULES)
    model = graphs.compiled(graphs.build(function, *types))
    for inputs, outputs in zip(samples, expected, strict=True):
        for results in (graphs.evaluate(graph, inputs), graphs.run(model, inputs)):
            for actual, wanted in zip(results, outputs, strict=True):
                litert.assert_same(actual, wanted, 1e-4)
    return graph


def layers_in(graph):
    return [each.op.name for each in graph.operations() if isinstance(each.op, ops.Composite)]


def mean(x, axes=(-1,)):
    return ops.reduce_axes("mean", x, axes, True)


def variance(x, axes=(-1,)):
    return mean(ops.squared_difference(x, mean(x, axes)), axes)


def as_tensorflow_writes_it(x):
    factor = ops.rsqrt(variance(x) + 1e-3) * weights(8)
    return x * factor + (weights(8, seed=1) - mean(x) * factor)


def test_a_layer_norm_as_text():
    graph = recovered(as_tensorflow_writes_it, ("n", 8))
    lines = graph_text(graph).splitlines()
    assert lines[1].startswith("%0: float32[n,8] = layer_norm(%x0, axes=(1,), epsilon=0.001")
    assert graphs.operators(graph) == ["layer_norm", "mul", "add"]


NORMS = {
    "by a division": (lambda x: (x - mean(x)) / ops.sqrt(variance(x) + 1e-5), ["layer_norm"]),
    "over two axes": (
        lambda x: (x - mean(x, (0, 1))) * (ops.rsqrt(variance(x, (0, 1)) + 1e-5) * weights(8)),
        ["layer_norm"],
    ),
    "of the root mean square": (lambda x: ops.rsqrt(mean(x * x) + 1e-6) * x, ["rms_norm"]),
    "centered along another axis": (
        lambda x: (y := x - mean(x, [0])) * ops.rsqrt(mean(y * y) + 1e-6),
        ["rms_norm"],
    ),
    "of other squares": (lambda x: x * ops.rsqrt(variance(x) + 1e-6), []),
    "upside down": (lambda x: ops.sqrt(mean(x * x) + 1e-6) / (abs(x) + 1), []),
    "with its variance read": (
        lambda x: [(x - mean(x)) * ops.rsqrt(variance(x) + 1e-5), variance(x)],
        [],
    ),
}


@pytest.mark.parametrize("name", NORMS)
def test_norms(name):
    function, expected = NORMS[name]
    assert layers_in(recovered(function, ("n", 3, 8))) == expected


def scores(q, k):
    return ops.MatMul(False, True)(q, k) * 0.25


def without_nan(x):
    return ops.select(ops.not_equal(x, x), 0, x)


softmax = ops.Softmax()
# Each takes the queries, the keys and a mask of bools, and gives the weights of the values.
ATTENTION = {
    "plain": (lambda q, k, _: softmax(scores(q, k)), ()),
    "keys transposed": (lambda q, k, _: softmax(ops.matmul(q, ops.reshape(k, [2, 4, 5]))), ()),
    "a bias": (lambda q, k, m: softmax(ops.cast(m, q.dtype) * -1e4 + scores(q, k)), ("bias",)),
    "allowed": (lambda q, k, m: softmax(ops.select(m, scores(q, k), -1e4)), ("allowed",)),
    "hidden": (lambda q, k, m: softmax(ops.select(m, -1e4, scores(q, k))), ("allowed",)),
    "a guard against NaN": (lambda q, k, _: without_nan(softmax(scores(q, k))), ()),
    "row weights": (lambda q, k, m: softmax(scores(q, k)) * ops.cast(m, q.dtype), ("row_weights",)),
}
ATTENTION_TYPES = [(2, 3, 4), (2, 5, 4), (2, 5, 6), tensor(3, 5, dtype=bool)]


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_keeps_its_mask(name):
    function, masks = ATTENTION[name]
    graph = recovered(
        lambda q, k, v, m: ops.matmul(function(q, k, m), v), *ATTENTION_TYPES, scales=SCALES[:3]
    )
    layer = graph.outputs[0].op
    assert (layer.name, layer.optional_operands) == ("attention", masks)
    assert "softmax" not in graphs.operators(graph)


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k, v, _: [ops.matmul(w := softmax(scores(q, k)), v), w],
        lambda q, k, v, _: ops.matmul(softmax(abs(scores(q, k))), v),
        lambda q, k, v, m: ops.matmul(ops.select(m, 0, softmax(scores(q, k))), v),
        lambda q, k, v, _: ops.MatMul(True, False)(softmax(scores(q, k)), q),
    ],
)
def test_what_is_almost_attention_stays_as_it_is(function):
    assert layers_in(recovered(function, *ATTENTION_TYPES, scales=SCALES[:3])) == []


def dense(x, seed):
    return ops.matmul(x, weights(x.shape[-1], 4, seed=seed)) + weights(4, seed=seed)


def gate(row, hidden, seed):
    return ops.sigmoid(dense(row, seed) + dense(hidden, seed + 10))


def lstm(row, hidden, cell, activation=ops.tanh):
    cell = activation(dense(row, 0) + dense(hidden, 1)) * gate(row, hidden, 2) + cell * gate(
        row, hidden, 3
    )
    return [gate(row, hidden, 4) * ops.tanh(cell), cell]


def gru(row, hidden, recall):
    update = gate(row, hidden, 0)
    candidate = ops.tanh(dense(row, 1) + recall(gate(row, hidden, 2), hidden))
    return [update * hidden + (1 - update) * candidate]


CELLS = {
    "lstm": (lstm, 2, ["lstm"]),
    "gru that resets after": (lambda x, h: gru(x, h, lambda r, h: r * dense(h, 3)), 1, ["gru"]),
    "gru that resets before": (lambda x, h: gru(x, h, lambda r, h: dense(r * h, 3)), 1, ["gru"]),
    "rnn": (lambda x, h: [ops.relu(dense(x, 0) + dense(h, 1))], 1, ["rnn"]),
    "another activation": (lambda x, h, c: lstm(x, h, c, ops.sin), 2, []),
    "a reset of the input": (lambda x, h: gru(x, h, lambda r, h: r * dense(x, 3)), 1, []),
    "two kinds of state": (lambda x, h, c: [ops.tanh(dense(x, 0) + dense(c, 1)), h], 2, []),
}


def looped(cell, count, steps=None):
    def function(x, first):
        def step(rows, state):
            new = cell(rows[0], *state)
            return new, [new[0]]

        length = number(ops.size_of(x, 0)) if steps is None else constant(steps)
        last, (hiddens,) = scan(step, [x], [first] * count, [first], length)
        return [hiddens, *last]

    return function


@pytest.mark.parametrize("name", CELLS)
def test_recurrent_layers(name):
    cell, count, expected = CELLS[name]
    graph = recovered(looped(cell, count), ("h", "n", 3), ("n", 4), scales=SCALES[:3])
    assert layers_in(graph) == expected


def test_a_loop_that_stops_early_is_no_layer():
    assert layers_in(recovered(looped(lstm, 2, steps=3), (5, 2, 3), (2, 4), scales=[1])) == []


def layers_before_writing_out(source):
    model = read(source, Options())
    count = [each.name for each in PASSES].index("write-out-layers")
    Compilation(Options()).run(model, range(count))
    return layers_in(model.graphs["serving_default"])


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
def test_a_saved_model_s_layers_are_recovered(library, tmp_path):
    kinds = library.layers

    class SelfAttention(kinds.Layer):
        def __init__(self):
            super().__init__()
            self.attention = kinds.MultiHeadAttention(2, 4)

        def call(self, x):
            return self.attention(x, x, use_causal_mask=True)

    layers = [
        kinds.LayerNormalization(),
        SelfAttention(),
        kinds.GRU(4, return_sequences=True),
        kinds.GRU(4, return_sequences=True, reset_after=False),
        kinds.SimpleRNN(4, return_sequences=True, go_backwards=True),
        kinds.LSTM(3),
    ]
    folder = saved_keras(tmp_path / "m", library, layers, (None, 6, 8))
    expected = ["layer_norm", "attention", "gru", "gru", "rnn", "lstm"]
    assert layers_before_writing_out(folder) == expected
    assert_same_calls(
        folder, converted(folder), [("serving_default", {"x": numbers(2, 6, 8)})], 1e-4
    )


def test_onnx_s_layers_are_whole_as_they_are_read(tmp_path):
    text = """g (float[n,5,8] x) => (float[?,?,?,?] y) {
        a = LayerNormalization(x, scale) b = RMSNormalization(a, scale)
        c = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(b, b, b)
        y = LSTM<hidden_size=2>(c, w, r) }"""
    constants = {"scale": numbers(8), "w": numbers(1, 8, 8), "r": numbers(1, 8, 2)}
    onnx.save(model_of(text, 23, **constants), tmp_path / "m.onnx")
    graph = read(tmp_path / "m.onnx", Options()).graphs["serving_default"]
    assert layers_in(graph) == ["layer_norm", "rms_norm", "attention", "lstm"]


def test_a_layer_on_constants_is_folded():
    graph = graphs.build(lambda x: x + layer_norm(weights(3), axes=[0], epsilon=1e-5), (3,))
    assert graphs.operators(graph) == ["add"]
