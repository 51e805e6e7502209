"""Branches that one file cannot both hold, and sequences of a length that the data decides."""

import numpy as np
import onnx
import pytest
from support import litert
from support.onnx_models import check, converted, ints, model_of, numbers

import litesmith

SQUEEZE = """
g (float[N, 4, T] x) => (%s y) {
    last = Shape <start = 2> (x)
    is_one = Equal (last, one)
    h = If (is_one) <
        then_branch = a () => (p) { p = Squeeze (x, two) },
        else_branch = b () => (q) { q = Identity (x) }
    >
    y = %s
}
"""
MISFIT = """
g (float[N, T] x, bool wide) => (float[N, 3] y) {
    y = If (wide) <then_branch = a () => (p) { p = %s }, else_branch = b () => (q) { q = %s }>
}
"""
SHAPES = {"x": (1, 16)}
FITS = "MatMul (x, w16)"
DOES_NOT_FIT = "MatMul (x, w8)"


def warnings_of(model, tmp_path, **options):
    onnx.save(model, tmp_path / "model.onnx")
    return litesmith.convert(tmp_path / "model.onnx", tmp_path / "model.tflite", **options).warnings


@pytest.mark.parametrize(
    ("declared", "last", "right", "wrong", "assumption"),
    [
        ("float[N, 4]", "Tanh (h)", 1, 3, "the size is 1"),
        ("float[N, 4, T]", "Tanh (h)", 3, 1, "the size is not 1"),
        ("float[N, 4]", "ReduceMax <keepdims = 0> (h, two)", 3, 1, "the size is not 1"),
    ],
)
def test_branches_that_differ_in_rank(declared, last, right, wrong, assumption, tmp_path):
    model = model_of(SQUEEZE % (declared, last), one=ints(1), two=ints(2))
    check(model, {"x": numbers(2, 4, right)})
    assert assumption in "".join(warnings_of(model, tmp_path))
    with pytest.raises(RuntimeError):
        litert.runner(converted(model))(x=numbers(2, 4, wrong))


@pytest.mark.parametrize("side", [True, False])
def test_a_branch_that_cannot_be_taken_fails_in_the_file_as_in_its_source(side, tmp_path):
    branches = (FITS, DOES_NOT_FIT) if side else (DOES_NOT_FIT, FITS)
    model = model_of(MISFIT % branches, w16=numbers(16, 3), w8=numbers(8, 3))
    check(model, {"x": numbers(1, 16), "wide": np.array(side)}, shapes=SHAPES)
    assert "but are 16 and 8" in "".join(warnings_of(model, tmp_path, shapes=SHAPES))
    with pytest.raises(RuntimeError, match="gather index out of bounds"):
        litert.runner(converted(model, shapes=SHAPES))(x=numbers(1, 16), wide=np.array(not side))


@pytest.mark.parametrize(
    ("branches", "message"),
    [((DOES_NOT_FIT, DOES_NOT_FIT), "16 and 8"), ((FITS, "own.Unknown (x)"), "not supported")],
)
def test_no_other_branch_is_dropped(branches, message):
    with pytest.raises(litesmith.ConversionError, match=message):
        converted(model_of(MISFIT % branches, w16=numbers(16, 3), w8=numbers(8, 3)), shapes=SHAPES)


def test_a_squeeze_without_axes_says_what_it_assumes(tmp_path):
    model = model_of("g (float[N, 1, 3] x) => (float[N, 3] y) { y = Squeeze (x) }")
    check(model, {"x": numbers(2, 1, 3)})
    assert "no dynamic size" in "".join(warnings_of(model, tmp_path))


COLLECT = """
g (float[N, 3] x, int64 at) => (y, count) {
    size = Shape (x)
    steps = Gather (size, zero)
    start = %s
    all = Loop (steps, yes, start) <body = b (int64 i, bool c, seq(float) s) => (bool d, t) {
        d = Identity (c)
        next = Add (i, one)
        end = Unsqueeze (next, first)
        row = Gather (x, i)
        rows = Slice (x, first, end)
        columns = Transpose (rows)
        %s
    }>
    count = SequenceLength (all)
    %s
}
"""
EMPTY = "SequenceEmpty ()"
SOMETIMES = """skips = Equal (i, one) t = If (skips) <
    then_branch = p () => (u) { u = Identity (s) },
    else_branch = q () => (v) { v = SequenceInsert (s, rows) }
>"""
JOIN = "y = ConcatFromSequence <axis = 0> (all)"
CONSTANTS = {"zero": ints(0)[0], "one": ints(1)[0], "first": ints(0), "yes": True}


@pytest.mark.parametrize(
    ("start", "step", "use"),
    [
        (
            EMPTY,
            "t = SequenceInsert (s, row)",
            "y = ConcatFromSequence <axis = -1, new_axis = 1> (all)",
        ),
        (EMPTY, "t = SequenceInsert (s, rows)", JOIN),
        (EMPTY, SOMETIMES, JOIN),
        (EMPTY, "t = SequenceInsert (s, columns)", "y = ConcatFromSequence <axis = 1> (all)"),
        (EMPTY, "t = SequenceInsert (s, rows, zero)", JOIN),
        (EMPTY, "t = SequenceInsert (s, rows)", "y = SequenceAt (all, at)"),
        (EMPTY, "t = SequenceConstruct (rows, x)", JOIN),
        (
            "SequenceConstruct (x, x)",
            "u = SequenceErase (s, at) t = SequenceInsert (u, rows)",
            JOIN,
        ),
        (
            "SplitToSequence (x)",
            "u = SequenceAt (s, i) v = Exp (u) t = SequenceInsert (s, v)",
            JOIN,
        ),
        ("SplitToSequence <keepdims = 0> (x)", "t = SequenceInsert (s, row, at)", JOIN),
    ],
)
def test_a_sequence_that_a_loop_builds(start, step, use):
    model = model_of(COLLECT % (start, step, use), **CONSTANTS)
    check(
        model, *({"x": numbers(n, 3), "at": np.array(at)} for n, at in [(4, 1), (1, -1), (3, -2)])
    )


def test_a_sequence_that_grows_until_a_condition_fails():
    model = model_of(
        """
        g (float[1] x) => (y) {
            start = SequenceEmpty ()
            all, last = Loop (most, yes, start, x) <
                body = b (int64 i, bool c, seq(float) s, float[?] v) => (bool d, t, w) {
                    t = SequenceInsert (s, v)
                    w = Concat <axis = 0> (v, v)
                    total = ReduceSum <keepdims = 0> (w)
                    d = Less (total, bound)
                }
            >
            y = ConcatFromSequence <axis = 0> (all)
        }
        """,
        most=ints(20)[0],
        yes=True,
        bound=np.float32(10),
    )
    check(model, *({"x": np.float32([x])} for x in (1, 7, 0.3)))


def test_suppression_takes_as_few_operators_for_any_number_of_classes_and_boxes():
    text = """
    g (float[N, 700, 4] boxes, float[N, 80, 700] scores) => (int64[?, 3] y) {
        y = NonMaxSuppression (boxes, scores, most, overlap, least)
    }
    """
    limits = {"overlap": np.float32([0.9]), "least": np.float32([0.1])}
    scores = numbers(2, 80, 700) - 2 * (np.arange(80) % 40 != 1)[:, None].astype("f")
    scores[0, 1] += 2
    feeds = [{"boxes": numbers(2, 700, 4), "scores": scores - low} for low in (0, 9)]
    assert len(check(model_of(text, most=ints(600), **limits), *feeds)) < 120
