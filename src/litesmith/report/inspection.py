"""What `litesmith inspect` says about a model, whether or not it converts."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from typing import Any

from litesmith.analysis import cost
from litesmith.analysis.dynamic import Cause, Dynamism, Region
from litesmith.diagnostics.errors import ConversionError
from litesmith.ir import Graph, Model, dims
from litesmith.ir.example_sizes import example_shapes
from litesmith.ir.outline import MAIN
from litesmith.report.conversion import VERSION, count_summary, interface

Shapes = Mapping[str, tuple[int, ...]]


def inspection(model: Model, read_at: Callable[[str, Shapes], Model]) -> dict[str, Any]:
    """`read_at` reads one signature again, with these input shapes."""
    signatures = []
    graphs = []
    for key, graph in model.graphs.items():
        outline = model.outlines[key]
        dynamism = Dynamism(model.outlines[key])
        shapes = _fixed_input_shapes(graph)
        try:
            fixed = read_at(key, shapes) if shapes else model
        except ConversionError:
            fixed = model
        fixed_dynamism = Dynamism(fixed.outlines[key])
        becomes_static = dynamism.graphs[MAIN] and not fixed_dynamism.graphs[MAIN]
        count = cost.multiply_adds(fixed.graphs[key])
        signatures.append(
            {
                "key": key,
                **interface(graph),
                "operators": count_summary(cost.operator_counts(outline)),
                "parameters": cost.parameter_count(outline),
                "multiply_adds": count if isinstance(count, int) else dims.to_text(count, {}),
                "counted_at": {name: list(shape) for name, shape in shapes.items()},
                "static_with": _flags(shapes) if becomes_static else [],
            }
        )
        graphs += _graphs(key, dynamism, fixed_dynamism)
    return {"version": VERSION, "signatures": signatures, "graphs": graphs, **_metadata(model)}


def _metadata(model: Model) -> dict[str, Any]:
    if not model.source_file:
        return {"metadata": None, "attached_files": []}
    from litesmith.formats.tflite.metadata.stored import stored_metadata

    return stored_metadata(model.source_file)


def _fixed_input_shapes(graph: Graph) -> Shapes:
    """The smallest shapes that the dynamic inputs can have."""
    examples = example_shapes(graph)
    return {
        name: examples.get(value) or tuple(s if isinstance(s, int) else 1 for s in value.shape)
        for name, value in zip(graph.input_names, graph.inputs, strict=True)
        if not value.type.is_static
    }


def _flags(shapes: Shapes) -> list[str]:
    values = (f"{name}={','.join(map(str, shape))}" for name, shape in shapes.items())
    return [f"--shape {shlex.quote(value)}" for value in values]


def _graphs(key: str, dynamism: Dynamism, at_fixed_inputs: Dynamism) -> list[dict[str, Any]]:
    graphs: dict[str, dict[str, Any]] = {
        name: {"name": name or key, "signature": key, "dynamic": flag, "causes": [], "regions": []}
        for name, flag in dynamism.graphs.items()
    }
    # A size that is settled once the inputs' are only seemed to depend on the data.
    lasting = {(cause.node.graph, cause.node.name) for cause in at_fixed_inputs.causes()}
    for cause in dynamism.causes():
        if cause.kind != "data" or (cause.node.graph, cause.node.name) in lasting:
            graphs[cause.node.graph]["causes"].append(_cause(cause))
    for region in dynamism.regions():
        graphs[region.nodes[0].graph]["regions"].append(_region(region))
    return list(graphs.values())


def _cause(cause: Cause) -> dict[str, Any]:
    return {
        "kind": cause.kind,
        "node": cause.node.name,
        "operator": cause.node.operator,
        "axis": cause.axis,
        "message": str(cause),
    }


def _region(region: Region) -> dict[str, Any]:
    return {"dynamic": region.is_dynamic, "nodes": [node.name for node in region.nodes]}
