"""Fits a finished program into a microcontroller's flash and arena."""

from __future__ import annotations

from pathlib import Path

from litesmith.formats.tflite.reading.file import File
from litesmith.kernels.passthrough import declared_type
from litesmith.options import Options
from litesmith.program import Program
from litesmith.program.arena import PLAN_HEAD, UNPLANNED, Arena, unplanned_arena, with_arena
from litesmith.program.lifetimes import aligned, byte_count, timeline_of
from litesmith.program.source_file import PLAN_NAME
from litesmith.program.stripping import stripped


def embedded(program: Program, options: Options) -> tuple[Program, Arena]:
    scratch_sizes = options.target.scratch_sizes
    if not program.file.unchanged:
        return with_arena(stripped(program, options.keep_names), scratch_sizes)
    arena = unplanned_arena(timeline_of(program, scratch_sizes))
    if planned := _planned_bytes(program.file.unchanged):
        # Such a plan may overlap tensors on purpose, but it has no say over scratch buffers.
        has_scratch = any(map(scratch_sizes, program.operators))
        size = max(planned, arena.lower_bound) if has_scratch else planned
        arena = arena._replace(size=size, lower_bound=min(arena.lower_bound, size), is_planned=True)
    return program, arena


def _planned_bytes(path: Path) -> int:
    """Where the last tensor ends, by the plan of a file that is only copied. Without one, 0."""
    file = File(path)
    tensors = [tensor for subgraph in file.model.subgraphs for tensor in subgraph.tensors]
    ends = [0]
    for entry in file.model.metadata:
        if entry.name == PLAN_NAME:
            data = file.data_of(entry).array
            offsets = data[: len(data) // 4 * 4].view("<i4")[PLAN_HEAD:].tolist()
            ends += [
                offset + aligned(byte_count(declared_type(tensor)))
                for offset, tensor in zip(offsets, tensors, strict=False)
                if offset != UNPLANNED
            ]
    return max(ends)
