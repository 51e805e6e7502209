"""For --max-error: the order in which layers step back to more accurate modes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Constant, Op, Operation
from litesmith.ir.constants import LARGE
from litesmith.kernels import unwrapped
from litesmith.quantize import equalizing, layers, noise
from litesmith.quantize.names import layer_name, mode_of
from litesmith.quantize.plan import Plan
from litesmith.quantize.ranges import ACTIVATION_TYPES, spanning

# The modes after each, from the smallest file to the most accurate.
_LADDERS = {
    "int4": ("dynamic", "fp16", "float"),
    "int8": ("dynamic", "fp16", "float"),
    "int16x8": ("fp16", "float"),
    "dynamic": ("fp16", "float"),
    "fp16": ("float",),
}
_INT16_GAIN = 256.0**2  # by how much less noise its activations have


class Step(NamedTuple):
    noise: float  # an estimate of the error that the layer has before this step
    layer: str
    mode: str


def steps_back(plan: Plan) -> list[Step]:
    """Return every step, those from the noisiest choices first."""
    steps = [step for operation in plan.operations for step in _steps_of(operation, plan)]
    return sorted(steps, key=lambda step: -step.noise)


def _steps_of(operation: Operation[Op], plan: Plan) -> Iterator[Step]:
    mode = mode_of(operation, plan.model, plan.recipe)
    name = layer_name(operation, plan.model)
    has_weights = any(isinstance(x, Constant) and x.size >= LARGE for x in operation.inputs)
    is_integer = operation in plan.dtypes and operation not in plan.fully_trained
    if mode == "float" or not (has_weights or is_integer):
        return
    before = float("inf")
    for later in _ladder(mode, has_weights, plan):
        before = min(before, _noise(operation, mode, plan))  # which keeps a layer's steps in order
        yield Step(before, name, later)
        mode = later


def _ladder(mode: str, has_weights: bool, plan: Plan) -> list[str]:
    wider = ["int16x8"] if mode == "int8" else []
    if plan.recipe.is_integer_only:
        return wider
    if not has_weights:
        return ["float"]
    if mode in ACTIVATION_TYPES and not plan.target.has_hybrid_kernels:
        return [*wider, "float"]
    has_float16 = "float16" in plan.target.narrow_weights
    return [each for each in _LADDERS[mode] if each != "fp16" or has_float16]


def _noise(operation: Operation[Op], mode: str, plan: Plan) -> float:
    y = plan.statistics.get(operation.result)
    if y is None:
        return 0.0
    is_static = mode in ACTIVATION_TYPES and operation in plan.dtypes
    gain = _INT16_GAIN if mode == "int16x8" and plan.recipe.mode != mode else 1
    if not isinstance(unwrapped(operation.op), ops.Weighted):
        step = spanning(y.range, plan.dtypes.get(operation, ACTIVATION_TYPES["int8"])).scale
        return noise.rounding_noise(step, y) / (_INT16_GAIN if mode == "fp16" else gain)
    x = plan.statistics.get(operation.inputs[0])
    weights = layers.real_numbers(operation.inputs[1])
    if x is None or weights is None:
        return 0.0
    total = noise.weight_noise(weights, layers.output_axis(operation), mode, x, y)
    return total + (equalizing.activation_noise(operation, plan) / gain if is_static else 0)
