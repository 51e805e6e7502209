"""Runs a float model on samples, and gathers statistics of its tensors.

LiteRT shows nothing of what happens inside a loop or a branch. So each region is also a signature
of its own, and is called from here as its owner would call it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from litesmith.ir import Array
from litesmith.quantize.statistics import Statistics
from litesmith.runtimes import tick
from litesmith.samples import Feed, Sample


class Request(NamedTuple):
    """The arguments of one tensor's `Statistics`."""

    channels: int
    keeps_gram: bool
    keeps_examples: bool


class RegionOwner(NamedTuple):
    operands: Sequence[str]  # among the outputs of the graph that holds it
    regions: Sequence[ObservedGraph]
    is_loop: bool


class ObservedGraph(NamedTuple):
    """A signature of the file, with the names of the graph's own inputs and outputs."""

    key: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    owners: Sequence[RegionOwner]


def observe(
    path: str,
    graphs: Mapping[str, ObservedGraph],
    requests: Mapping[str, Request],
    samples: Iterable[Sample],
) -> dict[str, Statistics]:
    """Return the statistics of the requested outputs, but for those that no sample reached."""
    from litesmith.runtimes.litert import Runner

    runner = Runner(path, dequantizes=True)
    found: dict[str, Statistics] = {}

    def call(graph: ObservedGraph, feed: Feed) -> list[Array]:
        answers = runner(graph.key, feed)
        for name, array in answers.items():
            if name in requests:
                if name not in found:
                    found[name] = Statistics(*requests[name])
                found[name].add(array)
        for owner in graph.owners:
            enter(owner, [answers[name] for name in owner.operands])
        return [answers[name] for name in graph.outputs]

    def call_region(region: ObservedGraph, arguments: Sequence[Array]) -> list[Array]:
        return call(region, dict(zip(region.inputs, arguments, strict=True)))

    def enter(owner: RegionOwner, operands: list[Array]) -> None:
        if owner.is_loop:
            condition, body = owner.regions
            while call_region(condition, operands)[0]:
                results = call_region(body, operands)
                operands[: len(results)] = results
        else:
            then, otherwise = owner.regions
            call_region(then if operands[0] else otherwise, operands[1:])

    for key, feed in samples:
        call(graphs[key], feed)
        tick()
    for statistics in found.values():
        statistics.finish()
    return found
