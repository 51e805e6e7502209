"""Branches and loops. A graph among the arguments arrives as a function on values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from litesmith import ops
from litesmith.formats.pytorch.lowerings.promotion import Scalar, as_tensor
from litesmith.formats.pytorch.lowerings.registry import lowers
from litesmith.ir import Value, constant
from litesmith.nn.grids import number
from litesmith.nn.recurrent import scan
from litesmith.ops import regions

Function: TypeAlias = Callable[..., list[Any]]


@lowers("higher_order.cond")
def cond(choice: Scalar, then: Function, otherwise: Function, operands: list[Any]) -> list[Value]:
    return regions.conditional(
        as_tensor(choice), lambda: _tensors(then(*operands)), lambda: _tensors(otherwise(*operands))
    )


@lowers("higher_order.while_loop")
def while_loop(test: Function, body: Function, state: list[Any], others: list[Any]) -> list[Value]:
    initial = _tensors(state)

    def step(old: list[Value]) -> list[Value]:
        pairs = zip(body(*old, *others), old, strict=True)
        return [as_tensor(new, before.dtype) for new, before in pairs]

    return regions.while_loop(lambda old: as_tensor(test(*old, *others)[0]), step, initial)


@lowers("higher_order.scan")
def scan_over(
    body: Function, state: list[Value], sequences: list[Value], others: list[Any]
) -> list[Value]:
    count = len(state)
    blank_rows = [ops.broadcast_to(constant(0, x.dtype), ops.sizes_of(x)[1:]) for x in sequences]
    example_rows = _tensors(body(*state, *blank_rows, *others))[count:]

    def cell(rows: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
        results = _tensors(body(*old, *rows, *others))
        return results[:count], results[count:]

    length = number(ops.size_of(sequences[0], 0))
    final, collected = scan(cell, sequences, state, example_rows, length)
    return [*final, *collected]


@lowers("higher_order.map_impl")
def map_over(body: Function, sequences: list[Value], others: list[Any]) -> list[Value]:
    return scan_over(body, [], sequences, others)


def _tensors(results: Sequence[Scalar]) -> list[Value]:
    return [as_tensor(each) for each in results]
