"""The subgraphs that the loops and conditionals of a .tflite source call."""

import copy
import itertools

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from support import litert
from support.tflite_files import edited, from_tensorflow, numbers

import litesmith


def replaced(content, old, new):
    def edit(root):
        for code in root.operatorCodes:
            if code.builtinCode == getattr(schema.BuiltinOperator, old):
                code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, new)

    return edited(content, edit)


def source_of(function, shape):
    return replaced(from_tensorflow(function, shape), "ABS", "NEG")


def negated_twice(x):
    """`source_of` makes it so, since TensorFlow's converter would cancel two negations."""
    return -tf.abs(x)


def wasteful(x):
    return tf.tanh(negated_twice(x))


def loop(step, *values, shapes=None):
    invariants = shapes and [tf.TensorShape([]), *map(tf.TensorShape, shapes)]
    return tf.while_loop(
        lambda i, *_: i < 3, lambda i, *xs: [i + 1, *step(*xs)], [0, *values], invariants
    )[1:]


def growing(x):
    def step(rows, y):
        return tf.concat([wasteful(rows), y], 0), wasteful(y)

    return loop(step, x, x, shapes=[[None, 3], [2, 3]])


def growing_later(x):
    """The second value changes its shape only in the second step."""

    def step(rows, y):
        return tf.concat([rows, rows], 0), tf.reshape(wasteful(y), [-1, 3])[:1] + rows

    return loop(step, x, x, shapes=[[None, 3], [None, 3]])


def either(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: wasteful(x), lambda: wasteful(x + 1))


# Each with the number of negations that must remain.
CASES = {
    "plain": (lambda x: loop(lambda y: [wasteful(y)], x), 0),
    "nested": (lambda x: loop(lambda a, b: [a * 0.5, b + either(a)], x, x + 1), 0),
    "behind a conditional": (lambda x: loop(lambda y: [either(y)], x), 0),
    "branches": (either, 0),
    "a result becomes an input": (
        lambda x: loop(lambda a, b: [negated_twice(b), a + b], x, x * 2),
        0,
    ),
    "two results become one": (
        lambda x: loop(lambda a, b: [a * b, negated_twice(a * b)], x, x + 1),
        0,
    ),
    "a branch becomes empty": (
        lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: negated_twice(x), lambda: tf.sin(x)),
        0,
    ),
    "growing": (growing, 0),
    "growing later": (growing_later, 0),
}


def count(name, model):
    root = litert.unpacked(model)
    codes = [root.operatorCodes[o.opcodeIndex] for g in root.subgraphs for o in g.operators or ()]
    return [code.builtinCode for code in codes].count(getattr(schema.BuiltinOperator, name))


def interfaces(model):
    return [
        [(g.tensors[i].name, g.tensors[i].type) for i in (*g.inputs, *g.outputs)]
        for g in litert.unpacked(model).subgraphs
    ]


def check(source, out, shape=(2, 3), **options):
    out.with_name("in.tflite").write_bytes(source)
    litesmith.convert(out.with_name("in.tflite"), out, **options)
    for kernels in litert.KERNEL_SETS:
        ours = litert.runner(out, kernels=kernels)
        theirs = litert.runner(source, kernels=kernels)
        for x in (np.abs(numbers(*shape)), -np.abs(numbers(*shape))):
            actual = ours(x0=x)
            for name, expected in theirs(x0=x).items():
                litert.assert_same(actual[name], expected)


@pytest.mark.parametrize(("function", "remaining"), CASES.values(), ids=list(CASES))
def test_operators_of_lasting_shapes_are_optimized(function, remaining, out):
    source = source_of(function, (2, 3))
    check(source, out)
    assert count("NEG", source) >= 2
    assert count("NEG", out) == remaining
    assert interfaces(out) == interfaces(source)


def test_a_declared_shape_that_does_not_last_is_not_trusted(out):
    def step(rows):
        return [tf.concat([rows, wasteful(rows)[:2]], 0)]

    def declare_static(root):
        for graph in root.subgraphs[1:]:
            for index in graph.inputs:
                if len(graph.tensors[index].shape) == 2:
                    graph.tensors[index].shape = [2, 3]
                    graph.tensors[index].shapeSignature = None

    source = source_of(lambda x: loop(step, x, shapes=[[None, 3]]), (2, 3))
    check(edited(source, declare_static), out)
    assert count("NEG", out) == 0


def counted(step, *starts):
    """A loop of `n` steps over values whose first size may change."""

    def function(x, n):
        values = [start(x) for start in starts]
        shapes = [tf.TensorShape([]), *[tf.TensorShape([None, 3])] * len(values)]
        body = lambda i, *xs: [i + 1, *step(i, *xs)]  # noqa: E731
        return tf.while_loop(lambda i, *_: i < n, body, [0, *values], shapes)[1:]

    return function


