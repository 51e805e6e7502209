"""Builds loops and conditionals from Python functions, which may read any outer value.

A function is first traced into a scratch graph. Closing the trace turns the outer values that it
read into arguments, and hoists a loop's invariant operations out of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.locations import UNKNOWN
from litesmith.ir import Builder, Constant, Dim, Graph, Op, Operation, Type, Value, dims
from litesmith.ir.types import BOOL, is_integer
from litesmith.ops.loop_types import common_type, widened_along_chains

Step = Callable[[list[Value]], Sequence[Value]]
Branch = Callable[[], Sequence[Value]]

# A region is traced again whenever a type around it widens, and nested loops multiply that.
MAX_TRACES = 256
PLAIN_TRIES = 3  # traces of a loop's body, before `widened_along_chains` is called
UNSETTLED = f"the types in this nest have not settled in {MAX_TRACES} tries"
UNSETTLED_HINT = "nest fewer loops, or start their values at the shapes that they keep"

_DIVISIONS = (ops.div, ops.floor_div, ops.floor_mod, ops.power)
_TAKE_INDICES = (
    ops.Gather
    | ops.GatherNd
    | ops.ScatterNd
    | ops.SegmentReduce
    | ops.Window
    | ops.StridedSlice
    | ops.TopK
)
_TAKE_SIZES = (
    ops.Reshape | ops.BroadcastTo | ops.Tile | ops.Pad | ops.Range | ops.OneHot | ops.Resize
)


def while_loop(
    test: Callable[[list[Value]], Value],
    step: Step,
    initial_values: Sequence[Value],
    is_chunk: bool = False,
) -> list[Value]:
    """Build a loop that runs `step` while `test` holds, and return its final values.

    The functions are traced again until the types that they get hold for every iteration.
    """
    types = [x.type for x in initial_values]
    for tries in count(1):
        body = _trace(step, types)
        with _discarding_on_error(body):
            carried = zip(types, body.outputs, initial_values, strict=True)
            wider = [common_type(old, new.type, first.type) for old, new, first in carried]
            if wider == types:
                break
            if tries >= PLAIN_TRIES:
                wider = widened_along_chains(body, wider, [x.type for x in initial_values])
        _discard(body)
        types = wider
    with _discarding_on_error(body):
        condition = _trace(lambda state: [_as_condition(test(state))], types)
    (condition, body), captured = _close([condition, body], initial_values)
    result_types = tuple(
        common_type(x.type, type, x.type) for x, type in zip(initial_values, types, strict=True)
    )
    if not initial_values:
        return []
    return ops.While(condition, body, result_types, is_chunk).results(*initial_values, *captured)


def conditional(choice: Value, then: Branch, otherwise: Branch) -> list[Value]:
    """Build an `If` and return its results. A constant choice builds only the chosen branch."""
    choice = _as_condition(choice)
    if isinstance(choice, Constant):
        return list(then() if choice.array else otherwise())
    traces = [_trace(lambda _: then(), [])]
    with _discarding_on_error(traces[0]):
        traces.append(_trace(lambda _: otherwise(), []))
    pairs = list(zip(traces[0].outputs, traces[1].outputs, strict=True))
    differing = [(a, b) for a, b in pairs if a.key != b.key]
    for side, trace in enumerate(traces):
        _set_results(trace, [pair[side] for pair in differing])
    with _discarding_on_error(traces[0]), _discarding_on_error(traces[1]):
        types = tuple(common_type(a.type, b.type, a.type) for a, b in differing)
    (first, second), captured = _close(traces, None)
    results = iter(ops.If(first, second, types).results(choice, *captured) if types else ())
    return [a if a.key == b.key else next(results) for a, b in pairs]


def replay(
    region: Graph,
    arguments: Iterable[Value],
    wanted: Sequence[Value] | None = None,
    given: Mapping[Value, Value] = {},
) -> list[Value]:
    """Build a region's operations here, as far as its outputs, or the wanted values, need them."""
    values = {**dict(zip(region.inputs, arguments, strict=True)), **given}
    results = region.outputs if wanted is None else wanted
    for operation in needed_for(region, results):
        if operation.result not in given:
            _copy(operation, values)
    return [values.get(value, value) for value in results]


def needed_for(region: Graph, results: Iterable[Value]) -> list[Operation[Op]]:
    """The operations of a region that these results depend on, in order."""
    needed = {value.producer for value in results}
    order = region.operations()
    for operation in reversed(order):
        if operation in needed:
            needed.update(value.producer for value in operation.inputs)
    return [operation for operation in order if operation in needed]


def may_run_early(operation: Operation[Op]) -> bool:
    """Whether an operation is safe to hoist out of a loop.

    A loop may not run at all, so nothing that can fail on its data moves out of it.
    """
    op = operation.op
    controls = [x for x in operation.inputs[1:] if not isinstance(x, Constant)]
    if isinstance(op, _TAKE_SIZES):
        return all(x.known is not None and all(map(_is_size, x.known.flat)) for x in controls)
    divides = op in _DIVISIONS and is_integer(operation.result.dtype)
    return op.is_pure and not (controls and (divides or isinstance(op, _TAKE_INDICES)))


