"""How one runtime differs from what the kernels' records say of the newest LiteRT."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from litesmith import ops
from litesmith.diagnostics.problems import ErrorCode
from litesmith.ir import DType, Op, Operation, Value
from litesmith.ir.types import dtype_name
from litesmith.kernels import kernel_for, kernel_named
from litesmith.kernels.kernel import FLOAT, MAX_RANK
from litesmith.program import Operator
from litesmith.rewrite import Rule

T = TypeVar("T")


class Target(NamedTuple):
    """The defaults describe the newest LiteRT. Tables are keyed by the builtins' names."""

    name: str
    title: str
    rules: Sequence[Rule] = ()  # for the legalize pass, which tries them before the common ones
    optimizing_rules: Sequence[Rule] = ()  # for the optimize pass
    layer_rules: Sequence[Rule] = ()  # they write layers out in the form that the runtime needs
    axis_rules: Sequence[Rule] = ()  # they give its operators the ranks that it needs
    final_rules: Sequence[Rule] = ()  # they work around its faults, once nothing else will change

    max_rank: int = MAX_RANK  # of every kernel that `max_ranks` does not list
    max_ranks: Mapping[str, int] = {}
    dtypes: Mapping[str, frozenset[str]] = {}
    # Why the runtime cannot run an operator of the finished program, or "" if it can.
    unsupported_reason: Callable[[Operator], str] | None = None
    # The same for an operator that it would run, but wrongly or not to the end.
    fault_reason: Callable[[Operator], str] | None = None
    error_code: ErrorCode = ErrorCode.UNKNOWN  # for those errors
    caveat: str = ""  # a warning for every conversion

    is_accelerator: bool = False  # it is a delegate: LiteRT's CPU kernels can run what it cannot
    has_int64: bool = True  # if not, inputs and outputs of that type become int32
    is_static: bool = False  # every size must be fixed
    reads_offsets: bool = True  # it finds weights that lie outside the flatbuffer
    is_embedded: bool = False  # flash and arena are scarce: they are planned, and have a budget
    # The bytes of each buffer that a kernel takes from the arena while it runs.
    scratch_sizes: Callable[[Operator], Sequence[int]] = lambda _: ()
    reuses_operands: bool = True  # its planner or XNNPACK may write over an operand

    narrow_weights: tuple[str, ...] = ("float16", "int4")  # types that its DEQUANTIZE widens
    unfused: tuple[str, ...] = ()  # the builtins whose activation must stay an operator
    has_approximate_sqrt: bool = True  # in XNNPACK
    rescales_in_relu6: bool = True  # the integer result may have another scale than the operand
    has_uint8_kernels: bool = True
    has_hybrid_kernels: bool = True  # for float inputs with int8 weights
    dequantizes_by_channel: bool = True  # DEQUANTIZE reads more than the first scale
    has_dense_scales_by_row: bool = True  # in the hybrid FULLY_CONNECTED kernel
    # The --quantize modes that run slower than float, each with the reason.
    slow_modes: Mapping[str, str] = {"int16x8": "XNNPACK has no kernels for it"}
    # For "int8", "int16x8" and "uint8", further builtins that do not take those integers.
    float_only: Mapping[str, str] = {}

    def max_rank_of(self, op: Op, operands: Sequence[Value] = ()) -> int:
        kernel = kernel_for(op, operands)
        if kernel is None:
            return self.max_rank
        return self.max_ranks.get(kernel.name) or min(kernel.max_rank, self.max_rank)

    def dtypes_of(self, op: Op, operands: Sequence[Value] = ()) -> frozenset[str]:
        """The element types that the kernel takes. Without a kernel, rules expand float32 only."""
        kernel = kernel_for(op, operands)
        return FLOAT if kernel is None else self.dtypes.get(kernel.name, kernel.dtypes)

    def missing_dtype(self, operation: Operation[Op]) -> DType | None:
        """The element type for which this operation has no kernel, if any."""
        op = operation.op
        operands = operation.inputs
        if op.is_opaque or op.regions or isinstance(op, ops.Quantized) or not operands:
            return None
        dtype = operands[op.data_operands(operands)[0]].dtype
        available = self.dtypes_of(op, operands)
        if dtype_name(dtype) not in available:
            return dtype
        if isinstance(op, ops.Cast) and dtype_name(op.dtype) not in available:
            return op.dtype
        return None

    def lacks_integer_kernel(self, builtin: str, mode: str) -> bool:
        is_listed = builtin in self.float_only.get(mode, "").split()
        return is_listed or mode in kernel_named(builtin).float_only


def by_name(table: Mapping[str, T]) -> dict[str, T]:
    """Expand a table whose keys each list several names."""
    return {name: entry for names, entry in table.items() for name in names.split()}


def dtype_sets(table: Mapping[str, str]) -> dict[str, frozenset[str]]:
    return {name: frozenset(dtypes.split()) for name, dtypes in by_name(table).items()}
