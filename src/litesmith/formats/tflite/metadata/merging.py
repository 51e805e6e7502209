"""Lays the document of --metadata over the source's, and fits both to the model's tensors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.diagnostics.wording import counted
from litesmith.formats.tflite.metadata.schema import Table
from litesmith.formats.tflite.metadata.tensors import INPUTS, OUTPUTS, names_of
from litesmith.ir import Graph

SUBGRAPHS = "subgraph_metadata"


def merged(source: Table, given: Table, graph: Graph) -> Table:
    """A new document, whose first subgraph has an entry for each input and output of `graph`."""
    pairs: list[tuple[Table, Table]] = list(
        zip_longest(source.get(SUBGRAPHS, ()), given.get(SUBGRAPHS) or (), fillvalue={})
    )
    subgraphs = [former | new for former, new in pairs] or [{}]
    former, new = pairs[0] if pairs else ({}, {})
    for side, noun in ((INPUTS, "input"), (OUTPUTS, "output")):
        names = names_of(graph, side)
        below = former.get(side, [])
        if len(below) != len(names):
            if below:
                warn(
                    f"dropped the source's metadata for {counted(len(below), noun)}: {_has(names)}"
                )
            below = [{}] * len(names)
        above = _in_order(new.get(side) or [], names, noun)
        rows = zip(names, below, above, strict=True)
        subgraphs[0][side] = [{"name": name} | lower | upper for name, lower, upper in rows]
    document: Table = _without_nulls(source | given | {SUBGRAPHS: subgraphs})
    return document


def _in_order(entries: list[Table], names: Sequence[str], noun: str) -> list[Table]:
    """Readers go by position. A user may instead give some or all tensors by their own names."""
    named = {entry.get("name"): entry for entry in entries}
    if len(named) == len(entries) and named.keys() <= set(names):
        return [named.get(name, {}) for name in names]
    message = f"--metadata describes {counted(len(entries), noun)}, but {_has(names)}"
    hint = f"give one entry for each in this order, or use these names: {', '.join(names)}"
    require(len(entries) == len(names), message, hint)
    return entries


def _has(names: Sequence[str]) -> str:
    return f"the model has {len(names)}"


def _without_nulls(value: Any) -> Any:
    """A deep copy."""
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value
