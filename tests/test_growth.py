"""Work grows linearly with the graph. It is measured in lines run, since times would vary."""

import sys

import numpy as np
import onnx
import pytest
import tensorflow as tf
from support import litert
from support.onnx_models import check, ints, model_of, numbers

import litesmith
from benchmarks import long_graphs


def saved(model, folder):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def listed(template, count):
    return ", ".join(template.format(index) for index in range(count))


def slices_of_a_wide_concat(count, folder):
    parts = " ".join(f"p{i} = Mul(x, c{i})" for i in range(count))
    slices = " ".join(f"y{i} = Slice(all, i{i}, i{i + 1})" for i in range(count))
    text = f"""g (float[1,4] x) => ({listed("float y{}", count)})
        {{ {parts} all = Concat<axis=0>({listed("p{}", count)}) {slices} }}"""
    constants = {f"c{i}": np.float32(i + 2) for i in range(count)}
    constants |= {f"i{i}": ints(i) for i in range(count + 1)}
    return saved(model_of(text, **constants), folder)


def inputs_with_their_own_sizes(count, folder):
    steps = " ".join(f"s{i} = Shape(x{i}) y{i} = Gather(s{i}, zero)" for i in range(count))
    text = (
        f"g ({listed('float[n{0},4] x{0}', count)}) => ({listed('int64 y{}', count)}) {{ {steps} }}"
    )
    return saved(model_of(text, zero=np.int64(0)), folder)


def chain_model(count, head, link="Neg", first="x"):
    """A loop in which each value is made from the one before it."""
    links = " ".join(f"b{i} = {link}(a{i - 1})" for i in range(1, count))
    text = f"""g (float[4] x, int64 steps) => (float[?] y{count - 1}) {{
        {listed("y{}", count)} = Loop(steps, yes, {", ".join([first] * count)}) <body =
            step (int64 t, bool go, {listed("float[?] a{}", count)})
            => (bool again, {listed("float[?] b{}", count)})
            {{ again = Identity(go) b0 = {head} {links} }}> }}"""
    return model_of(text, yes=True, zeros=np.zeros(4, np.float32))


def chained_loop_values(count, folder):
    return saved(chain_model(count, "Sin(a0)"), folder)


def chained_loop_values_that_grow(count, folder):
    return saved(chain_model(count, "Concat<axis=0>(a0, x)"), folder)


def chained_loop_values_that_never_change(count, folder):
    return saved(chain_model(count, "Identity(a0)", "Abs", "zeros"), folder)


def chained_loop_values_in_tensorflow(count, folder):
    def last_value(x):
        def step(first, *rest):
            return [tf.sin(first), *(-each for each in (first, *rest[:-1]))]

        return tf.while_loop(lambda first, *_: first > 0.1, step, [x] * count)[-1]

    function = tf.function(lambda x: tf.identity(last_value(x), "y"), autograph=False)
    graph = function.get_concrete_function(tf.TensorSpec([], name="x")).graph.as_graph_def()
    (folder / "model.pb").write_bytes(graph.SerializeToString())
    return folder / "model.pb"


def tables_and_matrices_of_one_shape(count, folder):
    steps = " ".join(f"e{i} = Gather(t{i}, x) y{i} = MatMul(e{i}, w{i})" for i in range(count))
    text = f"g (int64[2] x) => ({listed('float y{}', count)}) {{ {steps} }}"
    names = [f"{kind}{i}" for i in range(count) for kind in "tw"]
    constants = {name: numbers(32, 32, seed=seed) for seed, name in enumerate(names)}
    return saved(model_of(text, **constants), folder)


WIDE_FORMS = [
    tables_and_matrices_of_one_shape,
    slices_of_a_wide_concat,
    inputs_with_their_own_sizes,
    chained_loop_values,
    chained_loop_values_that_grow,
    chained_loop_values_that_never_change,
    chained_loop_values_in_tensorflow,
]


@pytest.mark.parametrize("form", [*long_graphs.FORMS, *WIDE_FORMS])
def test_work_grows_linearly(form, tmp_path, out):
    def lines_run(count):
        folder = tmp_path / str(count)
        folder.mkdir()
        source = form(count, folder)
        lines = 0

        def trace(*_):
            nonlocal lines
            lines += 1
            return trace

        sys.settrace(trace)
        try:
            litesmith.convert(source, out)
        finally:
            sys.settrace(None)
        return lines

    lines_run(8)  # imports what it needs
    assert lines_run(1000) < 10.1 * lines_run(100)


def test_a_size_that_changes_reaches_the_end_of_a_long_chain():
    x = np.float32([1, 2, 3, 4])
    feeds = [{"x": x, "steps": np.array(steps)} for steps in (0, 299, 302)]
    check(chain_model(300, "Concat<axis=0>(a0, x)"), *feeds)


def test_calls_nest_deeper_than_python_recurses(tmp_path, out):
    depth = sys.getrecursionlimit() + 100
    for form in (long_graphs.nested_calls, long_graphs.onnx_nested_calls):
        litesmith.convert(form(depth * long_graphs.PER_FUNCTION, tmp_path), out)
        assert len(litert.operators(out)) == depth * long_graphs.PER_FUNCTION
