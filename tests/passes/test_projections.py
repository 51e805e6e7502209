from passes.cases import Table, check
from support.graphs import weights

from litesmith import ops
from litesmith.ir import constant
from litesmith.ops.regions import while_loop
from litesmith.passes import projections

table = Table()
fires = table.fires
misses = table.misses
TYPES = (4, 2, 3), (2, 3)


def dense(x):
    return ops.FullyConnected()(x, weights(3, x.shape[-1]), weights(3))


def recurrent(cell):
    def run(rows, first):
        def step(values):
            return [values[0] + 1, cell(ops.Gather()(rows, values[0]), values[1])]

        return while_loop(lambda values: values[0] < 4, step, [constant(0), first])[1]

    return run


HOISTED = "fully_connected while"
fires("project_whole_sequence", recurrent(lambda x, h: dense(x) + h), *TYPES, after=HOISTED)
misses("project_whole_sequence", recurrent(lambda x, h: dense(x - h)), *TYPES)
side_by_side = recurrent(lambda x, h: dense(ops.concat([x, h], 1)))
fires("separate_input_from_state", side_by_side, *TYPES, after=HOISTED)
misses("separate_input_from_state", recurrent(lambda x, h: dense(ops.concat([h, h], 1))), *TYPES)
fires("bias_into_a_term", lambda x: dense(x) + x + weights(3), after="fully_connected add")
misses("bias_into_a_term", lambda x: dense(x) + x + weights(2, 3))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(projections.rules)
