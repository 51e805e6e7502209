"""The optimizers' updates. Each takes the operands' values, and gives those of its variables."""

from __future__ import annotations

from litesmith import ops
from litesmith.formats.lowering_table import LoweringTable
from litesmith.ir import Value

_UPDATES = LoweringTable()


@_UPDATES.add("GradientDescent")
def gradient_descent(x: Value, rate: Value, g: Value) -> list[Value]:
    return [x - g * rate]


@_UPDATES.add("Momentum")
def momentum(
    x: Value, sums: Value, rate: Value, g: Value, decay: Value, *, use_nesterov: bool
) -> list[Value]:
    sums = sums * decay + g
    return [x - (g + sums * decay if use_nesterov else sums) * rate, sums]


@_UPDATES.add("KerasMomentum")
def keras_momentum(
    x: Value, speed: Value, rate: Value, g: Value, decay: Value, *, use_nesterov: bool
) -> list[Value]:
    speed = speed * decay - g * rate
    return [x + (speed * decay - g * rate if use_nesterov else speed), speed]


@_UPDATES.add("Adagrad")
def adagrad(x: Value, squares: Value, rate: Value, g: Value, *, update_slots: bool) -> list[Value]:
    squares = squares + g * g if update_slots else squares
    return [x - g * rate * ops.rsqrt(squares), squares]


@_UPDATES.add("AdagradV2")
def adagrad_with_epsilon(
    x: Value, squares: Value, rate: Value, epsilon: Value, g: Value, *, update_slots: bool
) -> list[Value]:
    squares = squares + g * g if update_slots else squares
    return [x - g * rate / (ops.sqrt(squares) + epsilon), squares]


@_UPDATES.add("Adadelta")
def adadelta(x: Value, squares: Value, steps: Value, *operands: Value) -> list[Value]:
    rate, decay, epsilon, g = operands
    squares = _averaged(squares, g * g, decay)
    step = ops.sqrt(steps + epsilon) * ops.rsqrt(squares + epsilon) * g
    return [x - step * rate, squares, _averaged(steps, step * step, decay)]


@_UPDATES.add("Adam")
def adam(
    x: Value, mean: Value, squares: Value, *operands: Value, use_nesterov: bool
) -> list[Value]:
    mean_power, squares_power, rate, mean_decay, squares_decay, epsilon, g = operands
    rate = rate * ops.sqrt(1 - squares_power) / (1 - mean_power)
    mean = _averaged(mean, g, mean_decay)
    squares = _averaged(squares, g * g, squares_decay)
    direction = _averaged(mean, g, mean_decay) if use_nesterov else mean
    return [x - direction * rate / (ops.sqrt(squares) + epsilon), mean, squares]


@_UPDATES.add("AdamWithAmsgrad")
def amsgrad(x: Value, mean: Value, squares: Value, peak: Value, *operands: Value) -> list[Value]:
    mean_power, squares_power, rate, mean_decay, squares_decay, epsilon, g = operands
    rate = rate * ops.sqrt(1 - squares_power) / (1 - mean_power)
    mean = _averaged(mean, g, mean_decay)
    squares = _averaged(squares, g * g, squares_decay)
    peak = ops.maximum(peak, squares)
    return [x - mean * rate / (ops.sqrt(peak) + epsilon), mean, squares, peak]


@_UPDATES.add("AdaMax")
def adamax(x: Value, mean: Value, peak: Value, *operands: Value) -> list[Value]:
    mean_power, rate, mean_decay, peak_decay, epsilon, g = operands
    mean = _averaged(mean, g, mean_decay)
    peak = ops.maximum(peak * peak_decay, abs(g))
    return [x - rate / (1 - mean_power) * mean / (peak + epsilon), mean, peak]


@_UPDATES.add("RMSProp")
def rmsprop(x: Value, squares: Value, speed: Value, *operands: Value) -> list[Value]:
    rate, decay, speed_decay, epsilon, g = operands
    squares = _averaged(squares, g * g, decay)
    speed = speed * speed_decay + g * rate * ops.rsqrt(squares + epsilon)
    return [x - speed, squares, speed]


@_UPDATES.add("CenteredRMSProp")
def centered_rmsprop(
    x: Value, mean: Value, squares: Value, speed: Value, *operands: Value
) -> list[Value]:
    rate, decay, speed_decay, epsilon, g = operands
    mean = _averaged(mean, g, decay)
    squares = _averaged(squares, g * g, decay)
    speed = speed * speed_decay + g * rate * ops.rsqrt(squares - mean * mean + epsilon)
    return [x - speed, mean, squares, speed]


@_UPDATES.add("Ftrl", "FtrlV2")
def ftrl(
    x: Value, squares: Value, linear: Value, *operands: Value, multiply_linear_by_lr: bool
) -> list[Value]:
    g, rate, l1, l2, *shrinkage, power = operands
    new_squares = squares + g * g
    growth = ops.power(new_squares, -power) - ops.power(squares, -power)
    shrunk = g + x * shrinkage[0] * 2 if shrinkage else g
    quadratic = ops.power(new_squares, -power) / rate + l2 * 2
    change = shrunk - growth / rate * x
    if multiply_linear_by_lr:
        change = change * rate
        quadratic = quadratic * rate
        l1 = l1 * rate
    linear = linear + change
    x = ops.select(abs(linear) > l1, (l1 * ops.sign(linear) - linear) / quadratic, 0)
    return [x, new_squares, linear]


def _averaged(average: Value, new: Value, decay: Value) -> Value:
    return average + (new - average) * (1 - decay)


UPDATES = {
    f"{prefix}{name}": update
    for prefix in ("Apply", "ResourceApply")
    for name, update in _UPDATES.items()
}
