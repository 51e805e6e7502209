import math

from passes.cases import Table, check, floats
from support.graphs import tensor, weights

from litesmith import ops
from litesmith.ir.types import INT32
from litesmith.passes import activations

TWO = (2, 3), (2, 3)
ROOT_2 = math.sqrt(2)
table = Table()
fires = table.fires
misses = table.misses


def tanh_gelu(x, cubic=0.044715):
    return 0.5 * x * (1 + ops.tanh(math.sqrt(2 / math.pi) * (x + cubic * ops.power(x, 3))))


fires("clamp_as_relu", lambda x: ops.maximum(0, x), after="relu")
fires("clamp_as_relu", lambda x: ops.clip(x, 0, 6), after="relu6")
fires("clamp_as_relu", lambda x: ops.clip(x, -1, 1), after="relu_n1_to_1")
fires("clamp_as_relu", lambda x: ops.maximum(ops.minimum(x, 1), -1), after="relu_n1_to_1")
misses("clamp_as_relu", lambda x: ops.clip(x, -1, 2))
misses("clamp_as_relu", lambda x: ops.clip(x, 1, -1))
misses("clamp_as_relu", lambda x: ops.maximum(x, 0), tensor(3, dtype=INT32))
misses("clamp_as_relu", lambda x: ops.maximum(x, [[[0.0]]]))

fires("leaky_relu", lambda x: ops.maximum(0.2 * x, x), after="leaky_relu")
misses("leaky_relu", lambda x: ops.maximum(2 * x, x))
misses("leaky_relu", lambda x, y: ops.maximum(0.2 * y, x), *TWO)

fires("prelu", lambda x: ops.relu(x) + -weights(3) * ops.relu(-x), after="prelu")
fires("prelu", lambda x: ops.relu(x) + weights(2, 1) * (x - abs(x)) * 0.5, after="prelu")
fires("prelu", lambda x: weights(2, 3) * ops.minimum(x, 0) + ops.relu(x), after="prelu")
fires("prelu", lambda x: ops.relu(x) - 3 * ops.relu(-x), after="leaky_relu")
fires("prelu", lambda x: ops.relu(x) + ops.relu(-x), after="leaky_relu")
misses("prelu", lambda x: weights(3) * ops.relu(-x) - ops.relu(x))
misses("prelu", lambda x: ops.relu(x) - weights(4, 1, 3) * ops.relu(-x))
misses("prelu", lambda x, y: ops.relu(x) - weights(3) * ops.relu(-y), *TWO)

fires("hard_swish", lambda x: x * ops.relu6(x + 3) / 6, after="hard_swish")
fires("hard_swish", lambda x: ops.relu6(x + 3) * (1 / 6) * x, after="hard_swish")
fires("hard_swish", lambda x: x * ops.clip(x / 6 + 0.5, 0, 1), after="hard_swish")
fires("hard_swish", lambda x: x * ops.relu6(x + 3) * 0.167, after="hard_swish mul")
misses("hard_swish", lambda x: x * ops.clip(x * 0.2 + 0.5, 0, 1))
misses("hard_swish", lambda x, y: y * ops.relu6(x + 3) / 6, *TWO)

fires("gelu", lambda x: 0.5 * x * (1 + ops.erf(x / ROOT_2)), after="gelu")
fires("gelu", lambda x: x * (0.5 + 0.5 * ops.erf(x / ROOT_2)), after="gelu")
fires("gelu", lambda x: 0.5 * x * ops.erfc(-x / ROOT_2), after="gelu")
fires("gelu", tanh_gelu, after="gelu_tanh")
misses("gelu", lambda x: 0.5 * x * (1 + ops.erf(x / 1.41)))
misses("gelu", lambda x: 0.5 * x * ops.erfc(x / ROOT_2))
misses("gelu", lambda x: tanh_gelu(x, 0.05))

fires("written_out_sigmoid", lambda x: x / (1 + ops.exp(-ops.tanh(x))), after="tanh logistic mul")
misses("written_out_sigmoid", lambda x: x / (2 + ops.exp(-ops.tanh(x))))
fires("selected_leaky_relu", lambda x: ops.select(x >= 0, x, x * 1.5), after="leaky_relu")
fires("selected_leaky_relu", lambda x: ops.select(x > 0, x, x * floats(1, 2, 3)), after="prelu")
misses("selected_leaky_relu", lambda x: ops.select(x > 1, x, x * 0.5))


@table.each()
def test_rule(case):
    check(case)


def test_every_rule_has_a_case_and_a_near_miss():
    table.assert_covers(activations.rules)
