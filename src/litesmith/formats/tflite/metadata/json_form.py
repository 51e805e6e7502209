"""Parses the user's JSON into a document, and names whatever does not fit the schema."""

from __future__ import annotations

import difflib
import json
from collections.abc import Collection
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import UsageError
from litesmith.formats.tflite.metadata.schema import (
    ENUMS,
    FIELDS,
    NO_MEMBER,
    ROOT,
    SCALARS,
    UNION,
    Table,
)

LARGEST_FLOAT = float(np.finfo(np.float32).max)
_NOT_FINITE = ("inf", "-inf", "nan")
_SHOWN = 40  # characters of a wrong value
# The schema makes every field optional, but readers fail or crash without these.
_REQUIRED = {"AssociatedFile": ["name"], "NormalizationOptions": ["mean", "std"]}


def parse(text: str) -> Table:
    """A field that is null stays in the document as None, since it removes the source's."""
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        hint = "correct it; flatc prints JSON only with --strict-json"
        raise UsageError(f"it is no JSON at {place} ({error.msg}): {hint}") from None
    except UsageError:
        raise
    except (RecursionError, ValueError):
        raise UsageError("it nests too deeply, or has too long a number: correct it") from None
    return _table(ROOT, document, "")


def _without_repeats(pairs: list[tuple[str, Any]]) -> Table:
    table: Table = {}
    for name, value in pairs:
        if name in table:
            raise UsageError(f"an object has the field '{name}' twice: keep one")
        table[name] = value
    return table


def _table(kind: str, given: Any, path: str) -> Table:
    _expect(isinstance(given, dict), "an object", given, path)
    prefix = f"{path}." if path else ""
    for name in given:
        if name not in FIELDS[kind]:
            raise UsageError(f"there is no field {prefix}{name}: {_advice(name, FIELDS[kind])}")
    table: Table = {}
    for name, field in FIELDS[kind].items():
        value = given.get(name)
        type = field.type_in(table)
        if field.declared == UNION:
            if type != NO_MEMBER:
                table[name] = _table(type, {} if value is None else value, prefix + name)
            elif value is not None:
                members = ", ".join(ENUMS[FIELDS[kind][f"{name}_type"].declared][1:])
                raise UsageError(f"{prefix}{name} needs {name}_type beside it: one of {members}")
        elif value is None:
            if name in given and not name.endswith("_type"):
                table[name] = None
        elif field.is_vector:
            _expect(isinstance(value, list), "a list", value, prefix + name)
            table[name] = [_value(type, x, f"{prefix}{name}[{i}]") for i, x in enumerate(value)]
        else:
            table[name] = _value(type, value, prefix + name)
    for name in _REQUIRED.get(kind, ()):
        if not table.get(name):
            raise UsageError(f"{prefix}{name} is missing or empty: give it")
    return table


def _value(type: str, value: Any, path: str) -> Any:
    if type in FIELDS:
        return _table(type, value, path)
    is_integer = isinstance(value, int) and not isinstance(value, bool)
    if type in ENUMS:
        names = ENUMS[type]
        if is_integer and 0 <= value < len(names):
            return names[value]
        if value not in names:
            raise UsageError(f"{path} cannot be {_shown(value)}: {_advice(str(value), names)}")
    elif type == "string":
        _expect(isinstance(value, str), "a string", value, path)
        _expect(value.encode(errors="replace").decode() == value, "valid Unicode", value, path)
    elif type == "float":
        fits = (is_integer or isinstance(value, float)) and abs(value) <= LARGEST_FLOAT
        _expect(fits or value in _NOT_FINITE, "a number that fits float32", value, path)
    else:
        limits = np.iinfo(SCALARS[type])
        fits = is_integer and limits.min <= value <= limits.max
        _expect(fits, f"an integer from {limits.min} to {limits.max}", value, path)
    return value


def _expect(condition: bool, expected: str, value: Any, path: str) -> None:
    if not condition:
        raise UsageError(f"{path or 'the whole'} must be {expected}, but is {_shown(value)}")


def _shown(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."


def _advice(name: str, known: Collection[str]) -> str:
    lowered = {each.lower(): each for each in known}
    if close := difflib.get_close_matches(name.lower(), lowered, n=1):
        return f"did you mean '{lowered[close[0]]}'?"
    return f"choose from {', '.join(known)}" if known else "leave it out"
