"""Outputs that are C code: a header alone, or a source with its header."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from litesmith.diagnostics.errors import UsageError
from litesmith.filesystem.output_file import naming_errors
from litesmith.program import Program

if TYPE_CHECKING:
    from litesmith.report.budget import Budget

HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".h++")
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++")
_NOT_IN_AN_INCLUDE = '"\\?'
_HEAD_BYTES = 1 << 16  # of a header, in which its mark may follow a licence


def is_c_code(destination: Path) -> bool:
    """Whether the output is a header, or a source that comes with one."""
    return destination.suffix.lower() in (*HEADER_SUFFIXES, *SOURCE_SUFFIXES)


def files_of(destination: Path) -> list[Path]:
    """The output, and after a source its header."""
    if destination.suffix.lower() not in SOURCE_SUFFIXES:
        return [destination]
    if any(each in _NOT_IN_AN_INCLUDE or each < " " for each in destination.name):
        raise UsageError(f"C cannot include a file named {destination.stem!r}: choose another name")
    return [destination, destination.with_suffix(".h")]


def check_implied_header(header: Path) -> None:
    """The user has named only the source, so its header must not replace one of theirs."""
    from litesmith.formats.tflite.writing.header import MARK

    if header.is_file() and os.access(header, os.R_OK):
        with header.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head.strip() and MARK.encode() not in head:
            message = f"the source's header would replace {header}, which Litesmith did not write"
            raise UsageError(f"{message}: choose another name, or delete that file first")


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
