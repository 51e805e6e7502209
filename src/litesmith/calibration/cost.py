"""What quantizing cost, as it is reported."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Model, Op, Operation, Value
from litesmith.kernels import running_kernel, unwrapped
from litesmith.quantize.integer_kernels import only_selects
from litesmith.quantize.names import layer_name
from litesmith.runtimes.measuring import Deviation, Tensor

MOST_DECIBELS = 150.0  # about what float32 holds; an exact answer would give infinity


class LayerError(NamedTuple):
    """Root mean square errors, over the same of the float values."""

    name: str
    operator: str
    added: float  # beyond that of its inputs
    total: float


@dataclass(frozen=True)
class QuantizationCost:
    """`error` is the worst of `outputs`. `layers` come worst first."""

    samples: int
    error: float
    outputs: dict[str, float]
    layers: list[LayerError]
    kept_float: list[str]
    measured_on: str = "calibration"  # or "held out", or "data"
    cosines: dict[str, float] = field(default_factory=dict)
    decibels: dict[str, float] = field(default_factory=dict)
    top_class: dict[str, float] = field(default_factory=dict)  # only of class scores
    modes: dict[str, str] = field(default_factory=dict)  # of the layers that have their own
    float_reasons: dict[str, str] = field(default_factory=dict)
    # For a language model: the samples' tokens, and the mean KL divergence over them, in nats.
    tokens: int | None = None
    divergence: float | None = None


class OutputFigures(NamedTuple):
    errors: dict[str, float]
    cosines: dict[str, float]
    decibels: dict[str, float]
    top_class: dict[str, float]


def output_figures(model: Model, found: Mapping[Tensor, Deviation]) -> OutputFigures:
    figures = OutputFigures({}, {}, {}, {})
    has_several = len({key for key, _ in found}) > 1
    for (key, output), deviation in found.items():
        name = f"{key}/{output}" if has_several else output
        figures.errors[name] = deviation.error
        if deviation.is_float:
            graph = model.graphs[key]
            figures.cosines[name] = deviation.cosine
            figures.decibels[name] = decibels(deviation.relative_rms)
            if _is_class_scores(graph.outputs[graph.output_names.index(output)]):
                figures.top_class[name] = deviation.agreement
    return figures


def decibels(relative_rms: float) -> float:
    bounded = min(max(relative_rms, 10 ** (-MOST_DECIBELS / 20)), 10 ** (MOST_DECIBELS / 20))
    return -20 * math.log10(bounded)


def _is_class_scores(y: Value) -> bool:
    """Guess by whether a softmax makes it, or a layer that gives one row for each sample."""
    if not y.rank or y.shape[-1] == 1:
        return False
    is_row = y.rank <= 2
    while y.producer and (only_selects(y.producer) or y.op == ops.sigmoid):
        y = y.inputs[0]
    return isinstance(y.op, ops.Softmax | ops.LogSoftmax) or (
        is_row and isinstance(y.op, ops.Weighted)
    )


def layer_errors(
    model: Model, errors: Mapping[Value, float], reported: set[Operation[Op]]
) -> list[LayerError]:
    """`errors` has the relative errors of some results. The others inherit their operands'."""
    totals = dict(errors)
    worst: dict[str, LayerError] = {}
    for operation in (each for graph in model.graphs.values() for each in graph.operations()):
        inherited = max((totals.get(x, 0) for x in operation.inputs), default=0)
        for y in operation.outputs:
            total = totals.setdefault(y, inherited)
            if y in errors and operation in reported:
                kernel = running_kernel(operation.op)
                entry = LayerError(
                    layer_name(operation, model),
                    kernel.name if kernel else unwrapped(operation.op).name,
                    math.sqrt(max(total**2 - inherited**2, 0)),
                    total,
                )
                worst[entry.name] = max(worst.get(entry.name, entry), entry, key=lambda e: e.added)
    return sorted(worst.values(), key=lambda entry: -entry.added)
