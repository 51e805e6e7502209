"""The order of operators and the memory plan, against the runtime's own accounts."""

import io
import re
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import graphs, litert, other_runtimes
from support.kernel_cases import ints
from support.tflite_files import edited, from_tensorflow, numbers, quantized

import litesmith
from litesmith import ops
from litesmith.api.embedding import embedded
from litesmith.formats.tflite.writing.writer import write
from litesmith.ir import Model
from litesmith.ops.regions import conditional, while_loop
from litesmith.options import Options
from litesmith.program import build_program
from litesmith.program.arena import unplanned_arena
from litesmith.program.lifetimes import Lifetime, timeline_of
from litesmith.program.placement import as_the_runtime_places, extent, tightly_placed
from litesmith.program.source_file import PLAN_NAME

MICRO = Options(target_name="micro")
WIDTHS = (27, 18, 18, 36, 9)  # the runtime puts the first and the fourth at one offset


def heads(paths):
    """The bytes that the runtime gives to the activations of each file."""
    script = Path(other_runtimes.__file__).with_name("micro_arena_main.py")
    command = [other_runtimes.HOME / "bin/python", script, *paths]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    return [int(size) for size in re.findall(r"allocation head (\d+)", done.stdout + done.stderr)]


def plan_of(model):
    root = litert.unpacked(model)
    plans = [root.buffers[each.buffer].data for each in root.metadata if each.name == PLAN_NAME]
    return [plan.view("<i4") for plan in plans]


def dense(x, width):
    weights = graphs.weights(4 * width, x.shape[-1]) * x.shape[-1] ** -0.5
    return ops.FullyConnected()(x, weights, graphs.weights(4 * width))


def chain(x):
    for width in WIDTHS[1:]:
        x = dense(x, width)
    return x


def random_network(seed):
    def function(x):
        random = np.random.default_rng(seed)
        values = [x]
        for _ in range(random.integers(5, 25)):
            first, second = (values[-int(i)] for i in random.integers(1, len(values[-5:]) + 1, 2))
            width = int(random.integers(1, 40))
            kind = random.integers(8)
            if kind < 2:
                first = ops.concat([first, second], 1)
            elif kind == 2:
                first = first - ops.reduce_axes("mean", second, [1], True)
            elif kind == 3:
                first = looped(first, width)
            elif kind == 4:
                first = branched(first, width)
            values.append(dense(first, width))
        return [y for y in values[1:] if not y.users]

    return function


