import numpy as np
from passes.cases import Table, check
from support import graphs

from litesmith import ops, passes
from litesmith.ir import constant
from litesmith.ops.regions import while_loop
from litesmith.passes import counting

table = Table()
fires = table.fires
misses = table.misses
ROWS = (4, 3)


def scan(x, read=lambda step: step, write=lambda step: step, steps=4, first=0):
    """Running sums of the rows at `read`, each written at `write`."""

    def advance(state):
        step, total, rows = state
        total = total + ops.Gather()(x, read(step))
        starts = ops.Stack(0)(write(step), constant(0, step.dtype))
        return [step + 1, total, ops.UpdateSlice()(rows, ops.expand_dims(total, 0), starts)]

    initial = [constant(first), ops.take(x, 0, 0), -x]
    return while_loop(lambda state: state[0] < steps, advance, initial)[2]


def wrapped(index):
    return ops.select(index < 0, index + 4, index)


LOOP = "slice neg while"
fires(
    "counter_within_bounds",
    lambda x: scan(x, lambda i: ops.clip(wrapped(i), 0, 3)),
    ROWS,
    after=LOOP,
)
misses("counter_within_bounds", lambda x: scan(x, lambda i: ops.minimum(i, 2)), ROWS)
misses("counter_within_bounds", lambda x: scan(x, lambda i: wrapped(i - 1)), ROWS)
fires(
    "read_reversed_sequence",
    lambda x: scan(x, lambda i: 4 - i - 1),
    ROWS,
    after="slice neg reverse while",
)
misses("read_reversed_sequence", lambda x: scan(x, lambda i: 2 - i, steps=3), ROWS)
fires(
    "write_reversed_sequence",
    lambda x: scan(x, write=lambda i: 3 - i, steps=3),
    ROWS,
    after="slice neg reverse while reverse",
)
misses("write_reversed_sequence", lambda x: scan(x, write=lambda i: 2 - i, steps=3), ROWS)
fires("last_collected_row", lambda x: ops.take(scan(x), 0, -1), ROWS, after="slice while")
misses("last_collected_row", lambda x: ops.take(scan(x), 0, -2), ROWS)
misses("last_collected_row", lambda x: ops.take(scan(x, steps=3), 0, -1), ROWS)
misses("last_collected_row", lambda x: ops.take(scan(x, first=4), 0, -1), ROWS)
fires(
    "write_reversed_sequence",
    lambda x: scan(x, write=lambda i: 3 - i, first=np.int64(1)),
    ROWS,
    after="slice neg reverse while reverse",
)


def narrow_sum(x):
    """The index wraps around in the last step."""

    def advance(state):
        step, total = state
        return [step + 1, total + ops.cast(ops.maximum(step + 125, 0), x.dtype)]

    return while_loop(lambda state: state[0] < 4, advance, [constant(np.int8(0)), x])[1]


misses("counter_within_bounds", narrow_sum, ROWS)


def test_a_row_and_the_state_share_their_random_numbers():
    def advance(state):
        step, _, rows = state
        drawn = ops.Random("random_uniform", (1, 2))(ops.vector([1, 3]))
        return [step + 1, drawn, ops.UpdateSlice()(rows, drawn, ops.vector([3 - step, 0]))]

    def function(row, rows):
        return while_loop(lambda state: state[0] < 4, advance, [constant(0), row, rows])[1:]

    graph = graphs.build(function, (1, 3), ROWS)
    assert graphs.optimize(graph, rules=passes.RULES)["write_reversed_sequence"]
    (loop,) = (each.op for each in graph.operations() if isinstance(each.op, ops.While))
    assert graphs.operators(loop.body).count("random_uniform") == 1


def test_strings_are_read_from_the_end_without_a_reverse():
    def function(words):
        def advance(state):
            return [state[0] + 1, ops.Gather()(words, 3 - state[0])]

        return while_loop(
            lambda state: state[0] < 4, advance, [constant(0), ops.take(words, 0, 0)]
        )[1]

    graph = graphs.build(function, graphs.tensor(4, dtype=object))
    assert not graphs.optimize(graph, rules=passes.RULES)["read_reversed_sequence"]


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(counting.rules)
