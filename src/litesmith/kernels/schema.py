"""The numbers of the .tflite format: its enumerations, and the fields of its tables.

They are in schema.json, which scripts/generate_tflite_schema.py makes. LiteRT's own generated
module has them too, but importing it takes a twentieth of a small conversion.
"""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from litesmith.ir import DType
from litesmith.ir.types import dtype_name, dtype_named, opaque_dtype

SCHEMA_VERSION = 3
IDENTIFIER = b"TFL3"

_SCHEMA = json.loads(Path(__file__).with_name("schema.json").read_bytes())
ENUMERATIONS: dict[str, dict[str, int]] = _SCHEMA["enumerations"]
ACTIVATIONS = ENUMERATIONS["ActivationFunctionType"]
PADDINGS = ENUMERATIONS["Padding"]
DTYPE_NAMES = {number: name for name, number in ENUMERATIONS["TensorType"].items()}
_NOT_IN_NUMPY = ("resource", "variant", "int2", "int4", "uint2", "uint4", "float8", "float4")


class Field(NamedTuple):
    slot: int
    code: str  # for struct, or "" if the field points at something
    default: float


@cache
def fields_of(kind: str) -> dict[str, Field]:
    """The fields of this kind of table, by name."""
    return {name: Field(*entry) for name, entry in _SCHEMA["tables"][kind].items()}


@cache
def tensor_type(dtype: DType) -> int:
    return ENUMERATIONS["TensorType"][dtype_name(dtype).upper()]


@cache
def dtype_of(number: int) -> DType:
    name = DTYPE_NAMES[number].lower()
    return opaque_dtype(name) if name.startswith(_NOT_IN_NUMPY) else dtype_named(name)
