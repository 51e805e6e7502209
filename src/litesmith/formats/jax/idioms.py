"""Finds the functions that JAX writes as several operations, and makes one node of each.

These are the ones that cannot wait for the optimizer's rules: a size must keep its symbol while the
model is read, and a region or an `expm1` is gone once it is lowered. The new node's operator has
the prefix `jax.`, and the nodes that it replaces are no longer needed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from litesmith.formats.jax.expressions import Expression as E
from litesmith.formats.jax.expressions import arguments_and_results
from litesmith.formats.jax.lowerings.reductions import reduction_in
from litesmith.formats.jax.nodes import Node, Region
from litesmith.ir import Constant
from litesmith.ir.types import BOOL, is_integer

MAX_BOUNDARIES = 64  # that each element is compared with, instead of a search


class Idiom(NamedTuple):
    op: str
    operands: list[E]
    attributes: dict[str, Any] = {}  # noqa: RUF012 (a tuple's default, which nobody changes)


def with_idioms(region: Region, producers: dict[str, Node] | None = None) -> Region:
    producers = {} if producers is None else producers
    nodes = []
    for node in region.nodes:
        node.regions = [with_idioms(inner, producers) for inner in node.regions]
        producers.update(dict.fromkeys(node.outputs, node))
        for find in _FINDERS.get(node.op, ()):
            if idiom := find(E(node.name, producers)):
                inputs = [operand.name for operand in idiom.operands]
                node = replace(node, op=idiom.op, inputs=inputs, attributes=idiom.attributes)
                node.regions = []
                producers.update(dict.fromkeys(node.outputs, node))
                break
        nodes.append(node)
    return Region(region.arguments, nodes, region.results)


def _floor_divide(root: E) -> Idiom | None:
    """The truncated quotient, less one if the signs differ and something remains."""
    match root.operands:
        case [
            E("and", [E("NE", [E("sign", [a]), sign]), E("NE", [E("remainder", [b, c]), zero])]),
            E("subtract", [same, one]),
            E("divide", [x, y]) as quotient,
        ] if (a, b, c, same) == (x, x, y, quotient) and zero == 0 and one == 1:
            if root.dtype is not None and is_integer(root.dtype) and _is_sign_of(y, sign):
                return Idiom("jax.floor_divide", [x, y])
    return None


def _is_sign_of(y: E, sign: E) -> bool:
    while sign.kind.endswith("broadcast_in_dim") and y.kind == sign.kind:
        y, sign = y.operands[0], sign.operands[0]
        if y.node is None or y.node.types[0][1]:  # only a scalar broadcasts in just one way
            return False
    return (sign.kind == "sign" and sign.operands[0] == y) or (sign == 1 and (y.number or 0) > 0)


def _elu(root: E) -> Idiom | None:
    match root.operands:
        case [E("GT", [x, zero]), same, negative] if same == x and zero == 0:
            alpha = 1.0
            if negative.kind == "multiply" and (factor := negative.operands[0].number) is not None:
                alpha, negative = factor, negative.operands[1]
            match negative:
                case E("exponential_minus_one", [E("select", [E("GT", [a, b]), c, d])]):
                    if a == x == d and b == 0 == c:
                        return Idiom("jax.elu", [x], {"alpha": alpha})
    return None


def _softplus(root: E) -> Idiom | None:
    """`logaddexp(x, 0)`, whose first choice is for NaN."""
    match root.operands:
        case [
            E("NE", [E("subtract", [x, zero]) as gap, same_gap]),
            E("add", terms),
            E("add", [E("maximum", [a, b]), E("log_plus_one", [E("exponential", [exponent])])]),
        ] if (same_gap, a) == (gap, x) and terms == [x, 0] and zero == 0 == b:
            match exponent:
                case E("negate", [E("abs", [inner])]) if inner == gap:
                    return Idiom("jax.softplus", [x])
    return None


def _index_of_extreme(root: E) -> Idiom | None:
    """A reduction of numbers and their indices that keeps the first best pair."""
    node = root.node
    assert node
    if len(node.inputs) != 4 or len(node.attributes["dimensions"]) != 1:
        return None
    (axis,) = node.attributes["dimensions"]
    x, indices, start, first_index = root.operands
    if not indices.node or indices.node.attributes.get("iota_dimension") != axis:
        return None
    (a, i, b, j), (value, index) = arguments_and_results(node.regions[0], root.producers)
    match value, index:
        case (
            E("select", [better, kept, other]),
            E("select", [E("or", [again, E("and", [E("EQ", tied), E("LT", order)])]), *picks]),
        ) if [kept, other] == tied == [a, b] and order == picks == [i, j] and again == better:
            if better.kind == "or" and better.operands[1].kind == "NE":
                if better.operands[1].operands == [a, a]:
                    better = better.operands[0]
            if better.kind in ("GT", "LT") and better.operands == [a, b] and first_index == 0:
                kind = "max" if better.kind == "GT" else "min"
                if root.dtype != BOOL or start == int(kind == "min"):
                    return Idiom("jax.extreme", [x, start], {"kind": kind, "axis": axis})
    return None


def _dynamic_slice(root: E) -> Idiom | None:
    """With dynamic sizes, JAX clamps the starts itself and adds the sizes to them."""
    match root.operands:
        case [
            x,
            E("clamp", [low, starts, E("subtract", [shape, sizes])]) as first,
            E("add", [same_first, same_sizes]),
            steps,
        ] if (same_first, same_sizes) == (first, sizes) and _is_all(low, 0) and _is_all(steps, 1):
            return Idiom("jax.dynamic_slice", [x, starts, sizes, shape])
    return None


def _is_all(vector: E, number: int) -> bool:
    parts = vector.operands if vector.kind == "concatenate" else [vector]
    return all(part == number for part in parts)


def _gather_or_nan(root: E) -> Idiom | None:
    """`jnp.take`, which gives NaN for an index that is out of range."""
    is_valid, rows, filler = root.operands
    if rows.kind != "gather" or not math.isnan(filler.number or 0):
        return None
    assert rows.node
    match is_valid.operands:
        case [E("reduce", [E("and", [E("GE", [a, zero]), E("LE", [b, last])]), start]) as test, *_]:
            x, indices = rows.operands
            is_guard = (
                is_valid.kind.endswith("broadcast_in_dim") and a == indices == b and zero == 0
            )
            assert test.node
            is_all = start == 1 and reduction_in(test.node.regions[0], BOOL) == "all"
            if is_guard and is_all and last.number is not None:
                attributes = {"last_index": int(last.number), "gather": rows.node.attributes}
                return Idiom("jax.gather_or_nan", [x, indices, is_valid], attributes)
    return None


def _search_sorted(root: E) -> Idiom | None:
    """`jnp.searchsorted` among a few constants: a loop that halves [low, high) for each element."""
    (result,) = root.operands
    loop = result.node
    if loop is None or result.kind != "while" or loop.outputs[4:] != [result.name]:
        return None
    table, x, first_step, first_low, first_high = result.operands
    boundaries = table.node.attributes.get("value") if table.node else None
    if not isinstance(boundaries, Constant) or boundaries.shape != (first_high.number,):
        return None
    if boundaries.size > MAX_BOUNDARIES:
        return None
    is_sorted = (boundaries.array[:-1] <= boundaries.array[1:]).all()
    (_, _, step, _, _), (test,) = arguments_and_results(loop.regions[0], root.producers)
    steps = boundaries.size.bit_length()
    if not (is_sorted and first_step == 0 == first_low and test.operands == [step, steps]):
        return None
    arguments, results = arguments_and_results(loop.regions[1], root.producers)
    numbers, query, step, low, high = arguments
    match results:
        case [
            *same,
            E("add", counted),
            E("select", [E("LT" | "LE", [a, b]) as goes_left, *lower]),
            E("select", [again, E("add", [base, E("divide", [width, two])]) as middle, upper]),
        ] if (same, counted, lower) == ([numbers, query], [step, 1], [low, middle]):
            is_halving = (
                (again, base, upper) == (goes_left, low, high) and two == 2 and test.kind == "LT"
            )
            if is_halving and width.kind == "subtract" and width.operands == [high, low]:
                if _before_tidying(a) == query and _is_element(_before_tidying(b), numbers, middle):
                    attributes = {"after_equals": goes_left.kind == "LT"}
                    return Idiom("jax.search_sorted", [table, x], attributes)
    return None


def _before_tidying(x: E) -> E:
    """Before it orders floats, JAX gives all zeros one sign, and all NaN."""
    match x:
        case E("select", [E("NE", [a, b]), _, E("select", [E("EQ", [c, zero]), also_zero, d])]):
            if a == b == c == d and zero == 0 == also_zero:
                return a
    return x


def _is_element(x: E, vector: E, index: E) -> bool:
    x = x.operands[0] if x.kind.endswith("reshape") else x
    match x:
        case E("gather", [source, indices]) if indices.kind.endswith("broadcast_in_dim"):
            return source == vector and indices.operands[0] == index
    return False


_FINDERS: dict[str, list[Callable[[E], Idiom | None]]] = {
    "stablehlo.select": [_floor_divide, _elu, _softplus, _gather_or_nan],
    "stablehlo.real_dynamic_slice": [_dynamic_slice],
    "stablehlo.convert": [_search_sorted],
    "stablehlo.reduce": [_index_of_extreme],
}
