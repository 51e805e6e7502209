"""Typed SSA graphs with symbolic dimensions and lazy constants. Knows no particular operator."""

from litesmith.ir.builder import Builder
from litesmith.ir.dims import Dim
from litesmith.ir.graph import Graph, Operation, Use
from litesmith.ir.model import Model
from litesmith.ir.op import Op, Operand
from litesmith.ir.types import Array, DType, Quantization, Shape, Type
from litesmith.ir.values import Constant, Value, constant

__all__ = [
    "Array",
    "Builder",
    "Constant",
    "DType",
    "Dim",
    "Graph",
    "Model",
    "Op",
    "Operand",
    "Operation",
    "Quantization",
    "Shape",
    "Type",
    "Use",
    "Value",
    "constant",
]