def widened(x, width):
    return ops.tanh(dense(dense(x, width), x.shape[-1] // 4))


def looped(x, width):
    def step(state):
        return [state[0] + 1, widened(state[1], width)]

    return while_loop(lambda state: state[0] < 2, step, [ops.reshape(ints(0), []), x])[1]


def branched(x, width):
    is_positive = ops.reduce_axes("sum", x, [0, 1]) > 0
    return conditional(is_positive, lambda: [widened(x, width)], lambda: [ops.sin(x)])[0]


def content_of(program):
    write(program, file := io.BytesIO())
    return file.getvalue()


def program_of(function, *shapes):
    return build_program(Model({"main": graphs.build(function, *shapes)}))


@other_runtimes.needed
def test_random_networks_get_the_planned_arena_and_the_same_answers(tmp_path):
    x = numbers(1, 4 * WIDTHS[0])
    models = {}
    arenas = {}
    for seed, function in enumerate([chain, *map(random_network, range(30))]):
        given = program_of(function, x.shape)
        program, arenas[f"after{seed}"] = embedded(given, MICRO)
        arenas[f"before{seed}"] = unplanned_arena(timeline_of(given, MICRO.target.scratch_sizes))
        models[f"after{seed}"] = (content_of(program), [x])
        models[f"before{seed}"] = (content_of(given), [x])
    answers = other_runtimes.run_each("micro", models)
    for name, (content, _) in models.items():
        (tmp_path / name).write_bytes(content)
        assert len(plan_of(content)) == arenas[name].is_planned
    assert heads([tmp_path / name for name in arenas]) == [each.size for each in arenas.values()]
    for seed in range(len(models) // 2):
        after = arenas[f"after{seed}"]
        assert after.size <= min(arenas[f"before{seed}"].size, 1.05 * after.lower_bound)
        assert not isinstance(answers[f"after{seed}"], str)
        np.testing.assert_equal(answers[f"after{seed}"], answers[f"before{seed}"])
    assert (arenas["before0"].size, arenas["after0"].size) == (16 * 72, 16 * 54)
    assert sum(each.is_planned for each in arenas.values()) > 5


@other_runtimes.needed
def test_the_runtime_obeys_a_plan_even_if_it_is_wrong():
    def overlap(root):
        (entry,) = root.metadata
        plan = root.buffers[entry.buffer].data.view("<i4").copy()
        plan[3:] = np.minimum(plan[3:], 0)
        root.buffers[entry.buffer].data = plan.view(np.uint8)

    x = numbers(1, 4 * WIDTHS[0])
    good = content_of(embedded(program_of(chain, x.shape), MICRO)[0])
    answers = other_runtimes.run_each(
        "micro", {"a": (good, [x]), "b": (edited(good, overlap), [x])}
    )
    assert not np.array_equal(answers["a"][0], answers["b"][0])


@other_runtimes.needed
def test_scratch_buffers_are_counted(tmp_path, out):
    def function(x):
        y = tf.nn.conv2d_transpose(x, numbers(3, 3, 5, 3), [1, 16, 16, 5], 2)
        return tf.reduce_mean(y, [1, 2])

    (tmp_path / "in.tflite").write_bytes(quantized(function, (1, 8, 8, 3)))
    budget = litesmith.convert(tmp_path / "in.tflite", out, target="micro").budget
    assert heads([out]) == [budget.activations]
    assert budget.activations > 5 * 16 * 16 * 5


def overlaps(lifetimes, offsets):
    return any(
        x.first <= y.last and y.first <= x.last
        for (i, x), (j, y) in combinations(enumerate(lifetimes), 2)
        if offsets[i] < offsets[j] + y.size and offsets[j] < offsets[i] + x.size
    )


@pytest.mark.parametrize("seed", range(10))
def test_blocks_in_use_never_overlap(seed):
    random = np.random.default_rng(seed)
    lifetimes = [
        Lifetime(16 * int(random.integers(1, 50)), step, step + int(random.geometric(0.3)))
        for step in range(50)
    ]
    bound = max(sum(x.size for x in lifetimes if x.first <= t <= x.last) for t in range(50))
    tight = tightly_placed(lifetimes, bound)
    assert not overlaps(lifetimes, tight)
    assert not overlaps(lifetimes, as_the_runtime_places(lifetimes))
    assert bound <= extent(lifetimes, tight) <= 1.05 * bound
    assert overlaps(lifetimes, dict.fromkeys(tight, 0))


def test_the_operand_that_needs_more_is_computed_first():
    def function(x):
        return ops.concat([dense(x, 50), dense(dense(x, 100), 1)], 1)

    _, arena = embedded(program_of(function, (1, 4)), MICRO)
    assert arena.size == 16 * (1 + 100 + 1)


class Streaming(tf.Module):
    """Three layers that each remember their last inputs."""

    def __init__(self):
        self.rings = [tf.Variable(tf.zeros([1, 15, 8]), name=f"ring{i}") for i in range(3)]

    def __call__(self, x):
        for index, (ring, past) in enumerate([(ring, ring.read_value()) for ring in self.rings]):
            window = tf.concat([past, x], 1)
            ring.assign(window[:, 1:])
            x = tf.reshape(tf.reshape(window, [1, -1]) @ numbers(128, 8, seed=index), [1, 1, 8])
        return x


@other_runtimes.needed
@pytest.mark.parametrize("through_tensorflow", [False, True])
def test_state_is_read_late_and_written_early(through_tensorflow, tmp_path, out):
    model = Streaming()
    source = tmp_path / "in"
    if through_tensorflow:
        source.write_bytes(from_tensorflow(model.__call__, (1, 1, 8), holder=model))
    else:
        call = tf.function(model.__call__, autograph=False)
        tf.saved_model.save(model, source, call.get_concrete_function(tf.TensorSpec([1, 1, 8])))
    budget = litesmith.convert(source, out, target="micro").budget
    assert (budget.variables, budget.state) == (3, 3 * 480)
    assert heads([out]) == [budget.activations] == [480 + 32 + 512]
    steps = numbers(20, 1, 1, 8)
    answers = other_runtimes.run("micro", out, [[x] for x in steps])
    for x, (actual,) in zip(steps, answers, strict=True):
        litert.assert_same(actual, model(tf.constant(x)).numpy(), 1e-4)


def test_a_planned_file_converts_again_with_a_plan_that_fits(tmp_path, out):
    program, arena = embedded(program_of(chain, (1, 4 * WIDTHS[0])), MICRO)
    source = tmp_path / "in.tflite"
    source.write_bytes(content_of(program))
    budget = litesmith.convert(source, out, target="micro").budget
    assert (budget.activations, budget.has_memory_plan) == (arena.size, True)
    assert len(plan_of(out)) == 1
    twice, _ = embedded(program, MICRO)
    assert len(plan_of(content_of(twice))) == 1


@other_runtimes.needed
def test_a_planned_file_takes_every_flag_and_is_planned_anew(tmp_path, out):
    x = numbers(16, 4 * WIDTHS[0])
    source = tmp_path / "in.tflite"
    source.write_bytes(content_of(embedded(program_of(chain, x[:1].shape), MICRO)[0]))
    (tmp_path / "labels.txt").write_text("class\n" * 4 * WIDTHS[-1])
    expected = graphs.evaluate(graphs.build(chain, x[:2].shape), [x[:2]])[0]
    for options, rows, tolerance in (
        ({"shapes": {"x0": x[:2].shape}}, 2, 1e-4),
        ({"labels": tmp_path / "labels.txt"}, 1, 1e-4),
        ({"quantize": "int8", "calibration": {"x0": x}}, 1, 0.05),
    ):
        result = litesmith.convert(source, out, target="micro", **options)
        assert result.warnings == []
        assert heads([out]) == [result.budget.activations]
        ((actual,),) = other_runtimes.run("micro", out, [[x[:rows]]])
        litert.assert_same(actual, expected[:rows], tolerance)
    assert result.budget.float_operators == []


def test_a_plan_that_a_custom_operator_may_need_stays_and_is_measured(tmp_path, out):
    def make_custom(root):
        root.operatorCodes[0] = litert.schema.OperatorCodeT(32, "ethos-u", 1, 32)

    program, arena = embedded(program_of(chain, (1, 4 * WIDTHS[0])), MICRO)
    source = tmp_path / "in.tflite"
    source.write_bytes(edited(content_of(program), make_custom))
    budget = litesmith.convert(source, out, target="micro").budget
    assert (budget.activations, budget.has_memory_plan) == (arena.size, True)
    assert out.read_bytes() == source.read_bytes()


def lines_to_plan(function):
    program = program_of(function, (1, 4))
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        embedded(program, MICRO)
    finally:
        sys.settrace(earlier)
    return count


def test_planning_grows_nearly_linearly(monkeypatch):
    def all_alive(count):
        def function(x):
            values = [x]
            for index in range(count):
                values.append(dense(values[-1], 1 + index * 7 % 5))
            return ops.concat(values, 1)

        return function

    monkeypatch.setattr("litesmith.program.placement.MAX_ROUNDS", 0)
    assert lines_to_plan(all_alive(800)) < 6 * lines_to_plan(all_alive(200))
