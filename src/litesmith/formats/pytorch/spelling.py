"""Gives inputs back their capital letters, which torch.export takes from every name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from litesmith.formats.pytorch.boundary import argument_names

_NAME_FIELDS = ("as_name", "user_input_name")


def with_users_spelling(module: dict[str, Any]) -> Any:
    """The graph module, with `inputIds` wherever it had `inputids`."""
    written = argument_names(module)
    declared = {*module["graph"]["tensor_values"], *module["graph"].get("sym_int_values", ())}
    lowered = [name.lower() for name in written]
    spellings = {
        low: name
        for low, name in zip(lowered, written, strict=True)
        # Of `x` and `X`, torch.export has numbered one.
        if low in declared and name not in declared and lowered.count(low) == 1
    }
    return _renamed(module, spellings) if spellings else module


def _renamed(part: Any, spellings: Mapping[str, str], field: str = "") -> Any:
    if isinstance(part, list):
        return [_renamed(each, spellings) for each in part]
    if not isinstance(part, dict):
        return spellings.get(part, part) if field in _NAME_FIELDS else part
    if field == "tensor_values":
        return {spellings.get(name, name): meta for name, meta in part.items()}
    if part.keys() == {"name"}:  # a tensor; an operator's parameter has a value beside its name
        return {"name": spellings.get(part["name"], part["name"])}
    return {key: _renamed(each, spellings, key) for key, each in part.items()}
