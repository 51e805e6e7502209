"""A whole reader, for a format of a few lines of JSON."""

import json
from functools import partial
from typing import NamedTuple

import numpy as np

from litesmith import ops
from litesmith.diagnostics.locations import Frame, NodeLocation, Position
from litesmith.formats.lowering_table import LoweringTable
from litesmith.formats.named_graph import NamedGraph, NamedNode
from litesmith.formats.named_importer import NamedImporter
from litesmith.ir import constant

LOWERINGS = LoweringTable(add=ops.add, relu=ops.relu)


@LOWERINGS.add("scale")
def scale(x, *, factor=1.0):
    return x * factor


class Declaration(NamedTuple):
    dtype: np.dtype
    shape: list


class ToyImporter(NamedImporter):
    lowerings = LOWERINGS

    def parse(self):
        source = json.loads(self.path.read_text())
        shapes = source["shapes"].items()
        weights = source["weights"].items()
        return NamedGraph(
            nodes=[_node(**node) for node in source["nodes"]],
            inputs=source["inputs"],
            outputs=source["outputs"],
            declarations={name: Declaration(np.dtype("f4"), shape) for name, shape in shapes},
            weights={name: partial(constant, np.float32(numbers)) for name, numbers in weights},
        )


def _node(name, op, inputs, line=1, **attributes):
    stack = [Frame("model", Position("model.py", line))]
    location = NodeLocation(name, f"toy.{op}", "", lambda _: stack)
    return NamedNode(name, op, inputs, [name], location, attributes)


def read(path, options):
    return ToyImporter(path, options).read()
