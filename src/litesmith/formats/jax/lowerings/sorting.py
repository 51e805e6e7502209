"""Sorting and ranking. A region says whether one element comes before another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.jax.expressions import Expression as E
from litesmith.formats.jax.expressions import arguments_and_results
from litesmith.formats.jax.lowerings.comparisons import comparable
from litesmith.formats.jax.lowerings.registry import Call, lowers, lowers_custom_call
from litesmith.ir import Value
from litesmith.ir.types import BOOL, INT32
from litesmith.nn.grids import column

MAX_COMPARED = 1024  # elements, of which each is compared with every other


class _Key(NamedTuple):
    name: str  # of what the region computes from the first of its two elements
    is_descending: bool
    compare_type: str


@lowers("sort")
def sort(*operands: Value, node: Call, dimension: int = -1) -> list[Value]:
    """It is always stable."""
    if 0 in operands[0].shape:
        return list(operands)
    return _first_in_order(operands, dimension, ops.size_of(operands[0], dimension), node)


@lowers("chlo.top_k", "mhlo.topk")
def top_k(x: Value, *, k: ops.Size, largest: bool = True) -> list[Value]:
    numbers = ops.cast(x, INT32) if x.dtype == BOOL else x
    values, indices = nn.top_k(numbers, k, largest=largest)
    return [ops.cast(values, x.dtype), indices]


@lowers("stablehlo.dynamic_top_k")
def dynamic_top_k(x: Value, k: Value) -> list[Value]:
    return top_k(x, k=ops.as_size(k))


@lowers("stablehlo.dynamic_approx_top_k")
@lowers_custom_call("ApproxTopK")
def approximate_top_k(
    *operands: Value,
    node: Call,
    reduction_dim: int,
    top_k: int | None = None,
    aggregate_to_topk: bool = True,
    recall_target: float = 1.0,
    reduction_input_size_override: int = -1,
    is_fallback: bool = False,
) -> list[Value]:
    """The answer is exact, as XLA's is on a CPU. After the tensors come their fillers, and k."""
    inputs = operands[: len(node.types)]
    count = ops.as_size(operands[-1]) if top_k is None else top_k
    if not aggregate_to_topk:  # then more candidates than k are wanted
        declared = (node.types[0].shape or ())[reduction_dim]
        require(isinstance(declared, int), "without aggregating, its axis must have a fixed size")
        count = int(declared or 0)
    return _first_in_order(inputs, reduction_dim, count, node)


def _first_in_order(
    operands: Sequence[Value], axis: int, count: ops.Size, node: Call
) -> list[Value]:
    rows = [ops.move_axis(x, axis, -1) for x in operands]
    last = rows[0].rank - 1
    pick = ops.Gather(last, last)
    (major, is_descending), *minor = _keys(rows, node)
    order = None
    for key, is_reversed in reversed(minor):  # a stable sort by each, the least important first
        ranked = key if order is None else pick(key, order)
        ranking = nn.top_k(ranked, ops.size_of(key, -1), largest=is_reversed)[1]
        order = ranking if order is None else pick(order, ranking)
    ranked = major if order is None else pick(major, order)
    values, ranking = nn.top_k(ranked, count, largest=is_descending)
    order = ranking if order is None else pick(order, ranking)
    return [ops.move_axis(values if x is major else pick(x, order), -1, axis) for x in rows]


def _keys(rows: list[Value], node: Call) -> list[tuple[Value, bool]]:
    """Return the numbers to sort by, the most important first, and whether each descends."""
    arguments, (result,) = arguments_and_results(node.regions[0])
    partners = {a.name: b.name for a, b in zip(arguments[::2], arguments[1::2], strict=True)}
    keys = _keys_in(result, partners)
    if keys is None:
        return [(_ranks(rows, node), False)]
    region = replace(node.regions[0], results=[key.name for key in keys])
    numbers = node.lower_region(region, [x for x in rows for _ in range(2)], True)
    sizes = ops.sizes_of(rows[0])
    return [
        (ops.broadcast_to(comparable(x, key.compare_type), sizes), key.is_descending)
        for x, key in zip(numbers, keys, strict=True)
    ]


def _keys_in(test: E, partners: dict[str, str]) -> list[_Key] | None:
    """Match `key(a) < key(b)`, or that with further keys for the ties."""
    match test:
        case E("LT" | "GT", [a, b]) if _mirror(a, b, partners, set()):
            return [_Key(a.name, test.kind == "GT", _compare_type(test))]
        case E("or", [E("LT" | "GT") as first, E("and", [E("EQ") as tie, rest])]):
            if tie.operands == first.operands and _compare_type(tie) == _compare_type(first):
                major, minor = _keys_in(first, partners), _keys_in(rest, partners)
                return major + minor if major and minor else None
    return None


def _compare_type(comparison: E) -> str:
    return str(comparison.node.attributes.get("compare_type", "")) if comparison.node else ""


def _mirror(a: E, b: E, partners: dict[str, str], seen: set[tuple[str, str]]) -> bool:
    """Whether `b` is to the second element what `a` is to the first."""
    if (a.name, b.name) in seen:
        return True
    seen.add((a.name, b.name))
    if a.node is None or b.node is None:
        is_outer = a.name == b.name and a.name not in (*partners, *partners.values())
        return is_outer or partners.get(a.name) == b.name
    if a.kind == "constant":
        return a == b
    is_plain = len(a.node.outputs) == 1 and not a.node.regions
    return (
        is_plain
        and (a.node.op, a.node.attributes, a.node.types)
        == (b.node.op, b.node.attributes, b.node.types)
        and len(a.operands) == len(b.operands)
        and all(_mirror(x, y, partners, seen) for x, y in zip(a.operands, b.operands, strict=True))
    )


def _ranks(rows: list[Value], node: Call) -> Value:
    """For each element, how many come before it."""
    length = rows[0].shape[-1]
    is_short = isinstance(length, int) and length <= MAX_COMPARED
    require(
        is_short, f"with this order, its axis must have a fixed size of {MAX_COMPARED:,} at most"
    )
    pairs = [side for x in rows for side in (ops.expand_dims(x, -2), column(x))]
    sizes = ops.sizes_of(rows[0])
    is_before = ops.broadcast_to(node.map(0, pairs)[0], [*sizes, sizes[-1]])
    return ops.reduce_axes("sum", ops.cast(is_before, INT32), [-1])
