"""The JSON report of a conversion, written whether or not it succeeds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from litesmith.analysis.cost import operator_counts
from litesmith.compile.compilation import Compilation
from litesmith.diagnostics.locations import fuse, name_of, origins
from litesmith.diagnostics.problems import Problem
from litesmith.ir import Constant, Graph, Op, Operation, Value
from litesmith.ir.dims import Symbol
from litesmith.program import Program

VERSION = 1


def conversion_report(
    options: dict[str, Any],
    compilation: Compilation,
    warnings: Sequence[str],
    errors: Sequence[Problem] = (),
    program: Program | None = None,
) -> dict[str, Any]:
    """`program` is the one that was written, if one was."""
    passes = [
        {
            "name": name,
            "seconds": round(seconds, 6),
            "rules": dict(compilation.rule_counts.get(name, {})),
        }
        for name, seconds in compilation.seconds.items()
    ]
    report = {
        "version": VERSION,
        "converted": program is not None,
        "options": options,
        "errors": [problem.to_json() for problem in errors],
        "warnings": list(warnings),
        "passes": passes,
    }
    return report if program is None else report | _contents(program)


def interface(graph: Graph) -> dict[str, list[dict[str, Any]]]:
    """Inputs and outputs. A dynamic size is text, and the same text is the same size."""
    numbers: dict[Symbol, int] = {}

    def describe(name: str, value: Value) -> dict[str, Any]:
        text = value.type.to_text(numbers)
        dtype, _, sizes = text.removesuffix("]").partition("[")
        shape = [int(size) if size.isdecimal() else size for size in sizes.split(",") if size]
        return {"name": name, "type": text, "dtype": dtype, "shape": shape}

    return {
        "inputs": list(map(describe, graph.input_names, graph.inputs)),
        "outputs": list(map(describe, graph.output_names, graph.outputs)),
    }


def count_summary(counts: Counter[str]) -> dict[str, Any]:
    return {"total": counts.total(), "by_type": dict(counts.most_common())}


def _contents(program: Program) -> dict[str, Any]:
    model = program.model
    operators = [
        {
            "subgraph": number,
            "index": index,
            "operator": operator.name,
            "sources": _sources(operator.source) if operator.source else [],
            "weight_bytes": sum(
                x.size * x.dtype.itemsize for x in operator.operands if isinstance(x, Constant)
            ),
        }
        | ({} if subgraph.key is None else {"signature": subgraph.key})
        for number, subgraph in enumerate(program.subgraphs)
        for index, operator in enumerate(subgraph.operators)
    ]
    return {
        "signatures": [{"key": key, **interface(graph)} for key, graph in model.graphs.items()],
        "operators_before": count_summary(
            operator_counts(n for k in model.graphs for n in model.outlines[k])
        ),
        "operators_after": count_summary(Counter(str(entry["operator"]) for entry in operators)),
        "operators": operators,
    }


def _sources(operation: Operation[Op]) -> list[str]:
    folded = [value.location for value in operation.inputs if isinstance(value, Constant)]
    names = dict.fromkeys(map(name_of, origins(fuse(*folded, operation.location))))
    own = name_of(operation.location)
    return sorted(names, key=lambda name: name == own)  # which goes last