def _is_size(element: Dim | None) -> bool:
    return isinstance(element, int) or (element is not None and dims.is_non_negative(element))


def _as_condition(x: Value) -> Value:
    require(x.type.size == 1 or not x.type.is_static, f"a condition is {x.type}, not one value")
    return ops.cast(ops.reshape(x, []), BOOL)


def _trace(function: Step, types: Sequence[Type]) -> Graph:
    """A scratch graph of what the function builds from arguments of these types."""
    trace = Graph()
    with Builder(trace, Builder.current().location):
        _set_results(trace, function([trace.add_input(f"a{i}", t) for i, t in enumerate(types)]))
    return trace


def _set_results(graph: Graph, results: Sequence[Value]) -> None:
    before = [value.producer for value in graph.outputs if value.producer]
    graph.set_outputs((f"r{index}" for index in range(len(results))), results)
    graph.erase_unused([operation for operation in before if operation.graph is graph])


def _discard(trace: Graph) -> None:
    _set_results(trace, [])


@contextmanager
def _discarding_on_error(trace: Graph) -> Iterator[None]:
    """Discard the trace if the block raises, or it would still count as a user of outer values."""
    with ExitStack() as cleanup:
        cleanup.callback(_discard, trace)
        yield
        cleanup.pop_all()


def _close(
    traces: list[Graph], initial_values: Sequence[Value] | None
) -> tuple[list[Graph], list[Value]]:
    """Turn traces into regions with the same arguments, and also return the captured values.

    `initial_values` are those of a loop, or None for the branches of a conditional.
    """
    outside: dict[Value, Value] = {}  # for a traced value, its equal in the outer graph
    arguments = {x for trace in traces for x in trace.inputs}
    remaining = [_hoist(trace, initial_values, outside) for trace in traces]
    read = [
        outside.get(value, value)
        for trace, operations in zip(traces, remaining, strict=True)
        for value in (*(x for operation in operations for x in operation.inputs), *trace.outputs)
        if value in outside or not _is_defined_in(value, trace, arguments)
    ]
    captured = [value for value in dict.fromkeys(read) if not isinstance(value, Constant)]
    regions = []
    for trace, operations in zip(traces, remaining, strict=True):
        region = Graph()
        region.is_region = True
        own = [*trace.inputs, *captured]
        values = {value: region.add_input(f"a{i}", value.type) for i, value in enumerate(own)}
        for value in captured:
            values[value].known = value.known
        region.invariants = (
            set() if initial_values is None else {values[value] for value in captured}
        )
        values |= {inner: values.get(outer, outer) for inner, outer in outside.items()}
        with Builder(region):
            for operation in operations:
                _copy(operation, values, is_moved=True)
            _set_results(region, [values.get(value, value) for value in trace.outputs])
        regions.append(region)
        _discard(trace)
    return regions, captured


def _hoist(
    trace: Graph, initial_values: Sequence[Value] | None, outside: dict[Value, Value]
) -> list[Operation[Op]]:
    """Build a loop's invariant operations in the current graph, and return the others."""
    if initial_values is None:
        return list(trace.operations())
    by_shape = {x.shape: x for x in initial_values}
    arguments = set(trace.inputs)
    staying = []
    for operation in trace.operations():
        outer = [
            x for x in operation.inputs if x in outside or not _is_defined_in(x, trace, arguments)
        ]
        by_shape.update((x.shape, outside.get(x, x)) for x in outer)
        if len(outer) == len(operation.inputs) and may_run_early(operation):
            _copy(operation, outside)
        elif operation.op == ops.shape_of and operation.inputs[0].shape in by_shape:
            outside[operation.result] = ops.shape_of(by_shape[operation.inputs[0].shape])
        else:
            staying.append(operation)
    return staying


def _is_defined_in(value: Value, graph: Graph, arguments: set[Value]) -> bool:
    return value.producer.graph is graph if value.producer else value in arguments


def _copy(operation: Operation[Op], values: dict[Value, Value], is_moved: bool = False) -> None:
    """Build an operation here on the operands that `values` maps to, and map its results too.

    One that is moved takes its regions along, or each level of nesting would double the work.
    """
    builder = Builder.current()
    outer_location = builder.location
    operands = [values.get(x, x) for x in operation.inputs]
    builder.location = outer_location if operation.location is UNKNOWN else operation.location
    results = operation.op.results(*operands) if is_moved else rebuilt(operation.op, operands)
    builder.location = outer_location
    for old, new in zip(operation.outputs, results, strict=True):
        values[old] = new


def rebuilt(op: Op, operands: Sequence[Value]) -> list[Value]:
    """Apply an operator to new operands. Regions are built anew, as no two operations share one."""
    if isinstance(op, ops.If):
        choice, *given = operands
        return conditional(
            choice, lambda: replay(op.then, given), lambda: replay(op.otherwise, given)
        )
    if isinstance(op, ops.While):
        captured = operands[len(op.types) :]
        return while_loop(
            lambda state: replay(op.condition, [*state, *captured])[0],
            lambda state: replay(op.body, [*state, *captured]),
            operands[: len(op.types)],
            op.is_chunk,
        )
    return op.results(*operands)
