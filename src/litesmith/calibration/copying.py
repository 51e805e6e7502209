"""Copies of a model, since each attempt at quantizing edits its graphs."""

from __future__ import annotations

from dataclasses import replace

from litesmith.ir import Model, Value
from litesmith.ir.copying import copy_of
from litesmith.program.source_file import SignatureDef, SubgraphInterface


def copy_model(model: Model) -> tuple[Model, dict[Value, Value]]:
    """Return the copy, and its value for each value of the model."""
    values: dict[Value, Value] = {}
    copies = {graph: copy_of(graph, values) for graph in model.graphs.values()}
    file = model.source_file
    if file:
        interfaces = {copies.get(graph, graph): each for graph, each in file.interfaces.items()}
        file = replace(file, interfaces=interfaces)
    copy = replace(
        model,
        graphs={key: copies[graph] for key, graph in model.graphs.items()},
        problems={key: [] for key in model.graphs},
        variables=dict(model.variables),
        optional=set(),
        source_file=file,
    )
    return copy, values


def with_plain_signatures(model: Model) -> None:
    """Give each graph a signature by its own names, in place of a .tflite source's interface."""
    if file := model.source_file:
        for key, graph in model.graphs.items():
            inputs = [(name, position) for position, name in enumerate(graph.input_names)]
            outputs = [(name, position) for position, name in enumerate(graph.output_names)]
            signatures = [SignatureDef(key, inputs, outputs)]
            file.interfaces[graph] = SubgraphInterface(
                key, [None] * len(inputs), [None] * len(outputs), signatures
            )
        file.signature_order = list(model.graphs)
        file.attachments = []
        file.unchanged = None
