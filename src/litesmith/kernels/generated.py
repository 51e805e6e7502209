"""LiteRT's generated schema, and what can be learned from it about its tables.

Only a .tflite source needs it: such a file may have more than `schema.py` lists, as far as the
installed LiteRT knows it.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cache, partial

from litesmith.kernels.schema import Field

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # about Python 3.10, on every import
    from ai_edge_litert import schema_py_generated as schema

__all__ = ["schema"]

# The struct codes for the types that flatbuffers.Builder has methods for.
_CODES = {"Bool": "?", "Int8": "b", "Uint8": "B", "Int32": "i", "Uint32": "I", "Uint64": "Q"}
_CODES |= {"Int16": "h", "Uint16": "H", "Int64": "q", "Float32": "f", "Float64": "d"}
_CODES |= {"UOffsetTRelative": ""}


def members_of(enumeration: str) -> dict[str, int]:
    members = vars(getattr(schema, enumeration))
    return {name: number for name, number in members.items() if not name.startswith("_")}


BUILTIN_NAMES = {number: name for name, number in members_of("BuiltinOperator").items()}


class _Recorder:
    """Stands in for a flatbuffers.Builder, to see what a generated function would add."""

    def __init__(self) -> None:
        self.slot_count = 0
        self.field = Field(0, "", 0)

    def StartObject(self, count: int) -> None:
        self.slot_count = count

    def __getattr__(self, method: str) -> Callable[..., None]:
        return partial(self._note, method.removeprefix("Prepend").removesuffix("Slot"))

    def _note(self, type: str, slot: int, _: object, default: float) -> None:
        self.field = Field(slot, _CODES[type], default)


@cache
def slot_count(kind: str) -> int:
    """How many fields the installed schema knows for this kind of table."""
    recorder = _Recorder()
    getattr(schema, f"{kind}Start")(recorder)
    return recorder.slot_count


@cache
def installed_fields(kind: str) -> dict[str, Field]:
    """The fields that the installed schema knows for this kind of table, by name."""
    fields = {}
    for name in vars(getattr(schema, f"{kind}T")()):
        recorder = _Recorder()
        getattr(schema, f"{kind}Add{name[0].upper()}{name[1:]}")(recorder, 0)
        fields[name] = recorder.field
    return fields
