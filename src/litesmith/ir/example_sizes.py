"""Concrete shapes for a dynamic graph, at which a runtime can allocate it before any resize."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from math import prod
from typing import Any

from litesmith.diagnostics.errors import Refusal
from litesmith.ir.builder import Builder
from litesmith.ir.dims import Dim
from litesmith.ir.graph import Graph, Operation, Value

TRIED_SIZES = (2, 3, 4, 8, 16, 32, 64, 128, 224, 256, 512, 1024)


def example_shapes(graph: Graph) -> dict[Value, tuple[int, ...]]:
    """Shapes at the smallest sizes that suit every operation. Empty if none were found."""
    if all(value.type.is_static for value in graph.inputs):
        return {}
    operations = graph.operations()
    for sizes in _candidates(graph):
        passed, sized = _try_sizes(graph, operations, sizes)
        if passed == len(operations):
            return _shapes(sized)
    return _search(graph, operations)


def input_shapes_to_try(graph: Graph) -> list[list[tuple[int, ...]]]:
    """Larger shapes than the smallest, if any are found, and then the smallest."""
    examples = example_shapes(graph)
    smallest: dict[Dim, int] = {
        dim: size
        for value in graph.inputs
        for dim, size in zip(value.shape, examples.get(value, (1,) * value.rank), strict=True)
        if not isinstance(dim, int)
    }
    batches = {value.shape[0] for value in graph.inputs if value.shape}
    candidates: list[dict[Dim, int]] = [
        {dim: size * 3 for dim, size in smallest.items()},
        {dim: size * 2 for dim, size in smallest.items()},
        {dim: size + 1 if dim in batches else size for dim, size in smallest.items()},
        {dim: size if dim in batches else size + 1 for dim, size in smallest.items()},
    ]
    operations = graph.operations() if smallest else []
    larger = (
        sizes
        for sizes in candidates
        if sizes != smallest and _try_sizes(graph, operations, sizes)[0] == len(operations)
    )
    chosen = [*islice(larger, 1), smallest]
    return [
        [tuple(d if isinstance(d, int) else sizes[d] for d in x.shape) for x in graph.inputs]
        for sizes in chosen
    ]


def accepts_shapes(graph: Graph, shapes: Sequence[tuple[int, ...]]) -> bool:
    """Whether inputs of these shapes suit every operation."""
    sizes: dict[Dim, int] = {}
    for value, shape in zip(graph.inputs, shapes, strict=True):
        for dim, size in zip(value.shape, shape, strict=True):
            if not isinstance(dim, int) and sizes.setdefault(dim, size) != size:
                return False
    operations = graph.operations()
    return _try_sizes(graph, operations, sizes)[0] == len(operations)


def _candidates(graph: Graph) -> Iterator[dict[Dim, int]]:
    every = [dim for value in graph.inputs for dim in value.shape if not isinstance(dim, int)]
    dynamic: dict[Dim, int] = dict.fromkeys(every, 1)  # in order, so that a search repeats itself
    batches = dynamic.keys() & {value.shape[0] for value in graph.inputs if value.shape}
    yield dynamic | graph.usual_sizes
    if batches and batches != dynamic.keys():
        for size in TRIED_SIZES:
            yield dict.fromkeys(dynamic, size) | dict.fromkeys(batches, 1)
    for size in TRIED_SIZES:
        yield dict.fromkeys(dynamic, size)


def _search(graph: Graph, operations: Sequence[Operation[Any]]) -> dict[Value, tuple[int, ...]]:
    """No one size suits all axes, so change one or two at a time while that gets further."""
    sizes = next(_candidates(graph))
    passed, sized = _try_sizes(graph, operations, sizes)
    while passed < len(operations):
        for change in _changes(list(sizes), operations[passed]):
            further, sized = _try_sizes(graph, operations, sizes | change)
            if further > passed:
                sizes = sizes | change
                passed = further
                break
        else:
            return {}
    return _shapes(sized)


def _changes(dynamic: list[Dim], stuck: Operation[Any]) -> Iterator[dict[Dim, int]]:
    """The size that an operation insists on is likely to be among those that it shows."""
    shown = [dim for value in (*stuck.inputs, *stuck.outputs) for dim in value.shape]
    hints = {dim for dim in (*shown, len(stuck.outputs)) if isinstance(dim, int) and dim}
    counts = [
        prod(d for d in x.shape if isinstance(d, int)) for x in (*stuck.inputs, *stuck.outputs)
    ]
    hints.add(counts[-1] // (counts[0] or 1) or 1)  # a reshape keeps the number of elements
    strided = {hint << halvings for hint in hints for halvings in range(1, 6)} - hints
    for group in (*zip(dynamic), *pairwise(dynamic)):
        for size in (*sorted(hints), *TRIED_SIZES, *sorted(strided)):
            yield dict.fromkeys(group, size)


def _try_sizes(
    graph: Graph, operations: Sequence[Operation[Any]], sizes: dict[Dim, int]
) -> tuple[int, dict[Value, Value]]:
    """Return how many operations accept these sizes before one fails, and the resized values."""
    sized = {
        value: Value(value.type.with_shape(sizes.get(dim, dim) for dim in value.shape))
        for value in graph.inputs
    }
    with Builder(Graph()) as builder:
        for passed, operation in enumerate(operations):
            try:
                results = builder.emit(operation.op, [sized.get(x, x) for x in operation.inputs])
            except Refusal:
                return passed, sized
            for value, result in zip(operation.outputs, results, strict=True):
                if not value.type.admits(result.type) or (
                    0 in result.shape and 0 not in value.shape
                ):
                    return passed, sized
                sized[value] = result
    return len(operations), sized


def _shapes(sized: dict[Value, Value]) -> dict[Value, tuple[int, ...]]:
    return {
        value: tuple(dim if isinstance(dim, int) else 1 for dim in result.shape)
        for value, result in sized.items()
    }
