import pytest
from support import graphs

from litesmith import ops
from litesmith.diagnostics.locations import UNKNOWN
from litesmith.ir import Operation, Value
from litesmith.ir.invariants import BrokenGraph, check_invariants


def erase(first, second):
    first.is_erased = True


def read_a_stranger(first, second):
    first.inputs[0] = Value(first.result.type)


def make_a_cycle(first, second):
    first.inputs[0].users.clear()
    first.set_operand(0, second.result)


def forget_a_user(first, second):
    first.result.users.clear()


def keep_a_dead_user(first, second):
    Operation(ops.neg, [first.result], [first.result.type], UNKNOWN)


def mark_another_shape(first, second):
    second.result.type = graphs.tensor(3, 2)


def misfit(first, second):
    second.op = ops.Transpose((0,))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (erase, "was erased"),
        (read_a_stranger, "not defined before it"),
        (make_a_cycle, "not defined before it"),
        (forget_a_user, "missing from its operand's users"),
        (keep_a_dead_user, "dead but still counts"),
        (mark_another_shape, r"gives float32\[2,3\] but is marked float32\[3,2\]"),
        (misfit, "do not fit"),
    ],
)
def test_damage_is_found(damage, message):
    graph = graphs.build(lambda x: ops.exp(abs(x)), (2, 3))
    damage(*graph.operations())
    with pytest.raises(BrokenGraph, match=message):
        check_invariants(graph)
