"""Plans the memory that a microcontroller's runtime gives to activations."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from litesmith.ir import constant
from litesmith.program.lifetimes import ScratchSizes, Timeline, timeline_of
from litesmith.program.ordering import with_lowest_peak
from litesmith.program.placement import as_the_runtime_places, extent, tightly_placed
from litesmith.program.records import Operator, Program
from litesmith.program.source_file import PLAN_NAME

PLAN_HEAD = 3  # numbers before the offsets: a version, a subgraph, and how many offsets follow
UNPLANNED = -1
MAX_PLANNED_BYTES = (1 << 31) - 1


class Arena(NamedTuple):
    size: int  # of the activations and the kernels' scratch buffers
    lower_bound: int  # the most bytes that one step needs
    busiest: Operator | None  # the operator of that step
    is_planned: bool  # whether the file holds the offsets


def with_arena(program: Program, scratch_sizes: ScratchSizes) -> tuple[Program, Arena]:
    """The program in the order that needs least, with a plan if that beats the runtime's own."""
    metadata = [entry for entry in program.file.metadata if entry[0] != PLAN_NAME]
    reordered = program._replace(subgraphs=[with_lowest_peak(each) for each in program.subgraphs])
    given = timeline_of(program, scratch_sizes)
    other = timeline_of(reordered, scratch_sizes)
    arena, offsets = _smallest(other)
    if other.lifetimes != given.lifetimes and max(given.loads()) <= arena.size:
        # A lower peak is not always a smaller arena: the order as given may pack better.
        given_arena, given_offsets = _smallest(given)
        if given_arena.size <= arena.size:
            reordered = program
            arena = given_arena
            offsets = given_offsets
    program = reordered
    if offsets:
        count = sum(len(each.tensors) for each in program.subgraphs)
        plan = [1, 0, count, *(offsets.get(number, UNPLANNED) for number in range(count))]
        metadata.append((PLAN_NAME, constant(np.array(plan, "<i4").view(np.uint8))))
    return program._replace(file=replace(program.file, metadata=metadata)), arena


def unplanned_arena(timeline: Timeline) -> Arena:
    """What the runtime needs if it is left to itself."""
    loads = timeline.loads()
    bound = max(loads)
    busiest = (timeline.operators.get(step) for step, load in enumerate(loads) if load == bound)
    size = extent(timeline.lifetimes, as_the_runtime_places(timeline.lifetimes))
    return Arena(size, bound, next(filter(None, busiest), None), is_planned=False)


def _smallest(timeline: Timeline) -> tuple[Arena, dict[int, int]]:
    """The arena with the offsets of its tensors, or with none if the runtime does as well."""
    lifetimes = timeline.lifetimes
    arena = unplanned_arena(timeline)
    if arena.size == arena.lower_bound or not timeline.is_exact:
        return arena, {}
    placed = tightly_placed(lifetimes, arena.lower_bound)
    # A plan cannot name scratch buffers. It leaves gaps for them, which the runtime finds.
    fixed = {index: at for index, at in placed.items() if lifetimes[index].tensor is not None}
    has_scratch = len(fixed) < len(placed)
    size = extent(lifetimes, as_the_runtime_places(lifetimes, fixed) if has_scratch else placed)
    if size >= arena.size or size > MAX_PLANNED_BYTES:
        return arena, {}
    offsets = {x.tensor: fixed[i] for i, x in enumerate(lifetimes) if x.tensor is not None}
    return arena._replace(size=size, is_planned=True), offsets
