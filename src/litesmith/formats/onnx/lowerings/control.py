"""If, Loop and Scan. Their graphs may read any value around them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.onnx.lowerings import sequence_loops
from litesmith.formats.onnx.lowerings.registry import lowers, lowers_before
from litesmith.formats.onnx.nodes import Item, Node, Subgraph, name_of_node
from litesmith.formats.onnx.packed_sequence import PackedSequence
from litesmith.formats.onnx.tensor_sequence import TensorSequence
from litesmith.ir import Builder, Constant, Graph, Type, Value, constant
from litesmith.ir.types import BOOL, INT64
from litesmith.nn.grids import number
from litesmith.nn.recurrent import scan
from litesmith.ops.operands import is_all
from litesmith.ops.regions import while_loop


def _tensors(items: Sequence[Item]) -> list[Value]:
    tensors = [item for item in items if isinstance(item, Value)]
    require(
        len(tensors) == len(items), "it must give tensors here, not sequences or empty optionals"
    )
    return tensors


@lowers("If")
def branch(choice: Value, *, node: Node, then_branch: Subgraph, else_branch: Subgraph) -> list[Any]:
    if isinstance(choice, Constant):
        return then_branch() if choice.array.item() else else_branch()
    results: list[Item] = []

    def tensors(own: Subgraph, other: Subgraph) -> list[Value]:
        results[:] = own()
        if any(isinstance(x, TensorSequence) for x in results):
            is_open = any(isinstance(x, TensorSequence) and not x for x in results)
            results[:] = sequence_loops.packed(
                results, sequence_loops.tried(other) if is_open else []
            )
        return _tensors(sequence_loops.tensors_of(results))

    then = partial(tensors, then_branch, else_branch)
    otherwise = partial(tensors, else_branch, then_branch)
    chosen = node.context.branches.build(name_of_node(node.proto), choice, then, otherwise)
    return sequence_loops.items_of(chosen, results)


@lowers("Loop")
def loop(
    max_steps: Value | None = None, condition: Value | None = None, *initial: Item, body: Subgraph
) -> list[Any]:
    """Without an initial condition, the body's own still ends the loop, as in ONNX Runtime."""
    limit = None if max_steps is None else ops.reshape(ops.saturate(max_steps), [])
    condition = constant(True) if condition is None else ops.reshape(condition, [])
    if not any(isinstance(x, TensorSequence | PackedSequence) for x in initial):
        return _loop_of_tensors(body, limit, condition, _tensors(initial))
    if results := sequence_loops.unrolled(body, limit, condition, list(initial)):
        return results
    state = sequence_loops.packed_state(body, initial)
    body = sequence_loops.on_tensors(body, state)
    tensors = _loop_of_tensors(body, limit, condition, _tensors(sequence_loops.tensors_of(state)))
    return sequence_loops.items_of(tensors, state)


def _loop_of_tensors(
    body: Subgraph, limit: Value | None, condition: Value, state: list[Value]
) -> list[Value]:
    count = len(state)
    if body.output_count == 1 + count:  # it collects nothing
        return _open_ended(body, limit, condition, state, [])
    # One step is built only to learn its types, and what becomes of the condition.
    flag = Value(Type(BOOL, ()))
    arguments = [Value(Type(INT64, ())), flag, *(Value(x.type) for x in state)]
    with Builder(Graph(), Builder.current().location):
        next_condition, *results = _tensors(body(*arguments))
    rows = results[count:]
    keeps_shapes = all(new.shape == old.shape for new, old in zip(results, state, strict=False))
    has_fixed_shapes = keeps_shapes and all(row.type.is_static for row in rows)
    if limit is not None and has_fixed_shapes and _stays_true(condition, flag, next_condition):
        return _counted(body, limit, state, rows)
    return _open_ended(body, limit, condition, state, rows)


def _stays_true(initial_value: Value, old: Value, new: Value) -> bool:
    """Whether a condition always holds, given its first value and what a step makes of it."""
    return is_all(initial_value, True) and (new is old or is_all(new, True))


