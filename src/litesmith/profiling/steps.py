"""The operators of a signature in the order in which they run, each with what it costs."""

from __future__ import annotations

from typing import Any, NamedTuple

from litesmith.diagnostics.notices import warn
from litesmith.formats.tflite.reading.file import File, called_subgraphs, text_of
from litesmith.profiling.memory import live_bytes
from litesmith.profiling.xnnpack import reason_for_leaving
from litesmith.runtimes import RunFailure, run
from litesmith.runtimes.entry import Call, Entry
from litesmith.runtimes.variants import has_data, weight_unpackers

PROFILED_SECONDS = 0.5


class Step(NamedTuple):
    """One operator, at `position` in its subgraph. What was not measured is None."""

    position: int
    operator: str
    name: str  # of its first result, which converters name after the layer
    live_bytes: int
    seconds: float | None = None
    outside_xnnpack: str | None = None  # why, if it is


def unmeasured_steps(entry: Entry, shapes: dict[int, list[int]] | None = None) -> list[Step]:
    """Operators that only widen weights are left out, since XNNPACK does that when it loads."""
    file = entry.file
    graph = entry.tables
    unpackers = weight_unpackers(file, graph)
    alive = live_bytes(graph, _constants(file, graph), shapes or {})
    return [
        Step(index, _operator_name(file, each), _layer_name(graph, each, index), alive[index])
        for index, each in enumerate(graph.operators)
        if index not in unpackers
    ]


def measured_steps(entry: Entry, call: Call, threads: int) -> tuple[int, list[Step]]:
    """Returns the number of XNNPACK's partitions, too."""
    graph = entry.tables
    partitions, left = run("operators.delegation", call, seconds=entry.seconds)
    constants = _constants(entry.file, graph)
    reasons = {
        n: reason_for_leaving(entry.file, graph, graph.operators[n], constants) for n in left
    }
    seconds = _seconds(entry, call, threads)
    return partitions, [
        step._replace(
            seconds=seconds.get(step.position), outside_xnnpack=reasons.get(step.position)
        )
        for step in unmeasured_steps(entry, shapes_in_a_run(entry, call))
    ]


def shapes_in_a_run(entry: Entry, call: Call) -> dict[int, list[int]]:
    """Empty if they are the file's own."""
    tensors = entry.tables.tensors
    given = {entry.input_indices[name]: list(x.shape) for name, x in call.feeds[0].items()}
    is_resized = any(tensors[index].shape != shape for index, shape in given.items())
    if not (is_resized or any(-1 in tensor.shapeSignature[1:] for tensor in tensors)):
        return {}
    try:
        shapes: dict[int, list[int]] = run("operators.shapes", call, seconds=entry.seconds)
    except RunFailure as failure:
        warn(
            f"live bytes are at the file's own sizes, since a run without XNNPACK failed: {failure}"
        )
        return {}
    return shapes


def _seconds(entry: Entry, call: Call, threads: int) -> dict[int, float]:
    if not entry.tables.operators:
        return {}
    arguments = (call, entry.input_indices, threads, PROFILED_SECONDS)
    try:
        seconds: dict[int, float] = run("operators.seconds", *arguments, seconds=entry.seconds)
    except RunFailure as failure:
        reason = f"LiteRT's profiler failed: {failure}"
        graphs = entry.file.model.subgraphs
        called = {n for each in entry.tables.operators for n in called_subgraphs(each)}
        if any(x.isVariable for number in called for x in graphs[number].tensors):
            reason = "LiteRT's profiler does not load a fused recurrent layer in a loop or branch"
        warn(f"there are no times by layer, since {reason}")
        return {}
    return seconds


def _constants(file: File, graph: Any) -> set[int]:
    stored = {index for index, tensor in enumerate(graph.tensors) if has_data(file, tensor)}
    return stored.union(*(graph.operators[n].outputs for n in weight_unpackers(file, graph)))


def _operator_name(file: File, operator: Any) -> str:
    custom = file.model.operatorCodes[operator.opcodeIndex].customCode
    return text_of(custom) or file.name_of(operator)


def _layer_name(graph: Any, operator: Any, index: int) -> str:
    names = (text_of(graph.tensors[each].name) for each in operator.outputs)
    return next(filter(None, names), f"#{index}")
