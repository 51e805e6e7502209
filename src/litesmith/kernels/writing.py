"""Writes an IR operation as a call of a builtin."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.stages import BUG_HINT
from litesmith.ir import Op, Value
from litesmith.kernels.kernel import Call
from litesmith.kernels.passthrough import Passthrough
from litesmith.kernels.schema import ACTIVATIONS
from litesmith.kernels.table import KERNELS, kernel_for, kernel_named


def call_for(op: Op, operands: Sequence[Value]) -> Call:
    """The builtin call for an operator. Raises Refusal if no kernel's record names it."""
    if kernel := kernel_for(op, operands):
        if kernel.write:
            types = kernel.intermediates(op) if kernel.intermediates else ()
            return Call(kernel, *kernel.write(op, *operands), intermediates=list(map(Value, types)))
        options = {field: getattr(op, attribute) for field, attribute in kernel.options.items()}
        return Call(kernel, operands, options)
    match op:
        case ops.Activated():
            activation = ACTIVATIONS[op.activation.name.upper()]
            return _with_options(call_for(op.op, operands), fusedActivationFunction=activation)
        case ops.Quantized():
            return _quantized(op, operands)
        case ops.Copy():
            return _copy(*operands)
        case Passthrough():
            return _passthrough(op, *operands)
        case ops.Opaque():
            assert op.custom_options is not None, "a graph with problems is never written"
            return Call(KERNELS["CUSTOM"], operands, {}, op.kind, op.custom_options)
    raise Refusal(f"LiteRT has no kernel for the operator '{op.name}'", BUG_HINT)


def _with_options(call: Call, **options: object) -> Call:
    return call._replace(options={**call.options, **options})


def _quantized(op: ops.Quantized, operands: Sequence[Value]) -> Call:
    call = call_for(op.op, operands)
    if op.quantization is None:
        return _with_options(call, **call.kernel.hybrid_options)
    if op.dtype.name == "int16":
        return _with_options(call, **call.kernel.int16_options)
    return call


def _copy(x: Value) -> Call:
    """Copy by max(x, x) or a concatenation of one part, whose results always get new memory."""
    if x.dtype.kind in "fi" or x.dtype.name == "uint8":
        return call_for(ops.maximum, [x, x])
    require(x.rank, f"LiteRT would overwrite a {x.type} that it still needs")
    return call_for(ops.Concat(0), [x])


def _passthrough(op: Passthrough, _token: Value, *operands: Value) -> Call:
    given = iter(operands)
    inputs = [None if index < 0 else next(given) for index in op.record.inputs]
    options = vars(op.record.builtinOptions) if op.record.builtinOptions else {}
    custom_name = op.kind if op.builtin == "CUSTOM" else ""
    return Call(kernel_named(op.builtin), inputs, options, custom_name, passthrough=op)
