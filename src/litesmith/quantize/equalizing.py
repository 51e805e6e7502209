"""Scales for each channel of a layer's input or result.

A tensor has one scale, so a few large channels leave few levels for the rest. Dividing each channel
by a number of its own evens them out, and the weights undo that. Between two layers it costs
nothing, and beside a float operation one multiplication.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from litesmith import ops
from litesmith.ir import Array, Constant, DType, Op, Operation, Value
from litesmith.ir.types import FLOAT32, static
from litesmith.kernels import unwrapped
from litesmith.quantize import layers, noise
from litesmith.quantize.plan import Equalized, Plan, computes_floats, is_dense
from litesmith.quantize.ranges import Range, spanning
from litesmith.quantize.statistics import Statistics

FEWEST_ROWS = 16  # with fewer, a channel's own range is not known well enough
# By how much the noise must shrink. At the interface, it would be the only float operation.
LEAST_GAIN = 2.0
LEAST_GAIN_BETWEEN_LAYERS = 1.2
LEAST_GAIN_AT_INTERFACE = 256.0
MOST_NOISE = 0.02  # of a dense layer, beyond which it rounds its input at run time instead


def equalize(plan: Plan) -> None:
    """It may be called again, after more operations have been left float."""
    chosen = _calibrated_layers(plan)
    uses: Counter[Value] = Counter(
        x for each in plan.operations for x in each.inputs if isinstance(x, Constant)
    )
    readers: dict[tuple[Value, DType], list[Operation[Op]]] = {}
    for layer in chosen:
        # Weights that another operation reads too would be stored twice.
        weights = layer.inputs[1]
        if (
            uses.get(weights) == 1
            and _can_scale_input(layer, plan)
            and layer not in plan.equalized_inputs
        ):
            readers.setdefault((layer.inputs[0], plan.dtypes[layer]), []).append(layer)
    producers = {layer.result: layer for layer in chosen if _can_scale_result(layer, plan)}
    for (x, dtype), group in readers.items():
        producer = producers.get(x)
        is_between = producer and plan.dtypes[producer] == dtype and len(group) == len(x.users)
        gain = LEAST_GAIN_BETWEEN_LAYERS if is_between else _gain_for_input(x, plan)
        ceiling = _ceiling(producer) if producer and is_between else np.inf
        if gain and (found := _equalized_input(plan.statistics[x], group, dtype, gain, ceiling)):
            plan.equalized_inputs.update(dict.fromkeys(group, found))
            if producer and is_between:
                plan.equalized_results[producer] = found
    for y, layer in producers.items():
        is_open = layer not in plan.equalized_results and _ceiling(layer) == np.inf
        if is_open and (gain := _gain_for_result(y, plan)):
            if found := _equalized_result(plan.statistics[y], plan.dtypes[layer], gain):
                plan.equalized_results[layer] = found


def leave_out_noisy_layers(plan: Plan) -> None:
    """Some outliers belong to a few tokens, not channels. Only a scale for each row helps."""
    equalize(plan)
    if plan.target.has_hybrid_kernels and not plan.recipe.wants_integers:
        for layer in filter(is_dense, _calibrated_layers(plan)):
            if activation_noise(layer, plan) > MOST_NOISE:
                plan.leave_float(layer, "its outliers need a scale that is found at run time")


def activation_noise(layer: Operation[Op], plan: Plan) -> float:
    """Estimate the error that rounding its input and its result adds to a layer."""

    def steps(x: Value, equalized: Equalized | None) -> Array | float:
        if equalized:
            return equalized.scales * equalized.encoding.scale
        return spanning(plan.statistics[x].least_error_range, plan.dtypes[layer]).scale

    weights = layers.real_numbers(layer.inputs[1])
    assert weights is not None
    return noise.activation_noise(
        weights,
        layers.output_axis(layer),
        steps(layer.inputs[0], plan.equalized_inputs.get(layer)),
        steps(layer.result, plan.equalized_results.get(layer)),
        plan.statistics[layer.result],
    )


def _calibrated_layers(plan: Plan) -> list[Operation[Op]]:
    return [
        each
        for each in plan.dtypes
        if isinstance(unwrapped(each.op), ops.Weighted) and each not in plan.fully_trained
        if each.inputs[0] in plan.statistics and each.result in plan.statistics
    ]


def _can_scale_input(layer: Operation[Op], plan: Plan) -> bool:
    """Return whether the last axis of the weights is that of the input's channels."""
    x, weights = layer.inputs[:2]
    is_depthwise = isinstance(unwrapped(layer.op), ops.DepthwiseConv)
    has_channels = x.shape[-1] == weights.shape[-1] == plan.statistics[x].channels
    return has_channels and (plan.is_by_channel(layer) or not is_depthwise)