def guarded(x, n):
    """The convolution needs two rows. LiteRT overlooks that behind the slices, with XNNPACK too."""

    def taken():
        y = tf.nn.conv1d(tf.sin(x)[None], numbers(2, 3, 3), 1, "VALID")[0]
        return tf.concat([tf.boolean_mask(x, x[:, 0] > 0), wasteful(y)], 0)

    return tf.cond(tf.shape(x)[0] == 4, taken, lambda: x)


def never_entered(x, n):
    """The same in a loop, which takes no step on a single row."""

    def step(y):
        z = tf.nn.conv1d(tf.sin(y)[None], numbers(2, 3, 3), 1, "VALID")[0]
        return [wasteful(z) + tf.reduce_sum(tf.boolean_mask(y, y[:, 0] > -2))]

    return tf.while_loop(lambda y: tf.shape(y)[0] > n + 1, step, [x], [tf.TensorShape([None, 3])])


def from_no_rows(x, n):
    """Without the slice in the body, LiteRT would take a growth to one row for no change."""
    grow = counted(lambda _, a, b: [tf.concat([wasteful(a), b[::2]], 0), b], lambda x: x[1:2], same)
    return tf.concat(grow(x, n), 0)


def recurrent(i, rows, state):
    return rows, wasteful(state @ numbers(3, 3) + tf.gather(rows, i % tf.shape(rows)[0]))


same = tf.identity
DYNAMIC_CASES = {
    "batch": counted(lambda _, y: [wasteful(y @ numbers(3, 3) + 1)], same),
    "recurrent": counted(recurrent, same, tf.sin),
    "growing": counted(lambda _, y: [tf.concat([wasteful(y), y], 0)], same),
    "growing from no rows": from_no_rows,
    "a result becomes a constant": counted(
        lambda _, a, b: [wasteful(b), tf.constant(numbers(2, 3))], same, tf.sin
    ),
    "shrinking": counted(lambda _, y: [wasteful(y[::2]) * y[:1]], same),
    "swapping": counted(lambda _, a, b: [negated_twice(b), a * 2], same, lambda x: x[:1]),
    "broadcasting": counted(lambda _, a, b: [wasteful(a + b), b], lambda x: x[:1], same),
    "behind a conditional": counted(lambda _, y: [wasteful(either(y) * 2)], same),
    "behind a growing loop": counted(
        lambda i, y: [wasteful(*counted(lambda _, z: [tf.concat([z, z], 0)], same)(y, i))], same
    ),
}


@pytest.mark.parametrize("function", DYNAMIC_CASES.values(), ids=list(DYNAMIC_CASES))
def test_operators_of_dynamic_shapes_are_optimized(function, out):
    check_at_several_sizes(function, out)
    assert count("NEG", out) == 0


@pytest.mark.parametrize("function", [guarded, never_entered])
def test_sizes_that_do_not_fit_stay_hidden(function, out):
    check_at_several_sizes(function, out)
    assert count("NEG", out) == 2


def check_at_several_sizes(function, out):
    steps = tf.TensorSpec([], tf.int32, name="n")
    source = replaced(from_tensorflow(function, (None, 3), steps), "ABS", "NEG")
    out.with_name("in.tflite").write_bytes(source)
    litesmith.convert(out.with_name("in.tflite"), out)
    assert count("NEG", source) >= 2
    assert interfaces(out) == interfaces(source)
    for kernels in litert.KERNEL_SETS:
        ours = litert.runner(out, kernels=kernels)
        theirs = litert.runner(source, kernels=kernels)
        for rows, n in itertools.product((4, 1, 7), (3, 0, 1)):
            feed = {"x0": numbers(rows, 3, seed=n), "n": np.array(n, np.int32)}
            actual = ours(**feed)
            for name, expected in theirs(**feed).items():
                litert.assert_same(actual[name], expected)


def test_a_shared_body_is_passed_through(out):
    def run_twice(root):
        main = root.subgraphs[0]
        (first,) = main.operators
        second = copy.copy(first)
        second.inputs = [*first.inputs]
        first.outputs = [*range(len(main.tensors), len(main.tensors) + len(second.outputs))]
        main.tensors += [main.tensors[index] for index in second.outputs]
        second.inputs[-1] = first.outputs[-1]
        main.operators.append(second)

    check(edited(source_of(CASES["plain"][0], (2, 3)), run_twice), out)
    assert count("NEG", out) == 2


def test_rounding_stays_as_it_is(out):
    source = source_of(lambda x: loop(lambda y: [wasteful(y) * 41], x), (2, 3))
    check(replaced(source, "MUL", "DIV"), out)
    assert (count("NEG", out), count("DIV", out)) == (0, 1)
