"""Where a tensor's scale may come from: the source's own quantization, or calibration."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from litesmith import ops
from litesmith.ir import Constant, DType, Graph, Op, Operation, Value
from litesmith.ir.types import FLOAT32
from litesmith.kernels import Integers, unwrapped
from litesmith.quantize import masks
from litesmith.quantize.groups import Groups
from litesmith.quantize.integer_kernels import data_operands, integers_of, only_selects
from litesmith.quantize.ranges import INT16, Encoding, Range, spanning
from litesmith.quantize.saturation import needed_range
from litesmith.quantize.statistics import Statistics

HEADROOM = 1.5  # for int16, whose levels are plenty, against inputs beyond those seen


class TrainedScales:
    """What the source says, through pairs of Quantize and Dequantize."""

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self.given: dict[Value, Encoding] = {}  # every element is one of these levels already
        self.demanded: dict[Value, Encoding] = {}  # every reader rounds it to these levels
        for graph in graphs:
            for operation in graph.operations():
                self._pass_on_given(operation)
            for operation in reversed(graph.operations()):
                self._find_demands(operation.outputs)
            self._find_demands(graph.inputs)

    def _pass_on_given(self, operation: Operation[Op]) -> None:
        op = operation.op
        if isinstance(op, ops.Dequantize):
            source = operation.inputs[0]
            if len(op.quantization.scales) == 1 and source.type.quantization == op.quantization:
                self.given[operation.result] = Encoding(source.dtype, op.quantization)
        elif self.given and only_selects(operation):
            encodings = {self.given.get(x) for x in data_operands(operation)}
            if len(encodings) == 1 and (encoding := encodings.pop()):
                self.given.update(dict.fromkeys(operation.outputs, encoding))

    def _find_demands(self, values: Iterable[Value]) -> None:
        for x in values:
            if x.dtype == FLOAT32:
                readers = [user for user in x.users if not isinstance(user.op, ops.ShapeOf)]
                demands = set(map(self._demand_of, readers))
                if len(demands) == 1 and (demand := demands.pop()):
                    self.demanded[x] = demand

    def _demand_of(self, user: Operation[Op]) -> Encoding | None:
        op = user.op
        if isinstance(op, ops.Quantize):
            return Encoding(op.dtype, op.quantization) if len(op.quantization.scales) == 1 else None
        if op is None or not self.demanded or not only_selects(user):
            return None
        demands = {self.demanded.get(y) for y in user.outputs if y.users}
        return demands.pop() if len(demands) == 1 else None


class MeasuredScales:
    """What calibration found. Tensors that must share a scale form a group."""

    def __init__(
        self,
        graphs: Sequence[Graph],
        statistics: Mapping[Value, Statistics],
        default_range: Range | None,
        clips_masks: bool,
    ) -> None:
        self.statistics = statistics
        self._default_range = default_range
        self._outputs = {y for graph in graphs for y in graph.outputs}
        self.masks = masks.masked_ranges(graphs, statistics) if clips_masks else {}
        self._groups: Groups[Value] = Groups()
        self._encodings: dict[tuple[Value, DType], Encoding | None] = {}

    def share(self, values: Sequence[Value]) -> None:
        self._groups.join(values)

    def share_around(self, operation: Operation[Op]) -> None:
        if only_selects(operation) or integers_of(operation) is Integers.INTERPOLATES:
            # A clamp's bound may lie far outside the data, and saturating it does no harm.
            is_clamp = operation.op in (ops.maximum, ops.minimum)
            operands = data_operands(operation)
            kept = [x for x in operands if not (is_clamp and isinstance(x, Constant))]
            self.share([*operation.outputs, *kept])

    def encoding(self, x: Value, dtype: DType) -> Encoding | None:
        key = self._groups.leader(x), dtype
        if key not in self._encodings:
            self._encodings[key] = self._group_encoding(self._groups.members(x), dtype)
        return self._encodings[key]

    def _group_encoding(self, members: Sequence[Value], dtype: DType) -> Encoding | None:
        # Clipping pays only for feature maps. A user reads an output's extremes, such as the best
        # score, and in a transformer the rare large numbers carry much of the meaning.
        is_inner = self._outputs.isdisjoint(members)
        may_clip = dtype != INT16 and is_inner and any(map(_is_feature_map, members))
        ranges = [found for x in members if (found := self._range(x, may_clip))]
        if not any(x in self.statistics for x in members):
            if self._default_range is None:
                return None
            ranges.append(self._default_range)
        margin = HEADROOM if dtype == INT16 else 1
        low = min(each.low for each in ranges)
        high = max(each.high for each in ranges)
        return spanning(Range(low * margin, high * margin), dtype)

    def _range(self, x: Value, may_clip: bool) -> Range | None:
        if isinstance(x, Constant):
            return constant_range(x, self.masks.get(x))
        if x in self.masks:
            return self.masks[x]
        if found := self.statistics.get(x):
            measured = found.least_error_range if may_clip else found.range
            return needed_range(x, measured, self.statistics)
        return None


def _is_feature_map(x: Value) -> bool:
    """Return whether a convolution makes it or reads it."""
    neighbours = (x.op, *(user.op for user in x.users))
    return any(op and isinstance(unwrapped(op), ops.Convolution) for op in neighbours)


def constant_range(x: Constant, limit: Range | None = None) -> Range:
    array = x.array
    finite = np.isfinite(array)
    low = float(array.min(initial=0, where=finite))
    high = float(array.max(initial=0, where=finite))
    return Range(low, high) if limit is None else Range(limit.low, high)
