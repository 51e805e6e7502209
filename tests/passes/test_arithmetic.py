import numpy as np
from passes.cases import Table, check, floats
from support.graphs import tensor, weights

from litesmith import ops
from litesmith.ir.types import BOOL, FLOAT32, INT8, INT32, INT64
from litesmith.passes import arithmetic

TWO = (2, 3), (2, 3)
table = Table()
fires = table.fires
misses = table.misses


def casts(*dtypes):
    def function(x):
        for dtype in dtypes:
            x = ops.Cast(dtype)(x)
        return x

    return function


fires("constant_to_the_right", lambda x: 2 * x, after="mul")
misses("constant_to_the_right", lambda x: 2 - x)

fires("implicit_broadcast", lambda x: x + np.full((2, 3), 2, FLOAT32), after="add")
fires("implicit_broadcast", lambda x, y: x + ops.broadcast_to(y, [2, 3]), (2, 3), (3,), after="add")
fires("implicit_broadcast", lambda x, y: x * ops.Tile()(y, [2, 1]), (2, 3), (1, 3), after="mul")
misses("implicit_broadcast", lambda x, y: x * ops.Tile()(y, [2, 1]), (4, 3), (2, 3))
misses("implicit_broadcast", lambda x: x + np.full((2, 3), 2, FLOAT32), (3,))
misses("implicit_broadcast", lambda x: x * floats(0, -0.0, 0))

fires("neutral_operand", lambda x: (x + 0) * 1 / 1, after="")
fires("neutral_operand", lambda x: ops.power(x, 1), after="")
fires("neutral_operand", lambda x: (x & True) | False, tensor(3, dtype=BOOL), after="")
misses("neutral_operand", lambda x: x + np.zeros((1, 1, 1), FLOAT32))
misses("neutral_operand", lambda x: 0 - x)

fires("subtract_constant", lambda x: x - weights(3), after="add")
misses("subtract_constant", lambda x: x - 2, tensor(3, dtype=INT32))

fires("add_negative", lambda x, y: -x + y, *TWO, after="sub")
misses("add_negative", lambda x, y: -x - y, *TWO)

fires("as_square", lambda x: x * x, after="square")
fires("as_square", lambda x: ops.power(x, 2), after="square")
misses("as_square", lambda x: ops.power(x, np.full((1, 1, 1), 2, FLOAT32)))

fires("square_of_difference", lambda x, y: ops.square(x - y), *TWO, after="squared_difference")
misses("square_of_difference", lambda x, y: [ops.square(x - y), x - y], *TWO)

fires("reciprocal_root", lambda x: 1 / ops.sqrt(abs(x) + 1), after="abs add rsqrt")
misses("reciprocal_root", lambda x: 2 / ops.sqrt(abs(x) + 1))

fires("undone_twice", lambda x: ops.neg(-x), after="")
misses("undone_twice", lambda x: -abs(x))

fires("done_twice", lambda x: ops.floor(ops.floor(x)), after="floor")
misses("done_twice", lambda x: ops.floor(abs(x)))

fires("settled_select", lambda x, y: ops.select(np.array(False), x, y), *TWO, after="")
fires("settled_select", lambda x, y: ops.select(y > 0, x, x), *TWO, after="")
misses("settled_select", lambda x, y: ops.select(np.array(True), x, y), (3,), (2, 3))
misses("settled_select", lambda x, y: ops.select(np.array([True, False, True]), x, y), *TWO)

fires("merge_casts", casts(INT64, INT32), tensor(3, dtype=INT32), after="")
fires("merge_casts", casts(INT32, FLOAT32), tensor(3, dtype=BOOL), after="cast")
misses("merge_casts", casts(BOOL, FLOAT32))
misses("merge_casts", casts(INT8, INT32), tensor(3, dtype=INT32))
misses("merge_casts", casts(FLOAT32, INT32), tensor(3, dtype=INT32))

fires("same_twice", lambda x: ops.maximum(-x, -x), after="neg")
misses("same_twice", lambda x: ops.maximum(x, -x))

WHOLE = tensor(2, 3, dtype="int32")
fires("negated_comparison", lambda x: ~ops.equal(x, 0), after="not_equal")
fires("negated_comparison", lambda x: ~(x < 1), WHOLE, after="greater_equal")
misses("negated_comparison", lambda x: ~(x < 1))
fires("select_by_negation", lambda x: ops.select(~(x < 1), x, 2), after="less select")
misses("select_by_negation", lambda x: ops.select(x < 1, x, 2))
fires("simple_power", lambda x: ops.power(abs(x) + 1, -0.5), after="abs add rsqrt")
misses("simple_power", lambda x: ops.power(abs(x) + 1, 0.25))
fires("infinite_bound", lambda x: -ops.maximum(x, -np.inf), after="neg")
misses("infinite_bound", lambda x: ops.maximum(x, -1e30))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(arithmetic.rules)
