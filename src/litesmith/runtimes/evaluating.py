"""Runs a language model's pieces in NumPy, in float32, without holding their weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from litesmith import ops
from litesmith.diagnostics.progress import tracked
from litesmith.formats.huggingface.pieces import pieces_of
from litesmith.formats.huggingface.reader import LanguageModel
from litesmith.ir import Array, Constant, Graph, Op, Operation, Value, folding
from litesmith.ir.rows import ReadByRows, row_blocks
from litesmith.ops.composite import Composite

MULTIPLIED = 1 << 20  # weights at a time


class Evaluation:
    """One run of a graph without regions. A value is computed when it is first asked for."""

    def __init__(self, graph: Graph, feed: Mapping[str, Array]) -> None:
        self._graph = graph
        inputs = zip(graph.input_names, graph.inputs, strict=True)
        self._known = {x: feed[name] for name, x in inputs}

    def __getitem__(self, x: Value) -> Array:
        if isinstance(x, Constant):
            return x.array
        if x not in self._known:
            assert x.producer
            self._known.update(zip(x.producer.outputs, self._results(x.producer), strict=True))
        return self._known[x]

    def output(self) -> Array:
        return self[self._graph.outputs[0]]

    def _results(self, operation: Operation[Op]) -> list[Array]:
        op = operation.op
        match operation.inputs:
            case [ReadByRows() as table, indices] if op == ops.Gather():
                rows = [table.rows(index, index + 1) for index in self[indices].ravel().tolist()]
                return [np.concatenate(rows).reshape(*self[indices].shape, -1)]
            case [x, ReadByRows() as matrix, bias] if op == ops.FullyConnected():
                blocks = row_blocks(matrix, MULTIPLIED)
                products = [op.evaluate(self[x], part, self[bias][rows]) for rows, part in blocks]
                return [np.concatenate(products, -1)]
        arrays = [self[x] for x in operation.inputs]
        if isinstance(op, Composite):
            graph = op.as_graph([x.type for x in operation.inputs])
            inner = Evaluation(graph, dict(zip(graph.input_names, arrays, strict=True)))
            return [inner[y] for y in graph.outputs]
        return folding.evaluate(op, arrays, [y.type for y in operation.outputs])


def float_logits(source: LanguageModel, texts: Sequence[Array]) -> Iterator[Array]:
    """For each text, the logits after each of its tokens."""
    pieces = pieces_of(source, texts)
    *body, head = pieces.graphs.values()
    states = pieces.first_inputs(texts)
    for graph in tracked(body, "running in float"):
        states = [Evaluation(graph, {"x": x, **pieces.fixed_inputs}).output() for x in states]
    for text, x in zip(texts, states, strict=True):
        yield Evaluation(head, {"x": x, **pieces.fixed_inputs}).output()[0, : len(text)]
