"""A plan says which operations run on integers, with which scales, and why the others do not."""

from __future__ import annotations

from typing import NamedTuple

from litesmith import ops
from litesmith.ir import Array, DType, Model, Op, Operation, Value
from litesmith.ir.types import FLOAT32
from litesmith.options import Options
from litesmith.quantize.ranges import INT16, Encoding, Range
from litesmith.quantize.scales import MeasuredScales, TrainedScales


class Equalized(NamedTuple):
    """The integers stand for x / `scales`, with a scale for each channel."""

    scales: Array
    encoding: Encoding


class Encodings(NamedTuple):
    """Those of one operation's data operands, by position, and that of its results."""

    operands: dict[int, Encoding]
    result: Encoding


class Plan:
    """`planning.make_plan` fills it in, step by step."""

    def __init__(self, model: Model, options: Options) -> None:
        self.model = model
        self.recipe = recipe = options.recipe
        self.target = options.target
        self.graphs = [part for each in model.graphs.values() for part in each.with_regions()]
        self.operations = [x for g in self.graphs for x in g.operations() if computes_floats(x)]
        self.statistics = model.calibration.statistics if model.calibration else {}
        self.trained = TrainedScales(self.graphs)
        self.measured = MeasuredScales(
            self.graphs,
            self.statistics,
            Range(*recipe.default_range) if recipe.default_range else None,
            clips_masks=recipe.is_integer_only,
        )
        # The operations that run on integers, with their type. The source gives all scales of some.
        self.dtypes: dict[Operation[Op], DType] = {}
        self.fully_trained: set[Operation[Op]] = set()
        self.reasons: dict[Operation[Op], str] = {}
        self.equalized_inputs: dict[Operation[Op], Equalized] = {}
        self.equalized_results: dict[Operation[Op], Equalized] = {}
        self.input_means: dict[Operation[Op], Array] = {}  # of layers, by channel
        self.cell_scales: dict[Operation[Op], float] = {}  # of fused LSTMs
        self.encodings: dict[Operation[Op], Encodings] = {}
        # The values that are made as integers: by those operations, or by variables and regions.
        self.made: dict[Value, Encoding] = {}

    @property
    def has_ranges(self) -> bool:
        return bool(self.statistics or self.recipe.default_range)

    def leave_float(self, operation: Operation[Op], reason: str) -> None:
        self.dtypes.pop(operation, None)
        self.equalized_inputs.pop(operation, None)
        self.equalized_results.pop(operation, None)
        self.reasons.setdefault(operation, reason)

    def exact_encoding(self, x: Value, dtype: DType) -> Encoding | None:
        """Return the encoding that holds a value without further rounding, if there is one."""
        return _in_type(self.made.get(x) or self.trained.given.get(x), dtype)

    def demanded_encoding(self, x: Value, dtype: DType) -> Encoding | None:
        return _in_type(self.trained.demanded.get(x), dtype)

    def encoding(self, x: Value, dtype: DType) -> Encoding | None:
        known = self.exact_encoding(x, dtype) or self.demanded_encoding(x, dtype)
        return known or self.measured.encoding(x, dtype)

    def is_by_channel(self, layer: Operation[Op]) -> bool:
        """Return whether a layer's weights get a scale for each output channel."""
        if self.recipe.per_tensor_dense and is_dense(layer):
            return False
        is_int16_dense = self.dtypes[layer] == INT16 and is_dense(layer)
        is_refused = is_int16_dense and not self.target.has_dense_scales_by_row
        return not (self.recipe.per_tensor or is_refused)


def computes_floats(operation: Operation[Op]) -> bool:
    """Conversions, variables, loops and branches only hand numbers on, and do not count."""
    op = operation.op
    if op is None or op.regions:
        return False
    if isinstance(op, ops.Quantize | ops.Dequantize | ops.ReadVariable):
        return False
    return any(y.dtype == FLOAT32 for y in operation.outputs)


def is_dense(operation: Operation[Op]) -> bool:
    op = operation.op
    return isinstance(op.op if isinstance(op, ops.Activated) else op, ops.FullyConnected)


def _in_type(encoding: Encoding | None, dtype: DType) -> Encoding | None:
    if encoding is None or encoding.dtype.itemsize != dtype.itemsize:
        return None
    return encoding.as_type(dtype)