def _counted(
    body: Subgraph, steps: Value, state: list[Value], example_rows: list[Value]
) -> list[Value]:
    """A loop that takes all of its steps. It collects rows like the `example_rows`."""

    def cell(now: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
        _, *results = _tensors(body(ops.cast(now[0], INT64), constant(True), *old))
        return results[: len(state)], results[len(state) :]

    final, collected = scan(cell, [], state, example_rows, ops.maximum(steps, 0))
    return [*final, *collected]


def _open_ended(
    body: Subgraph,
    limit: Value | None,
    condition: Value,
    state: list[Value],
    example_rows: list[Value],
) -> list[Value]:
    """A loop that may stop at any step. It collects rows like the `example_rows`.

    The rows are appended to a flat vector. Their shape is carried too, and restored at the end.
    """
    count = len(state)
    may_stop = True

    def step(values: list[Value]) -> list[Value]:
        nonlocal may_stop
        time, flag, *carried = values
        next_condition, *results = _tensors(body(ops.cast(time, INT64), flag, *carried[:count]))
        may_stop = not _stays_true(condition, flag, next_condition)
        rows = [ops.expand_dims(row, 0) for row in results[count:]]
        grown = [
            ops.concat([vector, ops.reshape(row, [-1])], 0)
            for vector, row in zip(carried[count:], rows, strict=False)
        ]
        shapes = [ops.shape_of(row) for row in rows]
        return [time + 1, ops.reshape(next_condition, []), *results[:count], *grown, *shapes]

    def test(values: list[Value]) -> Value:
        """It is traced after the step, so `may_stop` is settled."""
        time, flag, *_ = values
        if limit is None:
            hint = "give it a number of steps, or a condition that can become false"
            require(may_stop, "it never ends", hint)
            return flag
        return (time < limit) & flag if may_stop else time < limit

    vectors = [constant(np.zeros(0, x.dtype)) for x in example_rows]
    shapes = [
        ops.vector([1, *(size if isinstance(size, int) else 0 for size in x.shape)])
        for x in example_rows
    ]
    steps, _, *final = while_loop(test, step, [constant(0), condition, *state, *vectors, *shapes])
    results = final[:count]
    for vector, shape, row in zip(
        final[count:], final[count + len(example_rows) :], example_rows, strict=False
    ):
        sizes = [
            size if isinstance(size, int) else ops.take(shape, 0, axis)
            for axis, size in enumerate(row.shape, 1)
        ]
        results.append(ops.Reshape()(vector, ops.vector([steps, *sizes])))
    return results


@lowers("Scan")
def scan_over(
    *operands: Value,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: ops.Ints = (),
    scan_input_directions: ops.Ints = (),
    scan_output_axes: ops.Ints = (),
    scan_output_directions: ops.Ints = (),
) -> list[Value]:
    count = len(operands) - num_scan_inputs
    state = _tensors(operands[:count])
    sequences = []
    axes = _or_zeros(scan_input_axes)
    directions = _or_zeros(scan_input_directions)
    for x, axis, is_backward in zip(operands[count:], axes, directions, strict=False):
        ordered = ops.Reverse((axis % x.rank,))(x) if is_backward else x
        sequences.append(ops.move_axis(ordered, axis, 0))
    blank_rows = [_zeros(x, ops.sizes_of(x)[1:]) for x in sequences]
    example_rows = _tensors(body(*state, *blank_rows))[count:]

    def cell(rows: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
        results = _tensors(body(*old, *rows))
        return results[:count], results[count:]

    if sequences[0].shape[0] == 0:
        final = state
        collected = [_zeros(x, [0, *ops.sizes_of(x)]) for x in example_rows]
    else:
        final, collected = scan(
            cell, sequences, state, example_rows, number(ops.size_of(sequences[0], 0))
        )
    axes = _or_zeros(scan_output_axes)
    directions = _or_zeros(scan_output_directions)
    for y, axis, is_backward in zip(collected, axes, directions, strict=False):
        final.append(ops.move_axis(ops.Reverse((0,))(y) if is_backward else y, 0, axis))
    return final


@lowers_before(9, "Scan")
def scan_over_batch(
    lengths: Value | None,
    *operands: Value,
    body: Subgraph,
    num_scan_inputs: int,
    directions: ops.Ints = (),
) -> list[Value]:
    require(lengths is None, "sequence lengths are supported from opset 9 on")
    samples = zip(*(ops.unstack(x, 0) for x in operands), strict=True)
    results = [
        scan_over(
            *sample, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions
        )
        for sample in samples
    ]
    return [ops.stack(list(parts), 0) for parts in zip(*results, strict=True)]


def _zeros(x: Value, sizes: Sequence[ops.Size]) -> Value:
    return ops.broadcast_to(constant(0, x.dtype), sizes)


def _or_zeros(numbers: ops.Ints) -> Iterator[int]:
    return chain(numbers, repeat(0))
