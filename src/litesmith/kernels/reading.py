"""Reads a builtin of a .tflite source as IR operations.

`options` is the builtin's table in the schema's object form, or None.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import Refusal, require
from litesmith.ir import Op, Value
from litesmith.kernels.kernel import Kernel, Operands, Reads
from litesmith.kernels.schema import ACTIVATIONS

_ACTIVATIONS = {
    ACTIVATIONS["NONE"]: None,
    ACTIVATIONS["RELU"]: ops.relu,
    ACTIVATIONS["RELU6"]: ops.relu6,
    ACTIVATIONS["RELU_N1_TO_1"]: ops.relu_n1_to_1,
}


def read_shapes(kernel: Kernel, options: Any, operands: Operands) -> list[Value]:
    """Build results of the builtin's shapes. Raises Refusal if they are not known."""
    given = list(operands)
    while given and given[-1] is None:
        given.pop()
    is_readable = kernel.reads is not Reads.NOTHING and (kernel.read or kernel.operator)
    has_gaps = None in given and not kernel.reads_gaps
    require(is_readable and not has_gaps, "its result's shape is not known")
    try:
        if kernel.read:
            results = kernel.read(options, *given)
        else:
            results = _by_mapping(kernel, options, given)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Refusal("its options or operands are not the usual ones") from error
    return [results] if isinstance(results, Value) else list(results)


def has_exact_values(kernel: Kernel, options: Any) -> bool:
    """Whether the results of `read_shapes` also have the builtin's values."""
    return _is_exact(kernel, options) and not _activation(options)


def read_exactly(kernel: Kernel, options: Any, operands: Operands) -> list[Value]:
    """Build what the builtin and its activation compute. Raises Refusal if the IR cannot."""
    activation = _activation(options)
    require(_is_exact(kernel, options) and activation in _ACTIVATIONS, "the IR cannot express it")
    results = read_shapes(kernel, options, operands)
    if clamp := _ACTIVATIONS[activation]:
        is_usual = kernel.fuses_activation and results[0].dtype.kind == "f"
        require(is_usual, "its activation is unusual")
        return [clamp(*results)]
    return results


def _is_exact(kernel: Kernel, options: Any) -> bool:
    return kernel.reads is Reads.EXACTLY and (kernel.is_exact is None or kernel.is_exact(options))


def _activation(options: Any) -> int:
    return getattr(options, "fusedActivationFunction", 0)


def _by_mapping(kernel: Kernel, options: Any, operands: Sequence[Any]) -> list[Value]:
    """Apply the kernel's operator, with attributes from the options, or defaults if it has none."""
    operator = kernel.operator
    assert operator is not None
    if isinstance(operator, Op):
        return operator.results(*operands)
    attributes = {"kind": kernel.kind} if kernel.kind else {}
    if options is not None:
        attributes |= {name: getattr(options, field) for field, name in kernel.options.items()}
    return operator(**attributes).results(*operands)
