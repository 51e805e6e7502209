"""The text form of a graph, for tests and debugging."""

from __future__ import annotations

import dataclasses

import numpy as np

from litesmith.diagnostics.locations import name_of
from litesmith.diagnostics.wording import printable
from litesmith.ir.constants import Constant
from litesmith.ir.dims import Symbol
from litesmith.ir.graph import Graph, Op, Value
from litesmith.ir.model import Model
from litesmith.ir.types import dtype_name, is_float

SHOWN_ELEMENTS = 8


def model_text(model: Model) -> str:
    return "\n".join(
        f"signature {printable(key)}\n{graph_text(graph, locations=True)}\n"
        for key, graph in model.graphs.items()
    )


def graph_text(
    graph: Graph, locations: bool = False, numbered: dict[Symbol, int] | None = None
) -> str:
    numbers = {} if numbered is None else numbered
    names = {value: f"%{name}" for value, name in zip(graph.inputs, graph.input_names, strict=True)}

    def use(value: Value) -> str:
        return _constant_text(value) if isinstance(value, Constant) else names[value]

    def define(value: Value) -> str:
        name = names.setdefault(value, f"%{len(names) - len(graph.inputs)}")
        return f"{name}: {value.type.to_text(numbers)}"

    lines = [f"input {define(value)}" for value in graph.inputs]
    for operation in graph.operations():
        results = ", ".join(map(define, operation.outputs))
        arguments = ", ".join([*map(use, operation.inputs), *_attributes(operation.op)])
        node = locations and name_of(operation.location)
        comment = f"  # {node}" if node else ""
        lines.append(f"{results} = {operation.op.name}({arguments}){comment}")
        for region in operation.op.regions:
            inner = graph_text(region, locations, numbers).splitlines()
            lines += ["{", *(f"  {line}" for line in inner), "}"]
    for name, value in zip(graph.output_names, graph.outputs, strict=True):
        lines.append(f"output {name} = {use(value)}")
    lines += [f"update {name} = {use(value)}" for name, value in graph.updates.items()]
    return "\n".join(map(printable, lines))


def _attributes(op: Op) -> list[str]:
    words = []
    for field in dataclasses.fields(op):
        value = getattr(op, field.name)
        if isinstance(value, Op):
            words += _attributes(value)
        elif field.repr and field.compare and field.name != "kind" and value != field.default:
            text = dtype_name(value) if isinstance(value, np.dtype) else str(value)
            words.append(f"{field.name}={text.replace(' ', '')}")
    return words


def _constant_text(value: Constant) -> str:
    if not 0 < value.size <= SHOWN_ELEMENTS:
        return f"const {value.type}"
    element = "{:.6g}".format if is_float(value.dtype) else str
    text = np.vectorize(element, otypes=[object])(value.array).tolist()
    return str(text).replace("'", "").replace(" ", "")
