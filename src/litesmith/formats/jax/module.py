"""A StableHLO module as plain records. A value is a number that is unique in its function."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import Refusal
from litesmith.formats.named_graph import DeclaredType
from litesmith.ir import DType

# LiteRT has no tensors of these types, so a wider one holds their elements.
_STAND_INS = {
    "int4": "int8",
    "uint4": "uint8",
    "float8_e4m3fn": "float32",
    "float8_e5m2": "float32",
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


def has_stand_in(dtype: DType) -> bool:
    return dtype.type.__name__ in _STAND_INS  # by name, since ml_dtypes is slow to import


def held_as(dtype: DType) -> DType:
    """The type itself, or the wider one that stands in for it."""
    return np.dtype(_STAND_INS.get(dtype.type.__name__, dtype))


def unparsable(reason: str) -> Refusal:
    hint = "export it again; if a newer JAX wrote it, run: pip install --upgrade jaxlib"
    return Refusal(f"its StableHLO is damaged, or too new: {reason}", hint)
