"""Activations, losses and fake quantization."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import Value, constant
from litesmith.ir.types import normalize_axis
from litesmith.nn import functions
from litesmith.nn.fake_quantization import fake_quantize, round_symmetrically
from litesmith.ops.operands import integer, require_rank

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805

lower_directly(
    {
        "Relu": ops.relu,
        "Relu6": ops.relu6,
        "Elu": ops.elu,
        "Selu": lambda x: ops.LeakyRelu(SELU_ALPHA)(ops.elu(x)) * SELU_SCALE,
        "Sigmoid": ops.sigmoid,
        "Tanh": ops.tanh,
        "Softplus": functions.softplus,
        "Softsign": lambda x: x / (abs(x) + 1),
        "Softmax": ops.Softmax(),
        "LogSoftmax": ops.LogSoftmax(),
    }
)


@lowers("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float) -> Value:
    return ops.LeakyRelu(alpha)(x)


@lowers("LRN")
def local_response_normalization(x: Value, *, node: Node) -> Value:
    attributes = (node[name] for name in ("depth_radius", "bias", "alpha", "beta"))
    return ops.LocalResponseNormalization(*attributes)(x)


@lowers("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Value, labels: Value) -> list[Value]:
    logits = ops.broadcast_to(logits, ops.BroadcastShapes()(*map(ops.shape_of, (logits, labels))))
    loss = -ops.reduce_axes("sum", labels * ops.LogSoftmax()(logits), [-1])
    return [loss, ops.Softmax()(logits) - labels]


@lowers("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Value, labels: Value) -> list[Value]:
    require_rank(logits, 2, "the logits")
    one, zero = (constant(number, logits.dtype) for number in (1, 0))
    wanted = ops.OneHot(1)(labels, ops.size_of(logits, 1), one, zero)
    loss = -ops.Gather(1, 1)(ops.LogSoftmax()(logits), labels)
    return [loss, ops.Softmax()(logits) - wanted]


@lowers("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quant(x: Value, *bounds: Value, node: Node, num_bits: int, narrow_range: bool) -> Value:
    low, high = bounds or (constant(node["min"]), constant(node["max"]))
    return fake_quantize(x, low, high, num_bits, narrow_range)


@lowers("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    x: Value,
    low: Value,
    high: Value,
    *given: Value,
    node: Node,
    narrow_range: bool,
    signed_input: bool,
    range_given: bool,
) -> Value:
    bits = integer(given[0], "the number of bits") if given else node["num_bits"]
    require(2 <= bits <= 24, "the number of bits must be from 2 to 24")
    half = 1 << (bits - 1)
    levels = (narrow_range - half, half - 1) if signed_input else (0, 2 * half - 1)
    axis = None if node["axis"] == -1 else normalize_axis(node["axis"], x.rank)
    if not range_given:
        others = [each for each in range(x.rank) if each != axis]
        low = ops.reduce_axes("min", x, others)
        high = ops.reduce_axes("max", x, others)
        require(signed_input, "an unsigned range must be given")
    ties_up = not given and node["round_mode"] == "HALF_UP"
    return round_symmetrically(x, low, high, levels, axis or 0, ties_up)
