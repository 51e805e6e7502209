"""Constants, variables, generated tensors, and operators that return their input."""

from __future__ import annotations

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.lowerings.registry import lower_directly, lowers
from litesmith.ir import DType, Value, constant
from litesmith.ir.types import FLOAT32, STRING

lower_directly(
    {
        "Identity RefIdentity Snapshot DeepCopy StopGradient PreventGradient GuaranteeConst "
        "CheckNumerics CheckNumericsV2 EnsureShape PlaceholderWithDefault DebugIdentity "
        "DebugIdentityV2 Print": lambda x, *_: x,
        # A frozen variable's handle is its value.
        "ReadVariableOp": lambda value: value,
        "VarIsInitializedOp IsVariableInitialized": lambda _: constant(True),
        "ZerosLike": lambda x: ops.full_like(x, b"" if x.dtype == STRING else 0),
        "OnesLike": lambda x: ops.full_like(x, 1),
        "Range": ops.Range(),
    }
)


@lowers("Const", "HostConst")
def const(*, value: Value) -> Value:
    return value


@lowers("Fill")
def fill(shape: Value, value: Value) -> Value:
    return ops.broadcast_to(ops.reshape(value, []), shape)


@lowers("Empty")
def empty(shape: Value, *, dtype: DType) -> Value:
    return ops.broadcast_to(constant(0, dtype), shape)


@lowers("LinSpace")
def linspace(start: Value, stop: Value, count: Value) -> Value:
    return nn.linspace(start, stop, ops.as_size(count))


@lowers("RandomUniform")
def random_uniform(shape: Value, *, dtype: DType, seed: int, seed2: int) -> Value:
    # Rounded to fewer bits, a number just below 1 would reach it.
    require(dtype.itemsize >= FLOAT32.itemsize, f"{dtype} is not supported")
    return ops.cast(ops.Random("random_uniform", (seed, seed2))(ops.vector(shape)), dtype)


@lowers("RandomStandardNormal")
def random_normal(shape: Value, *, dtype: DType, seed: int, seed2: int) -> Value:
    return ops.cast(ops.Random("random_standard_normal", (seed, seed2))(ops.vector(shape)), dtype)


@lowers("Multinomial")
def multinomial(
    logits: Value, count: Value, *, output_dtype: DType, seed: int, seed2: int
) -> Value:
    return ops.Multinomial(output_dtype, (seed, seed2))(logits, count)
