"""A StableHLO module as plain records. A value is a number that is unique in its function."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.named_graph import DeclaredType
from litesmith.ir import DType

# LiteRT has no tensors of these types, so a wider one holds their elements.
STAND_INS: dict[DType, DType] = {
    np.dtype(ml_dtypes.int4): np.dtype(np.int8),
    np.dtype(ml_dtypes.uint4): np.dtype(np.uint8),
    np.dtype(ml_dtypes.float8_e4m3fn): np.dtype(np.float32),
    np.dtype(ml_dtypes.float8_e5m2): np.dtype(np.float32),
}

# For a type that Litesmith has no tensors of, such as a token, its text stands instead.
ValueType = DeclaredType | str


@dataclass(slots=True)
class Operation:
    name: str  # with its dialect, such as "stablehlo.add"
    operands: list[int]
    results: list[int]
    types: list[ValueType]  # of the results
    attributes: dict[str, Any]  # the fields of a structured attribute are attributes too
    regions: list[Block]
    location: str  # as MLIR prints it


@dataclass(slots=True)
class Block:
    arguments: list[int]
    types: list[ValueType]  # of the arguments
    operations: list[Operation] = field(default_factory=list)
    results: list[int] = field(default_factory=list)


@dataclass(slots=True)
class Function:
    body: Block
    is_public: bool
    argument_locations: list[str]
    argument_attributes: list[dict[str, Any]]
    result_attributes: list[dict[str, Any]]


@dataclass(slots=True)
class Module:
    functions: dict[str, Function]
    is_from_jax: bool


def unparsable(reason: str) -> Refusal:
    hint = "export it again; if a newer JAX wrote it, run: pip install --upgrade jaxlib"
    return Refusal(f"its StableHLO is damaged, or too new: {reason}", hint)
