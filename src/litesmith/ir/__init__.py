"""Typed SSA graphs with symbolic dimensions and lazy constants. Knows no particular operator."""

from litesmith.ir.builder import Builder
from litesmith.ir.constants import Constant, constant
from litesmith.ir.dims import Dim
from litesmith.ir.graph import Graph, Op, Operand, Operation, Use, Value
from litesmith.ir.model import Model
from litesmith.ir.types import Array, DType, Quantization, Shape, Type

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
