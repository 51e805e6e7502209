"""When an ONNX Loop ends, and sequences of any length."""

import random
import tracemalloc

import numpy as np
import onnx
import pytest
from support import litert
from support.onnx_models import check, converted, model_of, numbers

import litesmith

CONSTANTS = {
    "ten": np.int64(10),
    "three": np.int64(3),
    "half": np.float32(0.5),
    "one": np.float32(1),
    "yes": True,
    "no": False,
}
CONDITIONS = {
    "data": "top = ReduceMax <keepdims = 0> (new)  again = Greater (top, one)",
    "step": "again = Less (i, three)",
    "false": "again = Identity (no)",
    "true": "again = Identity (yes)",
    "unchanged": "again = Identity (c)",
}
LOOPS = {
    "carries": """y = Loop (%s, x) <body = b (int64 i, bool c, float[3] old)
            => (bool again, float[3] new) { new = Mul (old, half)  %s }>""",
    "collects": """last, y = Loop (%s, x) <body = b (int64 i, bool c, float[3] old)
            => (bool again, float[3] new, float[3] row) {
        new = Mul (old, half)  row = Neg (new)  %s }>""",
    "sequence": """empty = SequenceEmpty ()
        last, all = Loop (%s, x, empty) <body = b (int64 i, bool c, float[3] old, seq(float[3]) s)
            => (bool again, float[3] new, seq(float[3]) longer) {
        new = Mul (old, half)  longer = SequenceInsert (s, new)  %s }>
        y = ConcatFromSequence <axis = 0> (all)""",
}
FEEDS = [{"x": np.float32([1, 2, top])} for top in (2, 9, 1e6)]


def graph_of(body, **constants):
    model = model_of(f"g (float[3] x) => (float[] y) {{ {body} }}", **constants)
    model.graph.output[0].ClearField("type")
    return model


def loop_model(kind, limit, first, condition):
    model = graph_of(LOOPS[kind] % ("ten, yes", CONDITIONS[condition]), **CONSTANTS)
    (loop,) = (node for node in model.graph.node if node.op_type == "Loop")
    loop.input[:2] = [limit, first]
    return model


@pytest.mark.parametrize("limit", ["ten", ""], ids=["limited", "unlimited"])
@pytest.mark.parametrize("condition", ["data", "step", "false"])
@pytest.mark.parametrize("kind", LOOPS)
def test_the_body_ends_a_loop_that_has_no_first_condition(kind, condition, limit):
    check(loop_model(kind, limit, "", condition), *FEEDS)


@pytest.mark.parametrize("first", ["yes", ""])
@pytest.mark.parametrize("condition", ["true", "unchanged"])
@pytest.mark.parametrize("kind", LOOPS)
def test_a_condition_that_always_holds_costs_nothing(kind, condition, first):
    assert "LOGICAL_AND" not in check(loop_model(kind, "ten", first, condition), *FEEDS)


@pytest.mark.parametrize("first", ["yes", ""])
@pytest.mark.parametrize("kind", ["carries", "collects"])
def test_a_loop_that_cannot_end_is_refused(kind, first):
    with pytest.raises(litesmith.ConversionError, match="it never ends"):
        converted(loop_model(kind, "", first, "unchanged"))


@pytest.mark.parametrize("collects", [False, True])
def test_a_condition_that_holds_only_for_the_first_shapes(collects):
    body = """y%s = Loop (ten, , x) <body = b (int64 i, bool c, float[k] old)
            => (bool again, float[m] new%s) {
        new = Concat <axis = 0> (old, x)  size = Size (old)  again = Less (size, ten) }>"""
    extras = (", sizes", ", int64 size") if collects else ("", "")
    check(graph_of(body % extras, **CONSTANTS), *FEEDS)


def test_a_scan_over_nothing_keeps_its_output_axis():
    body = """rows = Scan (nothing) <num_scan_inputs = 1, scan_output_axes = [1],
            body = b (float[3] row) => (float[3] sum) { sum = Add (row, x) }>
        y = Shape (rows)"""
    run = litert.runner(converted(graph_of(body, nothing=numbers(0, 3))))
    assert run(x=numbers(3))["y"].tolist() == [3, 0]


def edited_sequence(positions):
    """A position with True inserts a new tensor there, and one with False erases."""
    steps = ["s0 = SequenceConstruct (x)"]
    for index, (position, inserts) in enumerate(positions):
        steps.append(f"p{index} = Constant <value_int = {position}> ()")
        if inserts:
            steps.append(f"t{index} = Constant <value_floats = [{index}.0]> ()")
            steps.append(f"s{index + 1} = SequenceInsert (s{index}, t{index}, p{index})")
        else:
            steps.append(f"s{index + 1} = SequenceErase (s{index}, p{index})")
    return steps


@pytest.mark.parametrize("seed", range(5))
def test_edits_anywhere_leave_earlier_sequences_as_they_were(seed):
    rng, length, positions = random.Random(seed), 1, []
    for _ in range(200):
        inserts = length == 1 or rng.random() < 0.7
        positions.append((rng.randint(-length, length if inserts else length - 1), inserts))
        length += 1 if inserts else -1
    steps = edited_sequence(positions)
    for version in (50, 120, 200):
        steps.append(f"all{version} = ConcatFromSequence <axis = 0> (s{version})")
        steps.append(f"one{version} = SequenceAt (s{version}, at)")
    steps.append("y = Concat <axis = 0> (all200, one200, all50, one50, all120, one120)")
    check(graph_of(" ".join(steps), at=np.int64(seed - 3)), {"x": numbers(3)})


@pytest.mark.parametrize(("position", "inserts"), [(2, True), (-2, True), (1, False)])
def test_a_position_outside_a_sequence_is_refused(position, inserts):
    steps = [*edited_sequence([(position, inserts)]), "y = ConcatFromSequence <axis = 0> (s1)"]
    with pytest.raises(litesmith.ConversionError, match=f"has no position {position}"):
        converted(graph_of(" ".join(steps)))


@pytest.mark.parametrize("where", ["end", "middle"])
def test_memory_for_a_sequence_is_not_quadratic(where, tmp_path, out):
    def peak_memory(count):
        """It grows to `count` tensors, and shrinks again."""
        steps = ["s0 = SequenceConstruct (x)"]
        for index in range(2 * count):
            length = min(index, 2 * count - index)
            position = f", p{length // 2}" if where == "middle" else ""
            edit = "SequenceInsert (s%d, x%s)" if index < count else "SequenceErase (s%d%s)"
            steps.append(f"s{index + 1} = {edit % (index, position)}")
        steps.append(f"y = ConcatFromSequence <axis = 0> (s{2 * count})")
        positions = {f"p{index}": np.int64(index) for index in range(count // 2 + 1)}
        onnx.save(graph_of(" ".join(steps), **positions), tmp_path / "model.onnx")
        tracemalloc.start()
        litesmith.convert(tmp_path / "model.onnx", out)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        litert.assert_same(litert.runner(out)(x=numbers(3))["y"], numbers(3))
        return peak

    peak_memory(2)  # imports what it needs
    assert peak_memory(2000) < 13 * peak_memory(200)
