"""Stores the weights of the operations that compute in float32 as float16, int8 or int4."""

from __future__ import annotations

from functools import cache

import numpy as np

from litesmith import ops
from litesmith.analysis.weights import weight_reads
from litesmith.diagnostics.locations import Named, name_of
from litesmith.diagnostics.progress import tracked
from litesmith.ir import Builder, Constant, Graph, Model, Op, Operation, Type, Use, Value, constant
from litesmith.ir.constants import SMALL
from litesmith.ir.rows import mapped
from litesmith.ir.types import FLOAT16, FLOAT32, INT8, UNIT_SCALE
from litesmith.kernels import unwrapped
from litesmith.options import Options
from litesmith.options.recipe import CALIBRATED
from litesmith.quantize.names import mode_of
from litesmith.quantize.weights import int8_weights, largest_in

_INTEGER_MODES = ("dynamic", "int4", *CALIBRATED)


class Shrinker:
    """Weights stay as they are unless all their readers agree, or they would be stored twice."""

    def __init__(self, model: Model, options: Options) -> None:
        self._model = model
        self._recipe = options.recipe
        self._target = options.target
        self._reads = weight_reads(model.graphs.values())
        self._graphs = [part for each in model.graphs.values() for part in each.with_regions()]
        has_one_scale = options.recipe.per_tensor or options.recipe.per_tensor_dense
        self._by_row = options.target.has_dense_scales_by_row and not has_one_scale
        # Each signature gets the same constants, which are then computed and stored once.
        self._int8_weights = cache(int8_weights)
        self._as_float16 = cache(_as_float16)
        self._unscaled = cache(_unscaled)

    def run(self) -> None:
        wanted = {
            x
            for x, uses in self._reads.items()
            if x.dtype == FLOAT32 and all(map(self._takes_integers, uses))
        }
        dense = [x for x, uses in self._reads.items() if any(map(_is_dense, uses))]
        # A table that a dense layer reads too is rounded as that layer's weights, and stored once.
        tied = {origin: x for x in dense for origin in x.origins}
        for graph in self._graphs:
            for operation in tracked(graph.operations(), "quantizing"):
                if isinstance(operation.op, ops.Gather):
                    if isinstance(table := operation.inputs[0], Constant) and table in wanted:
                        partner = next((tied[each] for each in table.origins if each in tied), None)
                        self._shrink_table(graph, operation, table, partner)
                elif (positions := self._weight_positions(operation)) and operation.inputs[
                    1
                ] in wanted:
                    self._shrink_layer(operation, positions)
            self._to_float16(graph)

    def four_bit_matrices(self) -> list[Constant]:
        return [x for x in self._reads if x.dtype == FLOAT32 and self._takes_four_bits(x)]

    def _takes_four_bits(self, x: Constant) -> bool:
        return all(_is_dense(use) and self._mode(use.user) == "int4" for use in self._reads[x])

    def _mode(self, operation: Operation[Op]) -> str:
        return mode_of(operation, self._model, self._recipe)

    def _takes_integers(self, use: Use) -> bool:
        if use.user.op is None or self._mode(use.user) not in _INTEGER_MODES:
            return False
        if isinstance(use.user.op, ops.Gather):
            return use.position == 0
        return use.position in self._weight_positions(use.user)

    def _weight_positions(self, operation: Operation[Op]) -> range:
        """Return the operands that a kernel with a float input takes as integers.

        Depthwise, grouped and transposed convolutions have such kernels too, but XNNPACK does not
        take them, and they are several times slower than float.
        """
        op = unwrapped(operation.op)
        is_fallback = self._mode(operation) in CALIBRATED
        if isinstance(operation.op, ops.Quantized) or (
            is_fallback and not self._target.has_hybrid_kernels
        ):
            return range(0)
        if isinstance(op, ops.SequenceLstm):
            return range(1, 9)
        if isinstance(op, ops.Conv):
            is_grouped = operation.inputs[0].shape[-1] != operation.inputs[1].shape[-1]
            return range(0) if is_grouped else range(1, 2)
        return range(1, 2) if isinstance(op, ops.FullyConnected) else range(0)

    def _shrink_layer(self, layer: Operation[Op], positions: range) -> None:
        new = [self._layer_weights(layer, layer.inputs[position]) for position in positions]
        found = [each for each in new if each is not None]
        if len(found) == len(positions):
            for position, levels in zip(positions, found, strict=True):
                layer.set_operand(position, levels)
            layer.set_operator(ops.Quantized(layer.op))

    def _layer_weights(self, layer: Operation[Op], x: Value) -> Constant | None:
        op = unwrapped(layer.op)
        if not isinstance(x, Constant) or x.dtype != FLOAT32:
            return None
        if isinstance(op, ops.SequenceLstm):
            return self._int8_weights(x, None)
        if not isinstance(op, ops.FullyConnected):
            return self._int8_weights(x, None if self._recipe.per_tensor else 0)
        if self._takes_four_bits(x):
            return self._int4_weights(layer, x)
        return self._int8_weights(x, 0 if self._by_row else None)

    def _int4_weights(self, layer: Operation[Op], x: Constant) -> Constant | None:
        from litesmith.quantize.calibration import Calibration
        from litesmith.quantize.four_bits import four_bit_weights

        calibration = self._model.calibration = self._model.calibration or Calibration()
        known: dict[Constant, Constant | None] = calibration.four_bit_weights
        if x not in known:
            grams = [calibration.grams.get(use.user.result) for use in self._reads[x]]
            seen = [each for each in grams if each is not None]
            known[x] = four_bit_weights(x, np.sum(seen, 0) if seen else None)
        return known[x]

    def _shrink_table(
        self, graph: Graph, gather: Operation[Op], table: Constant, partner: Constant | None
    ) -> None:
        """`partner` is the matrix of a dense layer that holds the same weights."""
        if partner is not None and partner.type.quantization:
            by_row = len(partner.type.quantization.scales) > 1
        else:
            is_precise = self._mode(gather) in ("int16x8", "int4")
            by_row = self._by_row and (partner is not None or is_precise)
        by_row = by_row and gather.op == ops.Gather() and table.rank == 2
        if (levels := self._int8_weights(table, 0 if by_row else None)) is not None:
            self._gather_levels(graph, gather, levels)

    def _gather_levels(self, graph: Graph, gather: Operation[Op], table: Constant) -> None:
        """The kernel takes one scale, so scales by row are looked up beside the rows."""
        quantization = table.type.quantization
        indices = gather.inputs[1]
        assert quantization
        with Builder(graph, Named(f"{name_of(gather.location)}/quantized")) as builder:
            if len(quantization.scales) == 1:
                rows = ops.Quantized(gather.op, INT8, quantization)(table, indices)
                builder.location = gather.location
                reals = ops.Dequantize(quantization)(rows)
            else:
                levels, scales = self._unscaled(table)
                rows = ops.Quantized(gather.op, INT8, UNIT_SCALE)(levels, indices)
                unscaled = ops.Dequantize(UNIT_SCALE)(rows)
                row_scales = gather.op(scales, indices)
                builder.location = gather.location
                reals = unscaled * row_scales
            graph.replace(gather.result, reals)
        graph.erase_unused([gather])

    def _to_float16(self, graph: Graph) -> None:
        if "fp16" not in self._recipe.modes:
            return
        narrowed: dict[Value, Value | None] = {}
        with Builder(graph) as builder:
            for operation in filter(self._takes_float16, graph.operations()):
                builder.location = Named(f"{name_of(operation.location)}/weights")
                for position, x in enumerate(operation.inputs):
                    if not (isinstance(x, Constant) and x.dtype == FLOAT32 and x.size > SMALL):
                        continue
                    if x not in narrowed:
                        readers = [use.user for use in self._reads.get(x, ())]
                        is_agreed = all(map(self._takes_float16, readers))
                        narrow = self._as_float16(x) if is_agreed else None
                        narrowed[x] = None if narrow is None else ops.Widen()(narrow)
                    if (wide := narrowed[x]) is not None:
                        operation.set_operand(position, wide)

    def _takes_float16(self, operation: Operation[Op]) -> bool:
        op = operation.op
        is_fixed = op.is_opaque or isinstance(op, ops.SequenceLstm | ops.Quantized)
        return not is_fixed and self._mode(operation) == "fp16"


def _is_dense(use: Use) -> bool:
    return use.position == 1 and isinstance(unwrapped(use.user.op), ops.FullyConnected)


def _as_float16(x: Constant) -> Constant | None:
    """Zeros may yet be left out, and what is out of range must stay as it is."""
    largest = largest_in(x, None)[0]
    if not 0 < largest <= np.finfo(FLOAT16).max:
        return None
    return Constant(Type(FLOAT16, x.shape), lambda: mapped(x, lambda _, rows: rows.astype(FLOAT16)))


def _unscaled(table: Constant) -> tuple[Constant, Constant]:
    """A table's levels with a unit scale, and a column of its rows' scales."""
    assert table.type.quantization
    levels = Constant(table.type._replace(quantization=UNIT_SCALE), lambda: table.array)
    return levels, constant(np.array(table.type.quantization.scales, FLOAT32)[:, None])
