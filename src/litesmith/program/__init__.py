"""The compiler's result: the subgraphs, operators, tensors and buffers that a file will have."""

from litesmith.program.building import build_program
from litesmith.program.records import Operator, Program, Subgraph, Tensor

__all__ = ["Operator", "Program", "Subgraph", "Tensor", "build_program"]
