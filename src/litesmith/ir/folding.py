"""Work that is done before the model runs: on constants, and on sizes that are partly known."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from litesmith.diagnostics.errors import ConversionError, Refusal
from litesmith.diagnostics.locations import Location
from litesmith.ir import dims
from litesmith.ir.constants import KEPT, Constant, constant, is_small
from litesmith.ir.graph import Op, Operation, Value
from litesmith.ir.types import INT32, INT64, Array, DType, Type, static_shape

GROWTH_BUDGET = 1 << 18  # elements that a fold may make from fewer; more stays an operation
MAX_DEFERRED_FOLDS = 32  # bounds both the recursion and the repeated work of a read
_SIZE_TYPES = {INT32, INT64}
OUT_OF_RANGE = "one of its numbers is infinite, or too large for the integer that it must become"


def fold(
    op: Op, inputs: Sequence[Value], types: Sequence[Type], location: Location
) -> list[Value] | None:
    """The results as constants, or None if the operation has to run."""
    if not (op.is_pure and op.folds):
        return None
    constants = [value for value in inputs if isinstance(value, Constant)]
    if len(constants) < len(inputs):
        for type in types:
            if 0 not in type.shape or not type.is_static:
                return None
        return [Constant(t, np.zeros(static_shape(t.shape), t.dtype)) for t in types]
    made = _element_count(types)
    if made is not None:
        read = sum([value.size for value in set(constants)])
        if made > max(read, GROWTH_BUDGET):
            return None
        if max(read, made) > KEPT:
            folds = 1 + sum([value.deferred_folds for value in constants])
            if folds <= MAX_DEFERRED_FOLDS:
                return [
                    Constant(type, partial(_deferred, op, constants, types, index, location), folds)
                    for index, type in enumerate(types)
                ]
    arrays = evaluate(op, [value.array for value in constants], types)
    return [Constant(t.with_shape(a.shape), a) for t, a in zip(types, arrays, strict=True)]


def _element_count(types: Sequence[Type]) -> int | None:
    """How many elements these tensors have in all, or None if a size is dynamic."""
    count = 0
    for type in types:
        if not type.is_static:
            return None
        count += cast(int, type.size)
    return count


def evaluate(op: Op, arrays: Sequence[Array], types: Sequence[Type]) -> list[Array]:
    with np.errstate(all="ignore"):
        try:
            results = _listed(op.evaluate(*arrays))
        except OverflowError as error:
            raise Refusal(OUT_OF_RANGE) from error
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            raise Refusal(f"its constant operands are invalid: {error}") from error
        return [np.asarray(r, type.dtype) for r, type in zip(results, types, strict=True)]


def follow_sizes(operation: Operation[Op]) -> list[Value]:
    """Note what is known of small integer results. Those known in full become constants."""
    outputs = operation.outputs
    for value in outputs:
        if value.dtype not in _SIZE_TYPES or not is_small(value.type):
            return outputs
    if operation.op.folds and not all(value.type.is_static for value in operation.inputs):
        return outputs  # such an operator reads elements, and nobody knows how many there are
    known = operation.op.propagate(*operation.inputs)
    if known is None:
        return outputs
    for value, elements in zip(outputs, _listed(known), strict=True):
        value.known = _without_overflow(np.array(elements, object), value.dtype)
    results = [_as_constant(value) for value in outputs]
    return results if all(isinstance(value, Constant) for value in results) else outputs


def _without_overflow(known: Array, dtype: DType) -> Array:
    """Forget the elements that wrap around in a run, where Python's integers would not."""
    limit = 1 << (8 * dtype.itemsize - 1)
    for index, element in enumerate(known.flat):
        if element is not None and not dims.has_factors_below(element, limit):
            known.flat[index] = None
    return known


def _as_constant(value: Value) -> Value:
    assert value.known is not None
    if all(isinstance(element, int) for element in value.known.flat):
        return constant(value.known, value.dtype)
    return value


def _deferred(
    op: Op, inputs: Sequence[Constant], types: Sequence[Type], index: int, location: Location
) -> Array:
    arrays = [value.array for value in inputs]
    try:
        return evaluate(op, arrays, types)[index]
    except Refusal as refusal:
        raise ConversionError([refusal.at(location, [x.type for x in inputs])]) from None


def _listed(results: Any) -> list[Any]:
    return results if isinstance(results, list) else [results]
