"""A whole reader, for a format of a few lines of JSON."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.locations import Position, node_at
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.lowering_table import LoweringTable
from litesmith.formats.named_graph import DeclaredType, NamedGraph, NamedNode
from litesmith.formats.named_importer import NamedImporter
from litesmith.ir import Model, Value, constant
from litesmith.ir.types import FLOAT32
from litesmith.options import Options

LOWERINGS = LoweringTable(add=ops.add, relu=ops.relu)


@LOWERINGS.add("scale")
def scale(x: Value, *, factor: float = 1.0) -> Value:
    return x * factor


class ToyImporter(NamedImporter[NamedNode]):
    lowerings = LOWERINGS

    def parse(self) -> NamedGraph[NamedNode]:
        try:
            source = json.loads(self.path.read_text())
            shapes = source["shapes"].items()
            weights = source["weights"].items()
            return NamedGraph(
                nodes=[_node(**node) for node in source["nodes"]],
                inputs=source["inputs"],
                outputs=source["outputs"],
                declarations={name: DeclaredType(FLOAT32, shape) for name, shape in shapes},
                # Weights are functions, so that only the needed ones are read.
                weights={name: partial(constant, numbers, FLOAT32) for name, numbers in weights},
            )
        except (KeyError, TypeError, ValueError) as error:
            raise Refusal(f"{self.path} is damaged: {error}", DAMAGED_HINT) from error


def _node(name: str, op: str, inputs: list[str], line: int = 1, **attributes: Any) -> NamedNode:
    return NamedNode(
        name=name,
        op=op,
        inputs=inputs,
        outputs=[name],
        location=node_at(name, f"toy.{op}", Position("model.py", line)),
        attributes=attributes,
    )


def read(path: Path, options: Options) -> Model:
    return ToyImporter(path, options).read()
