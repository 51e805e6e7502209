"""One reason why a model cannot be converted, with its location and a next step."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from litesmith.diagnostics.locations import (
    UNKNOWN,
    Location,
    NodeLocation,
    flatten,
    name_of,
    principal,
)
from litesmith.diagnostics.wording import printable


class ErrorCode(IntEnum):
    """TensorFlow Lite's codes, so that tools written for its converter can read our reports."""

    UNKNOWN = 0
    ERROR_NEEDS_FLEX_OPS = 1
    ERROR_NEEDS_CUSTOM_OPS = 2
    ERROR_UNSUPPORTED_CONTROL_FLOW_V1 = 3
    ERROR_STATEFUL_PARTITIONED_CALL_IN_FINAL_IR = 4
    ERROR_GPU_NOT_COMPATIBLE = 200


@dataclass(frozen=True)
class Problem:
    """One reason why a model cannot be converted."""

    message: str
    hint: str = ""
    location: Location = UNKNOWN
    operands: tuple[str, ...] = ()
    code: ErrorCode = ErrorCode.UNKNOWN
    stage: str = ""

    @property
    def node(self) -> str:
        return name_of(self.location)

    @property
    def operator(self) -> str:
        node = principal(self.location)
        return node.operator if isinstance(node, NodeLocation) else ""

    def to_json(self) -> dict[str, Any]:
        """TensorFlow Lite's ConverterErrorData, in protobuf's JSON form."""
        kind, frames = flatten(self.location)
        calls = [
            {
                "name": name,
                "source": at and {"filename": at.file, "line": at.line, "column": at.column},
            }
            for name, at in frames
        ]
        operands = self.operands and f"operands: {', '.join(self.operands)}"
        lines = [self.message, operands, self.hint and f"help: {self.hint}"]
        entry = {
            "component": "LITESMITH",
            "subcomponent": self.stage,
            "error_code": self.code.name,
            "error_message": "\n".join(line for line in lines if line),
            "operator": {"name": self.operator},
            "location": calls and {"type": kind, "call": calls},
        }
        return dict(_without_empty(entry))

    def __str__(self) -> str:
        where = " ".join(filter(None, [self.operator, self.node and f"at '{self.node}'"]))
        return printable(f"{where}: {self.message}" if where else self.message)


def _without_empty(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: kept for key, value in data.items() if (kept := _without_empty(value))}
    return [_without_empty(item) for item in data] if isinstance(data, list) else data
