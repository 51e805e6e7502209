"""The errors that stages raise and the one that users catch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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


class ErrorCode(IntEnum):
    """TensorFlow Lite's codes, so that tools written for its converter can read our reports."""

    UNKNOWN = 0
    ERROR_NEEDS_FLEX_OPS = 1
    ERROR_NEEDS_CUSTOM_OPS = 2
    ERROR_UNSUPPORTED_CONTROL_FLOW_V1 = 3
    ERROR_STATEFUL_PARTITIONED_CALL_IN_FINAL_IR = 4
    ERROR_GPU_NOT_COMPATIBLE = 200


class Refusal(Exception):
    """Why something cannot be converted. The stage that catches it knows where."""

    def __init__(self, message: str, hint: str = "", code: ErrorCode = ErrorCode.UNKNOWN) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.code = code

    def at(self, location: Location = UNKNOWN, operands: Iterable[object] = ()) -> Problem:
        return Problem(self.message, self.hint, location, tuple(map(str, operands)), self.code)

    @property
    def errors(self) -> list[Problem]:
        return [self.at()]


class Unsettled(Refusal):
    """Something must be known before the model runs, and is not."""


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


class ConversionError(Exception):
    """The model cannot be converted. `errors` holds every reason that was found."""

    def __init__(self, errors: Sequence[Problem], notes: Sequence[str] = ()) -> None:
        super().__init__(errors)
        self.errors = list(errors)
        self.notes = list(notes)

    def __str__(self) -> str:
        from litesmith.diagnostics.rendering import render

        return render(self.errors, self.notes)


class MismatchError(ConversionError):
    """The converted model does not give its source's answers."""


class UsageError(ValueError):
    """The arguments make no sense, whatever the model."""


def require(condition: object, message: str, hint: str = "") -> None:
    if not condition:
        raise Refusal(message, hint)


def unknown_name(what: str, name: str, known: Iterable[str]) -> Refusal:
    """Refuse a name that the user gave, and offer those that they may have meant."""
    import difflib

    names = sorted(known)
    if close := difflib.get_close_matches(name, names):
        hint = f"did you mean {' or '.join(map(repr, close))}?"
    else:
        listed = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
        hint = f"the model has: {listed or 'none'}"
    return Refusal(f"there is no {what} named '{name}'", hint)


def printable(text: str) -> str:
    """Escape what a terminal would obey, since names come from the model."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