def _can_scale_result(layer: Operation[Op], plan: Plan) -> bool:
    is_two_sided = isinstance(layer.op, ops.Activated) and layer.op.activation == ops.relu_n1_to_1
    return plan.is_by_channel(layer) and not is_two_sided


def _ceiling(layer: Operation[Op]) -> float:
    is_clamped = isinstance(layer.op, ops.Activated) and layer.op.activation == ops.relu6
    return 6 if is_clamped else np.inf


def _gain_for_input(x: Value, plan: Plan) -> float | None:
    """Return the least gain that is worth a multiplication, or None where there can be none."""
    if x.producer in plan.dtypes or x in plan.trained.given:
        return None
    if x.producer and computes_floats(x.producer):
        return LEAST_GAIN
    return None if plan.recipe.wants_integers else LEAST_GAIN_AT_INTERFACE


def _gain_for_result(y: Value, plan: Plan) -> float | None:
    users = y.users
    if any(user in plan.dtypes or isinstance(user.op, ops.Quantize) for user in users):
        return None
    if any(map(computes_floats, users)):
        return LEAST_GAIN
    return None if plan.recipe.wants_integers else LEAST_GAIN_AT_INTERFACE


def _equalized_result(statistics: Statistics, dtype: DType, least_gain: float) -> Equalized | None:
    """Give each channel of a result its own range, if that divides the noise by `least_gain`."""
    magnitudes = _safe_magnitudes(statistics)
    if magnitudes is None:
        return None
    range = Range(-1.0 if statistics.range.low else 0.0, 1.0)
    encoding = spanning(range, dtype)
    error = np.mean(np.square(magnitudes * encoding.scale))
    is_better = error * least_gain < spanning(statistics.range, dtype).scale ** 2
    return Equalized(magnitudes, encoding) if is_better else None


def _equalized_input(
    statistics: Statistics,
    readers: Sequence[Operation[Op]],
    dtype: DType,
    least_gain: float,
    ceiling: float,
) -> Equalized | None:
    """Move part of the channels' spread into the weights of the layers that read them."""
    magnitudes = _safe_magnitudes(statistics)
    if magnitudes is None:
        return None
    margin = _margin(statistics)
    column_squares, largest, taps = _weight_summary(readers)

    def error(choice: Equalized) -> float:
        from_input = choice.encoding.scale**2 * (column_squares @ np.square(choice.scales))
        steps = (largest * choice.scales).max(1) / 127
        from_weights = (np.square(steps) @ taps) * (
            statistics.mean_squares / choice.scales**2
        ).sum()
        return float(from_input + from_weights)

    # The root shares the spread evenly. More would gain on the samples, and lose on other inputs.
    scales = np.sqrt(magnitudes)
    if ceiling < np.inf:
        # The kernel clamps the scaled numbers, so a channel that may reach the clamp gets 1.
        scales = np.sqrt(np.minimum(magnitudes / np.float32(ceiling), 1))
    low = float((statistics.lows / scales).min()) * margin
    high = min(float((statistics.highs / scales).max()) * margin, ceiling)
    best = Equalized(scales, spanning(Range(low, high), dtype))
    plain = Equalized(np.ones(len(magnitudes), FLOAT32), spanning(statistics.range, dtype))
    return best if error(best) * least_gain < error(plain) else None


def _weight_summary(readers: Sequence[Operation[Op]]) -> tuple[Array, Array, Array]:
    """Return each input channel's sum of squared weights, and two arrays by output channel.

    These are the largest weight for each input channel, and the size of the window. A depthwise
    layer has no part in them, since the rounding of its weights does not depend on the scales.
    """
    channels = static(readers[0].inputs[1].shape[-1])
    column_squares = np.zeros(channels)
    largest = [np.zeros((0, channels), FLOAT32)]
    taps = [np.zeros(0)]
    for layer in readers:
        weights = layers.real_numbers(layer.inputs[1])
        assert weights is not None
        windows = np.abs(weights).reshape(len(weights), -1, channels)
        column_squares += np.einsum("owi,owi->i", windows, windows)
        if not isinstance(unwrapped(layer.op), ops.DepthwiseConv):
            largest.append(windows.max(1))
            taps.append(np.full(len(windows), windows.shape[1]))
    return column_squares, np.concatenate(largest), np.concatenate(taps)


def _safe_magnitudes(statistics: Statistics) -> Array | None:
    """Return a bound for each channel that inputs beyond the samples are unlikely to pass."""
    magnitudes = statistics.magnitudes
    if statistics.rows < FEWEST_ROWS or statistics.channels < 2 or not magnitudes.any():
        return None
    floor = np.median(magnitudes[magnitudes > 0])
    widened = np.maximum(magnitudes, floor) * _margin(statistics)
    return np.asarray(widened, FLOAT32)


def _margin(statistics: Statistics) -> float:
    return float(1.1 + 3 / np.sqrt(statistics.rows))
