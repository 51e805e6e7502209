"""The subgraphs that the loops and conditionals of a .tflite source call."""

import copy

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
    "behind a conditional": (lambda x: loop(lambda y: [either(y)], x), 4),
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
    "growing": (growing, 2),
    "growing later": (growing_later, 2),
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
        return [tf.concat([rows, tf.reshape(wasteful(rows), [-1, 3])[:2]], 0)]

    def declare_static(root):
        for graph in root.subgraphs[1:]:
            for index in graph.inputs:
                if len(graph.tensors[index].shape) == 2:
                    graph.tensors[index].shape = [2, 3]
                    graph.tensors[index].shapeSignature = None

    source = source_of(lambda x: loop(step, x, shapes=[[None, 3]]), (2, 3))
    check(edited(source, declare_static), out)
    assert count("NEG", out) == 2


def test_a_dynamic_shape_is_not_trusted(out):
    check(source_of(CASES["plain"][0], (None, 3)), out, (5, 3))
    assert count("NEG", out) == 2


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
