"""Reductions. A region says how two elements combine."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith import ops
from litesmith.formats.jax.expressions import arguments_and_results
from litesmith.formats.jax.lowerings.registry import Call, lowers
from litesmith.formats.jax.nodes import Region
from litesmith.ir import Constant, DType, Value, constant
from litesmith.ir.types import BOOL, static
from litesmith.nn.grids import arange, number
from litesmith.ops import regions
from litesmith.ops.operands import is_all

_KINDS: dict[str, ops.Reduction] = {"add": "sum", "multiply": "prod"}
_KINDS |= {"maximum": "max", "minimum": "min"}
_KINDS_OF_FLAGS: dict[str, ops.Reduction] = {"or": "any", "add": "any", "maximum": "any"}
_KINDS_OF_FLAGS |= {"and": "all", "multiply": "all", "minimum": "all"}


def reduction_in(region: Region, dtype: DType) -> ops.Reduction | None:
    """Return the plain reduction that a region stands for, if it is one."""
    arguments, results = arguments_and_results(region)
    if len(results) != 1 or results[0].operands not in (arguments, arguments[::-1]):
        return None
    if dtype.kind == "c" and results[0].kind != "add":  # LiteRT has no kernel for the others
        return None
    return (_KINDS_OF_FLAGS if dtype == BOOL else _KINDS).get(results[0].kind)


def is_neutral(start: Value, kind: ops.Reduction) -> bool:
    if kind in ("max", "min"):
        return is_all(start, ops.extremes(start.dtype)[kind == "min"])
    return is_all(start, kind in ("prod", "all"))


@lowers("reduce")
def reduce(*operands: Value, node: Call, dimensions: Sequence[int]) -> list[Value]:
    count = len(operands) // 2
    inputs, starts = node.promoted(operands[:count]), node.promoted(operands[count:])
    kind = reduction_in(node.regions[0], inputs[0].dtype)
    if kind is None:
        return _by_halves(inputs, starts, dimensions, node)
    y = ops.reduce_axes(kind, inputs[0], dimensions)
    return [y] if is_neutral(starts[0], kind) else node.map(0, [starts[0], y])


def _by_halves(
    inputs: list[Value], starts: list[Value], axes: Sequence[int], node: Call
) -> list[Value]:
    """Combine neighbours until one element is left. That keeps their order."""
    kept = [axis for axis in range(inputs[0].rank) if axis not in axes]
    lengths = [*[1] * len(kept), len(axes)]
    rows = [ops.regroup(ops.transpose(x, [*kept, *sorted(axes)]), lengths) for x in inputs]
    sizes = ops.sizes_of(rows[0])[:-1]
    firsts = [ops.broadcast_to(start, [*sizes, 1]) for start in starts]
    rows = [ops.concat([first, row], -1) for first, row in zip(firsts, rows, strict=True)]
    if not isinstance(rows[0].shape[-1], int):
        return [ops.take(y, -1, -1) for y in running_totals(rows, len(kept), node)]
    while (length := static(rows[0].shape[-1])) > 1:
        even = length - length % 2
        pairs = [ops.take(x, -1, ops.Span(side, even, 2)) for side in (0, 1) for x in rows]
        combined = [ops.broadcast_to(y, ops.sizes_of(pairs[0])) for y in node.map(0, pairs)]
        rests = [ops.take(x, -1, ops.Span(even)) for x in rows]
        rows = [ops.concat([y, rest], -1) for y, rest in zip(combined, rests, strict=True)]
    return [ops.squeeze(row, -1) for row in rows]


def running_totals(inputs: list[Value], axis: int, node: Call) -> list[Value]:
    """Combine each element with all before it. Each step doubles how far back a total reaches."""
    length = ops.size_of(inputs[0], axis)
    places = arange(length)

    def step(state: list[Value]) -> list[Value]:
        reach, *totals = state
        earlier = [ops.Gather(axis)(x, ops.maximum(places - reach, 0)) for x in totals]
        has_more = ops.expand_dims(places >= reach, *range(1, inputs[0].rank - axis))
        pairs = zip(node.map(0, [*earlier, *totals]), totals, strict=True)
        return [reach * 2, *(ops.select(has_more, new, old) for new, old in pairs)]

    state = [number(1), *inputs]
    if not isinstance(length, int):
        return regions.while_loop(lambda state: state[0] < length, step, state)[1:]
    for _ in range(max(length - 1, 0).bit_length()):
        state = step(state)
    return state[1:]


@lowers("jax.extreme")
def extreme(x: Value, start: Value, *, node: Call, kind: str, axis: int) -> list[Value]:
    """The greatest or least element along the axis, and its first index."""
    is_maximum = kind == "max"
    numbers = ops.cast(x, node.types[1].dtype) if x.dtype == BOOL else x
    best = ops.reduce_axes("max" if is_maximum else "min", numbers, [axis])
    index = ops.ArgReduce("arg_max" if is_maximum else "arg_min", axis)(numbers)
    if x.dtype != BOOL and not (
        isinstance(start, Constant) and is_neutral(start, "max" if is_maximum else "min")
    ):
        index = ops.select(best > start if is_maximum else best < start, index, 0)
        best = (ops.maximum if is_maximum else ops.minimum)(best, start)
    return [ops.cast(best, x.dtype), ops.cast(index, node.types[1].dtype)]


@lowers("jax.search_sorted")
def search_sorted(boundaries: Value, x: Value, *, node: Call, after_equals: bool) -> Value:
    """NaN comes after every boundary."""
    is_before = (ops.less if after_equals else ops.less_equal)(ops.expand_dims(x, -1), boundaries)
    passed = ops.select(is_before, constant(0), constant(1))
    return ops.cast(ops.reduce_axes("sum", passed, [-1]), node.dtype)


@lowers("map")
def map_(*operands: Value, node: Call, dimensions: Sequence[int]) -> Value:
    return ops.broadcast_to(node.map(0, operands)[0], ops.sizes_of(operands[0]))
