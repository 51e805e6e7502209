"""Functions that read and check the operands of an operator."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from litesmith.diagnostics.errors import Misfit, Refusal, Unsettled, require
from litesmith.ir import Array, Constant, Dim, Op, Value, dims
from litesmith.ir.constants import SMALL, is_small, known_elements
from litesmith.ir.types import dtype_name, is_integer, normalize_axis, static


class Movement(Op):
    """An operator that only moves elements, so that its kernel also moves symbolic sizes."""

    def propagate(self, *operands: Value) -> Any:
        data = operands if self.data_positions is None else operands[:1]
        controls = [x.array for x in operands[len(data) :] if isinstance(x, Constant)]
        if len(data) + len(controls) < len(operands) or not all(is_small(x.type) for x in data):
            return None
        try:
            return self.evaluate(*map(known_elements, data), *controls)
        except IndexError as error:
            raise Refusal(str(error)) from None


def array_of(value: Value, what: str) -> Array:
    """A constant's array. `what` names the operand in the refusal if it is not a constant."""
    if not isinstance(value, Constant):
        raise Unsettled(f"{what} must be a constant, but is computed while the model runs")
    return value.array


def integers(value: Value, what: str) -> list[int]:
    require_integers(value, what)
    return [int(element) for element in array_of(value, what).flat]


def integer(value: Value, what: str) -> int:
    if value.type.size != 1:
        raise Refusal(f"{what} must be one number, not {value.type}")
    return integers(value, what)[0]


def axis_of(value: Value, rank: int) -> int:
    return normalize_axis(integer(value, "the axis"), rank)


def axes_of(value: Value, rank: int) -> tuple[int, ...]:
    return tuple(sorted({normalize_axis(axis, rank) for axis in integers(value, "the axes")}))


def elements(value: Value, what: str, count: int | None = None) -> list[Dim | None]:
    """What is known of each element of a short integer tensor."""
    require_integers(value, what)
    if isinstance(value, Constant) and value.size <= SMALL and count in (None, value.size):
        known: list[Dim | None] = value.array.ravel().tolist()
        return known
    length = static(value.type.size, f"the length of {what}")
    require(length <= SMALL, f"{what} has {length} elements, which is too many")
    require(count in (None, length), f"{what} must have {count} elements, not {length}")
    return list(known_elements(value).flat)


def sizes_in(value: Value, what: str, count: int | None = None) -> tuple[Dim, ...]:
    """The sizes that a short integer tensor holds, with a new symbol for each unknown one."""
    sizes = tuple(dims.fresh() if size is None else size for size in elements(value, what, count))
    require(all(size >= 0 for size in sizes if isinstance(size, int)), f"{what} is negative")
    return sizes


def scalar(value: Value) -> float | None:
    """The number that a constant holds in its one element."""
    if isinstance(value, Constant) and value.size == 1 and value.dtype.kind in "fiu":
        return float(value.array.flat[0])
    return None


def is_all(value: Value, number: float) -> bool:
    """Whether the value is a constant whose every element is this number."""
    if not isinstance(value, Constant):
        return False
    array = value.array
    return not array.size or bool(array.flat[0] == number and (array == number).all())


def require_integers(value: Value, what: str) -> None:
    if not is_integer(value.dtype):
        raise Refusal(f"{what} must be integers, not {value.type}")


def require_rank(value: Value, rank: int, what: str = "the input") -> None:
    if value.rank != rank:
        raise Misfit(f"{what} must have rank {rank}, but is {value.type}")


def require_same_dtype(values: Sequence[Value]) -> None:
    for value in values[1:]:
        if value.dtype != values[0].dtype:
            names = " and ".join(dtype_name(x.dtype) for x in (values[0], value))
            raise Refusal(f"operands must have one element type, but are {names}")


def require_positive(numbers: Iterable[int], what: str) -> None:
    if min(numbers, default=1) <= 0:
        raise Refusal(f"{what} must be positive")


def replaced(shape: Sequence[Dim], axis: int, *sizes: Dim) -> tuple[Dim, ...]:
    """The shape with one axis replaced by any number of sizes."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def has_other_readers(x: Value) -> bool:
    """Whether the value has several users, apart from those that read only its shape."""
    readers = (user for user in x.users if not (user.op and user.op.name == "shape_of"))
    return len(list(islice(readers, 2))) > 1
