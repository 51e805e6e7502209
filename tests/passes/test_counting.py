from passes.cases import Table, check

from litesmith import ops
from litesmith.ir import constant
from litesmith.ops.regions import while_loop
from litesmith.passes import counting

table = Table()
fires = table.fires
misses = table.misses
ROWS = (4, 3)


def scan(x, read=lambda step: step, write=lambda step: step, steps=4):
    """Running sums of the rows at `read`, each written at `write`."""

    def advance(state):
        step, total, rows = state
        total = total + ops.Gather()(x, read(step))
        starts = ops.vector([write(step), 0])
        return [step + 1, total, ops.UpdateSlice()(rows, ops.expand_dims(total, 0), starts)]

    first = [constant(0), ops.take(x, 0, 0), -x]
    return while_loop(lambda state: state[0] < steps, advance, first)[2]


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


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(counting.rules)
