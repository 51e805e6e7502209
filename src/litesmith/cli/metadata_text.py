"""A model's metadata and attached files, as text."""

from __future__ import annotations

from typing import Any

from litesmith.diagnostics.wording import counted

LISTED = 8  # numbers or labels; --json has them all


def metadata_lines(description: dict[str, Any]) -> list[str]:
    lines = []
    if description["metadata"] is not None:
        lines += ["metadata", *_indented(_table_lines(description["metadata"])), ""]
    if files := description["attached_files"]:
        lines += ["attached files", *_indented([_file_line(file) for file in files]), ""]
    return lines


def _table_lines(table: dict[str, Any]) -> list[str]:
    """One line for each field, under its name in the JSON form."""
    lines = []
    for name, value in table.items():
        if isinstance(value, dict):
            # A union's fields follow the line that names its member.
            heading = [] if f"{name}_type" in table else [name]
            lines += [*heading, *_indented(_table_lines(value))]
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            for index, each in enumerate(value):
                lines += [f"{name}[{index}]", *_indented(_table_lines(each))]
        else:
            lines.append(f"{name}: {_listed(value) if isinstance(value, list) else value}")
    return lines


def _file_line(file: dict[str, Any]) -> str:
    line = f"{file['name']}: {counted(file['size'], 'byte')}"
    if labels := file.get("labels"):
        return f"{line}, {counted(len(labels), 'label')}: {_listed(labels)}"
    return line


def _listed(values: list[Any]) -> str:
    more = f", and {len(values) - LISTED:,} more" if len(values) > LISTED else ""
    return ", ".join(map(str, values[:LISTED])) + more


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
