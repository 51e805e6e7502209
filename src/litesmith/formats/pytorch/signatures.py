"""What a program leaves out about each operator: its parameters' kinds and defaults, and effects.

The table is made by scripts/generate_pytorch_operators.py.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple


class Signature(NamedTuple):
    # Its result is a view of its first operand, or it writes to that one, or to another.
    effect: Literal["", "views", "writes", "writes others"]
    # By parameter, in order: "tensor", "tensors", "size", "sizes", "dtype", or "" for the rest.
    kinds: Mapping[str, str]
    defaults: Mapping[str, Any]


@cache
def table() -> dict[str, list[Any]]:
    rows: dict[str, list[Any]] = json.loads(Path(__file__).with_name("operators.json").read_bytes())
    return rows


@cache
def signature_of(operator: str) -> Signature | None:
    """None for a custom operator, and for Python's own arithmetic on sizes."""
    if operator not in table():
        return None
    effect, *parameters = table()[operator]
    kinds = {name: kind for name, kind, *_ in parameters}
    return Signature(effect, kinds, {name: rest[0] for name, _, *rest in parameters if rest})


def base_name(operator: str) -> str:
    """Without its overload: aten.add for aten.add.Tensor."""
    return ".".join(operator.split(".")[:2])
