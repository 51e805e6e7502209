"""Problems as text for a terminal: one block for each operator and cause."""

from __future__ import annotations

import linecache
import re
from collections.abc import Sequence
from pathlib import Path

from litesmith.diagnostics.locations import Location, Position, flatten, functions_of, last_origin
from litesmith.diagnostics.problems import Problem
from litesmith.diagnostics.wording import printable

LISTED = 4  # further nodes or callers that a block names; the report has them all
MAX_LINE = 300
MAX_SOURCE_BYTES = 1 << 22


def render(problems: Sequence[Problem], notes: Sequence[str] = ()) -> str:
    groups: dict[str, dict[str, list[Problem]]] = {}
    for problem in problems:
        groups.setdefault(problem.operator, {}).setdefault(problem.message, []).append(problem)
    blocks = [_block(alike) for by_message in groups.values() for alike in by_message.values()]
    if any(problem.node and not position_of(problem.location) for problem in problems):
        blocks += [[f"note: {note}"] for note in notes]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks)


def position_of(location: Location) -> Position | None:
    """The innermost position in the user's code."""
    return next((at for _, at in flatten(last_origin(location))[1] if at), None)


def _block(problems: list[Problem]) -> list[str]:
    first, *others = problems
    lines = [_short(f"error: {first.operator}: {first.message}".replace(": : ", ": ", 1), 1000)]
    position = position_of(first.location)
    margin = " " * (len(str(position.line)) if position else 1)
    if position:
        lines.append(_short(f"{margin}--> {position.file}:{position.line}"))
        if source := _source_line(position):
            lines += [f"{margin} |", _short(f"{position.line} | {source}"), f"{margin} |"]
    layer = first.node.rpartition("/")[0]
    callers = [_function_name(name) for name in functions_of(first.location)]
    details = {
        "node": first.node + (f", in layer {layer}" if layer else ""),
        "operands": ", ".join(first.operands),
        "called in": "" if position else _listed(callers, len(callers), " <- "),
        "also at": _listed(
            [_node_and_line(problem) for problem in others[:LISTED]], len(others), ", "
        ),
    }
    lines += [_short(f"{margin} = {label}: {text}", 600) for label, text in details.items() if text]
    return lines + ([_short(f"{margin} = help: {first.hint}", 1000)] if first.hint else [])


def _node_and_line(problem: Problem) -> str:
    at = position_of(problem.location)
    return f"{problem.node} ({Path(at.file).name}:{at.line})" if at else problem.node


def _listed(items: list[str], count: int, separator: str) -> str:
    more = f" and {count - LISTED:,} more" if count > LISTED else ""
    return separator.join(items[:LISTED]) + more


def _function_name(name: str) -> str:
    """Without what tracing adds to a Python function's name."""
    return re.sub(r"^__inference_(.*)_\d+$", r"\1", name)


def _short(text: str, limit: int = MAX_LINE) -> str:
    return text if len(text) <= limit else text[:limit] + "..."


def _source_line(position: Position) -> str:
    """The model names this file, so only an ordinary Python source is opened."""
    try:
        path = Path(position.file).resolve()
        if path.suffix != ".py" or not path.is_file() or path.stat().st_size > MAX_SOURCE_BYTES:
            return ""
    except (OSError, RuntimeError, ValueError):
        return ""
    linecache.checkcache(str(path))
    return linecache.getline(str(path), position.line).strip()
