import pytest
from support import graphs

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.ir import Constant
from litesmith.ir.invariants import BrokenGraph
from litesmith.rewrite import Driver, Miss, RuleSet


def only(rewrite):
    rules = RuleSet()
    rules.add(ops.neg)(rewrite)
    return rules


def test_a_rule_may_not_change_the_type():
    with pytest.raises(BrokenGraph, match=r"turned float32\[2,3\] into float32\[6\]"):
        graphs.optimize(graphs.build(ops.neg, (2, 3)), rules=only(lambda _, x: ops.reshape(x, [6])))


def test_a_miss_leaves_nothing_behind():
    def hesitate(root, x):
        ops.exp(x)
        return Miss("not this time")

    graph = graphs.build(ops.neg, (2,))
    assert not graphs.optimize(graph, rules=only(hesitate))
    assert len(graph.inputs[0].users) == 1


def test_every_refusal_is_collected_once():
    def refuse(root, x):
        raise Refusal("out of reach")

    driver = Driver(only(refuse))
    driver.run(graphs.build(lambda x: -abs(-x), (2,)))
    found = [(problem.message, problem.operands) for problem in driver.problems]
    assert found == [("out of reach", ("float32[2]",))] * 2


def test_operations_that_become_equal_are_shared():
    graph = graphs.build(lambda x: [ops.exp(ops.tanh(x + 0)), ops.exp(ops.tanh(x))], (2,))
    graphs.optimize(graph)
    assert graphs.operators(graph) == ["tanh", "exp"]


def test_operands_that_become_constant_are_folded():
    graph = graphs.build(lambda x: ops.select(True, graphs.constant([4.0]), x) * 2, (1,))
    graphs.optimize(graph)
    assert isinstance(graph.outputs[0], Constant)
    assert graph.outputs[0].array.tolist() == [8]


def test_rules_that_undo_each_other_come_to_an_end():
    rules = RuleSet()

    @rules.add_for_graph
    def swap(graph):
        (y,) = graph.outputs
        yield {y: ops.add(*y.inputs[::-1])}

    graph = graphs.build(ops.add, (2,), (2,))
    Driver(rules).run(graph)
    assert graphs.operators(graph) == ["add"]
