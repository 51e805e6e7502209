"""Computes in int32 what is proven to fit, since ONNX counts in int64 and LiteRT in int32.

Before:  cast(cast(shape_of(x), int64)[0] * 4, int32)
After:   shape_of(x)[0] * 4, if some tensor has at least four times that many elements
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from litesmith import ops
from litesmith.ir import Builder, Constant, Graph, Op, Operation, Value
from litesmith.ir.types import INT32, INT32_MAX, INT64
from litesmith.ops.operands import Movement
from litesmith.passes.integer_bounds import IntegerBounds
from litesmith.rewrite import Outcome, RuleSet
from litesmith.targets.target import Target

rules = RuleSet()

_CASTS = (ops.Cast, ops.SaturatingCast)
_WRAPPING = (ops.add, ops.sub, ops.mul, ops.neg)
MAX_TRUNCATED_DEPTH = 4
_NARROWABLE = (Movement, ops.Select, ops.Elementwise, ops.Range, ops.Reduce, ops.Cumsum)


@rules.add_for_graph
def narrow_integers(graph: Graph, *, target: Target) -> Iterator[dict[Value, Value]]:
    """int64 work that fits is done in int32, where that adds no casts or int64 has no kernel."""
    operations = [each for each in graph.operations() if _works_on_int64(each)]
    if not operations:
        return
    bounds = IntegerBounds(graph)
    for group in _connected([each for each in operations if _fits(each, bounds)]):
        lacks_kernel = any(target.missing_dtype(each) is not None for each in group)
        if lacks_kernel or _added_casts(group) <= 0:
            yield _in_int32(group)


@rules.add_for_graph
def expand_saturating_casts(graph: Graph) -> Iterator[dict[Value, Value]]:
    """A saturating cast is a plain one, after a clip on each side that the operand may pass."""
    casts = [each for each in graph.operations() if isinstance(each.op, ops.SaturatingCast)]
    if not casts:
        return
    bounds = IntegerBounds(graph)
    for cast, (low, high) in [(cast, bounds[cast.inputs[0]]) for cast in casts]:
        Builder.current().location = cast.location
        (x,) = cast.inputs
        if low < -INT32_MAX - 1:
            x = ops.maximum(x, -INT32_MAX)
        if high > INT32_MAX:
            x = ops.minimum(x, INT32_MAX)
        yield {cast.result: _as_int32(x)}


@rules.add(ops.Cast)
def truncate_first(root: Operation[ops.Cast], x: Value) -> Outcome:
    """The lower 32 bits of a sum or product need only the lower 32 bits of its terms."""
    is_arithmetic = x.dtype == INT64 and x.op in _WRAPPING
    return _truncated(x, MAX_TRUNCATED_DEPTH) if root.op.dtype == INT32 and is_arithmetic else None


def _truncated(x: Value, depth: int) -> Value | None:
    """`x` in int32, if it is computed from constants and int32 values alone."""
    if isinstance(x, Constant) or _is_widened(x):
        return _as_int32(x)
    if not depth or x.op is None or x.op not in _WRAPPING or x.is_shared:
        return None
    terms = [term for each in x.inputs if (term := _truncated(each, depth - 1)) is not None]
    return x.op(*terms) if len(terms) == len(x.inputs) else None


def _data(operation: Operation[Op]) -> list[Value]:
    return [operation.inputs[index] for index in operation.op.data_operands(operation.inputs)]


def _works_on_int64(operation: Operation[Op]) -> bool:
    return isinstance(operation.op, _NARROWABLE) and _data(operation)[0].dtype == INT64


def _fits(operation: Operation[Op], bounds: IntegerBounds) -> bool:
    """Whether the operation can work in int32, because its data and results always fit."""
    data = _data(operation)
    if all(isinstance(x, Constant) for x in data):
        return False  # such as rows from a large table, which would be stored a second time
    if isinstance(operation.op, ops.Range):
        # The kernel adds the step to the distance between the ends.
        low, high = bounds[operation.result]
        if high - low + bounds[data[2]].magnitude - 1 > INT32_MAX:
            return False
    results = [x for x in operation.outputs if x.dtype == INT64]
    return all(bounds[x].fits_int32 for x in (*data, *results))


def _connected(operations: Sequence[Operation[Op]]) -> Iterator[list[Operation[Op]]]:
    """Groups of operations that share int64 values, each in the order given."""
    position = {operation: index for index, operation in enumerate(operations)}
    unvisited = set(operations)
    seen: set[Value] = set()
    groups = []
    for start in operations:
        if start not in unvisited:
            continue
        unvisited.remove(start)
        group = [start]
        for operation in group:
            for x in _wide_values([operation]):
                if x in seen:
                    continue
                for neighbour in (x.producer, *x.users):
                    if neighbour in unvisited:
                        unvisited.remove(neighbour)
                        group.append(neighbour)
                seen.add(x)
        groups.append(sorted(group, key=position.__getitem__))
    return iter(groups)


def _wide_values(group: Sequence[Operation[Op]]) -> list[Value]:
    """The int64 values that the group reads or computes, apart from constants."""
    values = dict.fromkeys(x for each in group for x in (*_data(each), *each.outputs))
    return [x for x in values if x.dtype == INT64 and not isinstance(x, Constant)]


def _added_casts(group: Sequence[Operation[Op]]) -> int:
    """How many more casts there would be with this group in int32. Fewer is negative."""
    members = set(group)
    added = 0
    for x in _wide_values(group):
        stays_wide = any(not (user in members or isinstance(user.op, _CASTS)) for user in x.users)
        narrowing_casts = [user for user in x.users if _narrows(user)]
        if x.producer in members:
            added -= len(narrowing_casts)
            if stays_wide:
                added += 1  # a cast back to int64
        elif isinstance(x.op, ops.Cast):
            if x.inputs[0].dtype != INT32:
                added += 1  # a cast to int32
            if not stays_wide:
                added -= 1  # the cast to int64 goes
        elif not narrowing_casts:
            added += 1  # a cast to int32
    return added


def _narrows(operation: Operation[Op]) -> bool:
    return isinstance(operation.op, _CASTS) and operation.result.dtype == INT32


def _in_int32(group: Sequence[Operation[Op]]) -> dict[Value, Value]:
    """Replacements for the values that the rest of the graph reads from this group."""
    builder = Builder.current()
    narrow: dict[Value, Value] = {}
    replacements: dict[Value, Value] = {}
    for operation in group:
        builder.location = operation.location
        operands = list(operation.inputs)
        for index in operation.op.data_operands(operands):
            x = operands[index]
            operands[index] = narrow[x] if x in narrow else _as_int32(x)
        for old, new in zip(operation.outputs, operation.op.results(*operands), strict=True):
            if not isinstance(new, Constant):  # later operations were typed with the old symbols
                new.refine_shape(old.shape)
                new.known = old.known
            narrow[old] = new
            replacements[old] = ops.cast(new, old.dtype)
    for x in _wide_values(group):
        for user in list(x.users):
            if isinstance(user.op, _CASTS) and (x in narrow or _is_widened(x)):
                builder.location = user.location
                source = narrow[x] if x in narrow else _as_int32(x)
                replacements[user.result] = ops.cast(source, user.result.dtype)
    return replacements


def _is_widened(x: Value) -> bool:
    return isinstance(x.op, ops.Cast) and x.inputs[0].dtype == INT32


def _as_int32(x: Value) -> Value:
    """`x` cast to int32, skipping a cast from another integer type that made it."""
    is_cast_from_integers = isinstance(x.op, ops.Cast) and x.inputs[0].dtype.kind in "biu"
    return ops.cast(x.inputs[0] if is_cast_from_integers else x, INT32)
