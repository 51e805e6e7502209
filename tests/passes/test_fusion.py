from pathlib import Path

from passes.cases import Table, check
from support.graphs import weights

from litesmith import ops, passes, targets

TWO = (2, 3), (2, 3)
table = Table()
fires = table.fires
misses = table.misses


def conv(x):
    return ops.Conv((1, 1), (1, 1), "same")(x, weights(2, 3, 3, 2), weights(2))


fires("fuse_activation", lambda x, y: ops.relu(x + y), *TWO, after="add+relu")
fires("fuse_activation", lambda x, y: ops.clip(x * y, -1, 1), *TWO, after="mul+relu_n1_to_1")
fires("fuse_activation", lambda x: ops.relu6(conv(x)), (1, 4, 4, 2), after="conv+relu6")
misses("fuse_activation", lambda x, y: [ops.relu(x + y), x + y], *TWO)
misses("fuse_activation", lambda x, y: ops.relu(ops.maximum(x, y)), *TWO)

fires("reshape_without_sizes", lambda x: ops.expand_dims(x, 1), ("n", "h"), after="expand_dims")
fires("reshape_without_sizes", lambda x: ops.squeeze(x, 1), ("n", 1, "h"), after="squeeze")
misses("reshape_without_sizes", lambda x: ops.reshape(x, ops.sizes_of(x)[::-1]), ("n", "h"))


def on_rows(width):
    return lambda x: ops.FullyConnected()(
        ops.reshape(x, [-1, width]), weights(2, width), weights(2)
    )


fires("flatten_in_kernel", on_rows(4), ("n", 3, 4), after="fully_connected")
misses("flatten_in_kernel", on_rows(12), ("n", 3, 4))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(targets.FUSING_RULES)


def test_every_module_of_rules_has_its_tests():
    modules = {rule.rewrite.__module__.rpartition(".")[2] for rule in passes.RULES}
    assert {f"test_{name}.py" for name in modules} <= {
        p.name for p in Path(__file__).parent.iterdir()
    }
