from passes.cases import Table, check
from support.graphs import tensor

from litesmith import ops
from litesmith.ir import constant
from litesmith.ir.types import BOOL
from litesmith.ops.regions import conditional, while_loop
from litesmith.passes import loops

table = Table()
fires = table.fires
misses = table.misses


def thrice(step, *state):
    def advance(values):
        return [values[0] + 1, *step(*values[1:])]

    return while_loop(lambda values: values[0] < 3, advance, [constant(0), *state])[1:]


def choice(x, truth):
    return conditional(truth, lambda: [-x, x * 2], lambda: [abs(x), x * 3])


CHOICE = (2, 3), tensor(dtype=BOOL)
fires("simplify_loop", lambda x: thrice(lambda a, b: [a + b, b], x, -x), after="neg while")
fires("simplify_loop", lambda x: thrice(lambda a, b: [-a, a + b], x, -x)[0], after="while")
misses("simplify_loop", lambda x: thrice(lambda a, b: [b, a + b], x, -x)[0])
fires("simplify_conditional", lambda x, p: choice(x, p)[0], *CHOICE, after="if")
misses("simplify_conditional", choice, *CHOICE)
fires("whole_update", lambda x: ops.UpdateSlice()(x, -x, [0, 0]), after="neg")
misses("whole_update", lambda x: ops.UpdateSlice()(x, ops.take(-x, 0, ops.Span(1)), [0, 0]))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(loops.rules)
