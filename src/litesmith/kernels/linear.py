"""Matrix products, the LSTM and the Fourier transform."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.ir import Op, Type, Value, dims
from litesmith.ir.types import FLOAT32, INT4, INT8, static
from litesmith.kernels.kernel import Arguments, CallTypes, Integers, KeptState, Kernel, Reads
from litesmith.kernels.schema import ACTIVATIONS
from litesmith.kernels.versions import is_hybrid, is_per_channel
from litesmith.ops.operands import is_all


def apply_weights(
    op: ops.Weighted, x: Value, weights: Value, bias: Value | None, *rest: Value
) -> Value:
    """Apply `op` to the operands, with a bias of zeros if the file leaves it out."""
    if bias is None:
        return op.without_bias(x, weights, *rest)
    return op(x, weights, bias, *rest)


def _write_fully_connected(op: Op, x: Value, weights: Value, bias: Value) -> Arguments:
    keeps_axes = x.rank != 2 and not isinstance(op, ops.FlatFullyConnected)
    return [x, weights, None if is_all(bias, 0) else bias], {"keepNumDims": keeps_axes}


def _read_fully_connected(
    options: Any, x: Value, weights: Value, bias: Value | None = None
) -> Value:
    require(not (options and options.weightsFormat), "its weights are shuffled")
    if not (options and options.keepNumDims):
        x = ops.reshape(x, [-1, static(weights.shape[1])])
    return apply_weights(ops.FullyConnected(), x, weights, bias)


def _fully_connected_version(call: CallTypes) -> int:
    if is_hybrid(call):
        # LiteRT gives no version to four-bit weights with float inputs. They count as scales by
        # channel, the newest hybrid form, so that older runtimes refuse them.
        weights = call.inputs[1]
        return 12 if is_per_channel(weights) or weights.dtype == INT4 else 9
    return 5 if call.options.get("keepNumDims") else 1


def _write_lstm(op: ops.SequenceLstm, x: Value, *parameters: Value) -> Arguments:
    weights = parameters[:8]
    biases = parameters[8:]
    shape = (x.shape[1], weights[0].shape[0])
    cell_dtype = np.dtype(np.int16) if op.cell else x.dtype
    states = [
        KeptState(Type(x.dtype, shape, op.hidden)),
        KeptState(Type(cell_dtype, shape, op.cell)),
    ]
    peepholes = [None] * 3
    projection = [None] * 2
    layer_norms = [None] * 4
    options = {"fusedActivationFunction": ACTIVATIONS["TANH"], "timeMajor": True}
    return [x, *weights, *peepholes, *biases, *projection, *states, *layer_norms], options


def _lstm_intermediates(op: ops.SequenceLstm) -> list[Type]:
    """The integer kernel wants five. The first four are the gates', which only layer norms use."""
    if op.hidden is None:
        return []
    return [*[Type(FLOAT32, (0,))] * 4, Type(INT8, (0,), op.hidden)]


def _read_lstm(options: Any, *operands: Value | None) -> Value:
    x = operands[0]
    recurrent = operands[8]
    state = operands[18]
    if x is None or recurrent is None or state is None or (x.rank, recurrent.rank) != (3, 2):
        raise Refusal("its operands are not the usual ones")
    batch = x.shape[1] if options and options.timeMajor else x.shape[0]
    dims.unify(batch * recurrent.shape[1], state.type.size, "the sizes of the batch and its state")
    return ops.BroadcastTo()(0.0, ops.vector([*ops.sizes_of(x)[:2], ops.size_of(recurrent, 1)]))


KERNELS = [
    Kernel(
        "BATCH_MATMUL",
        ops.MatMul,
        options_table="BatchMatMul",
        options={"adjX": "transpose_x", "adjY": "transpose_y"},
        max_rank=5,
        releases="2.3 2.3 2.4 2.5",
        versions={"int8": 2, "int16": 3},
        integers=Integers.ANY_SCALE_IN_INT8,
    ),
    Kernel(
        "FULLY_CONNECTED",
        ops.FullyConnected,
        also=(ops.FlatFullyConnected,),
        options_table="FullyConnected",
        write=_write_fully_connected,
        read=_read_fully_connected,
        fuses_activation=True,
        releases="1.5 1.10 1.14 1.14 2.0 2.1 2.3 2.3 2.3 2.11 2.15 2.17 2.18 2.21",
        versions={"int8": 4, "int16": 7},
        version_rule=_fully_connected_version,
        integers=Integers.WEIGHTED,
        hybrid_options={"asymmetricQuantizeInputs": True},
    ),
    Kernel("RFFT2D", ops.Rfft2d, reads=Reads.NOTHING, releases="2.5"),
    Kernel(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        ops.SequenceLstm,
        options_table="UnidirectionalSequenceLSTM",
        write=_write_lstm,
        intermediates=_lstm_intermediates,
        read=_read_lstm,
        reads=Reads.SHAPES,
        reads_gaps=True,
        releases="1.13.1 1.14 2.3 2.12",
        version_rule=lambda call: 3 if is_hybrid(call) else 1,
        integers=Integers.ANY_SCALE_IN_INT8,
        float_only=("int16x8",),
        hybrid_options={"asymmetricQuantizeInputs": True},
    ),
]
