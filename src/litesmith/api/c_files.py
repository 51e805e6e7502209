"""Outputs that are C code: a header alone, or a source with its header."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from litesmith.diagnostics.errors import UsageError
from litesmith.filesystem.output_file import naming_errors
from litesmith.program import Program

if TYPE_CHECKING:
    from litesmith.report.budget import Budget

HEADER_SUFFIXES = (".h", ".hpp")
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
_NOT_IN_AN_INCLUDE = '"\\?'


def is_header(destination: Path) -> bool:
    """Whether the output is a header, or a source that comes with one."""
    return destination.suffix.lower() in (*HEADER_SUFFIXES, *SOURCE_SUFFIXES)


def files_of(destination: Path) -> list[Path]:
    """The output, and after a source its header."""
    if destination.suffix.lower() not in SOURCE_SUFFIXES:
        return [destination]
    if any(each in _NOT_IN_AN_INCLUDE or each < " " for each in destination.name):
        raise UsageError(f"C cannot include a file named {destination.stem!r}: choose another name")
    return [destination, destination.with_suffix(".h")]


def write_c_files(
    program: Program,
    budget: Budget | None,
    model: Path,
    paths: Sequence[Path],
    drafts: Sequence[BinaryIO],
) -> None:
    """`model` is the .tflite file, and there is a draft for each of the `paths` of `files_of`."""
    from litesmith.formats.tflite.writing.header import write_header, write_source

    stem = paths[0].stem
    figures = {}
    if budget:
        figures = {
            "ACTIVATION_BYTES": budget.activations,
            "STATE_BYTES": budget.state,
            "VARIABLE_COUNT": budget.variables,
        }
    has_source = len(paths) > 1
    with model.open("rb") as content:
        if has_source:
            with naming_errors(paths[0]):
                write_source(stem, paths[1].name, drafts[0], content)
        with naming_errors(paths[-1]):
            write_header(program, figures, stem, drafts[-1], None if has_source else content)
