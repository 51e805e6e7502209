"""The record that describes one LiteRT builtin, and one call of a builtin."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from litesmith.ir import Op, Type, Value, constant
from litesmith.ir.types import INT32
from litesmith.kernels.passthrough import Passthrough

MAX_RANK = 6  # XNNPACK's limit

# Sets of element types. The integers here are plain, not quantized.
FLOAT = frozenset({"float32"})
SIGNED = FLOAT | {"int32", "int64"}
NUMBERS = SIGNED | {"int8", "uint8", "int16"}
CASTABLE = NUMBERS | {"bool", "uint16", "uint32", "float16", "float64", "complex64"}
ANY_DTYPE = CASTABLE | {"uint64", "bfloat16", "complex128", "string"}

Operands: TypeAlias = Sequence[Value | None]  # None leaves an optional operand out
Options: TypeAlias = Mapping[str, Any]  # by the schema's field names
Arguments: TypeAlias = tuple[Operands, Options]


class Reads(Enum):
    """How much of a builtin in a .tflite source the IR can express."""

    EXACTLY = "IR operators compute the same numbers, so they replace the builtin"
    SHAPES = "IR operators give the right shapes only, so the builtin is passed through"
    NOTHING = "the builtin is passed through, and its results' shapes are not trusted"


class Integers(Enum):
    """How a kernel takes quantized tensors, by where its result's scale comes from."""

    NONE = "it is not run on quantized tensors"
    ANY_SCALE = "the result may have any scale"
    ANY_SCALE_IN_INT8 = "the result may have any scale, but uint8 is not taken"
    WEIGHTED = "the result may have any scale, and the bias's follows from the other operands'"
    SHARED_SCALE = "the operands must be rescaled to the result's scale"
    INTERPOLATES = "the result has the operand's scale, and is rounded to it"
    SELECTS = "the result's elements are among the operand's"


class FixedScale(NamedTuple):
    """The int8 quantization that a kernel always gives its result."""

    scale: float
    zero_point: int


class CallTypes(NamedTuple):
    """What the version of a call may depend on."""

    inputs: Sequence[Type]  # without those that are left out
    result: Type
    options: Options


class Kernel(NamedTuple):
    """Everything that Litesmith knows about one builtin, as the newest LiteRT has it."""

    name: str  # in the schema's BuiltinOperator
    # The IR operator that is written as this builtin: an instance, or a class.
    operator: Op | type[Op] | None = None
    kind: str = ""  # for a class that is a family of operators, the member's `kind`
    also: tuple[Op | type[Op], ...] = ()  # other IR operators that are written as this builtin
    # If another builtin serves the same operator, this one is chosen `when(op, *operands)`.
    when: Callable[..., bool] | None = None

    options_table: str = ""  # the schema's table, without the word Options
    # Maps that table's fields to the operator's attributes, for both writing and reading.
    options: Mapping[str, str] = {}
    # Where that mapping is not enough: `write(op, *operands)` gives the operands in LiteRT's order
    # and the options, and `read(options, *operands)` builds the results from IR operators.
    write: Callable[..., Arguments] | None = None
    read: Callable[..., Value | Sequence[Value]] | None = None
    reads: Reads = Reads.EXACTLY
    is_exact: Callable[[Any], bool] | None = None  # whether `read` is exact for these options
    reads_gaps: bool = False  # `read` accepts None for an omitted operand that is not the last
    fuses_activation: bool = False
    # `intermediates(op)` gives the types of the tensors that only tell the kernel its inner scales.
    intermediates: Callable[..., Sequence[Type]] | None = None

    dtypes: frozenset[str] = FLOAT  # of the operator's first data operand
    max_rank: int = MAX_RANK

    releases: str = ""  # the releases of TensorFlow Lite that introduced versions 1, 2, 3 and so on
    versions: Mapping[str, int] = {}  # by element type; the others need version 1
    versioned_operand: int = 0  # whose element type that is, in LiteRT's order
    version_rule: Callable[[CallTypes], int] | None = None  # for needs other than the element type

    sizing_operands: tuple[int, ...] = ()  # the IR operands whose elements size the result
    is_sized_by_data: bool = False  # even with constant operands, only a run sizes the result
    is_sized_late: bool = False  # only a run sizes the result if the input's shape is dynamic
    is_view: bool = False  # the result is the first operand's memory
    overwrites: int = 0  # the result may reuse the memory of one of this many leading operands

    integers: Integers | FixedScale = Integers.NONE
    hybrid_options: Mapping[str, Any] = {}  # further options for float inputs with integer weights
    int16_options: Mapping[str, Any] = {}  # further options for quantized int16 operands
    float_only: tuple[str, ...] = ()  # "int8", "int16x8" or "uint8", if it does not take those


class Call(NamedTuple):
    """A builtin with its operands in LiteRT's order, and its options."""

    kernel: Kernel
    inputs: Operands
    options: Mapping[str, Any] = {}
    custom_name: str = ""
    custom_options: bytes = b""
    passthrough: Passthrough | None = None  # if set, its record is written in place of the options
    intermediates: Sequence[Value] = ()

    @property
    def name(self) -> str:
        return self.kernel.name


class KeptState(Value):
    """An operand that the kernel overwrites, and that LiteRT keeps from run to run."""


def int32s(numbers: object) -> Value:
    """An attribute as an operand, which is how LiteRT takes most axes and sizes."""
    return constant(numbers, INT32)
