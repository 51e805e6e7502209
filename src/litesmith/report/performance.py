"""The page's sections on how the written file runs: latency, memory and XNNPACK's partitions."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import ConversionError, Refusal
from litesmith.diagnostics.notices import collecting_warnings
from litesmith.diagnostics.wording import counted
from litesmith.formats.interface import DEFAULT_SIGNATURE
from litesmith.formats.opening import opened
from litesmith.options import Options
from litesmith.profiling.steps import Step, measured_steps, unmeasured_steps
from litesmith.report.markup import Markup, bullets, chart, join, plot, table, tag
from litesmith.report.sizes import byte_size, duration
from litesmith.runtimes.entry import Entry

COSTLIEST = 10  # layers that are charted
WAIT_SECONDS = 20  # for one run; the conversion is waiting for its report


def layer_of(operator: dict[str, Any]) -> str:
    """The user's name for an entry of the report's `operators`."""
    return str((operator["sources"] or [operator["operator"]])[-1])


def performance_sections(report: dict[str, Any], written: Path) -> dict[str, Markup | None]:
    """A file that cannot be run here is still a good conversion, so that is only noted."""
    try:
        with opened(written, Options()) as (path, _), collecting_warnings() as warnings:
            assert isinstance(path, Path)  # which is now out of any container
            entry = Entry(path, Options(signatures=_main_signature(report)))
            if "budget" in report:  # times on this machine say nothing about a microcontroller
                return {"Memory": _memory(_named(unmeasured_steps(entry), entry, report), "")}
            call = entry.call(None)
            entry.seconds = WAIT_SECONDS
            partitions, steps = measured_steps(entry, call, threads=1)
    except (Refusal, ConversionError) as failure:
        reason = failure.errors[0].message
        return {"XNNPACK partitions": tag("p", f"LiteRT could not load the model here: {reason}")}
    steps = _named(steps, entry, report)
    shapes = ", ".join(f"{name}={list(x.shape)}" for name, x in list(call.feeds[0].items())[:4])
    subject = f"The signature {entry.key} ran on seeded inputs ({shapes or 'none'}). "
    return {
        "Latency": join([_latency(steps, subject), bullets(warnings) if warnings else ""]),
        "Memory": _memory(steps, " XNNPACK's scratch buffers come on top."),
        "XNNPACK partitions": _partitions(entry.key, partitions, steps),
    }


def _main_signature(report: dict[str, Any]) -> list[str]:
    keys = [each["key"] for each in report["signatures"]]
    return ([key for key in (DEFAULT_SIGNATURE, "decode") if key in keys] or keys)[:1]


def _named(steps: list[Step], entry: Entry, report: dict[str, Any]) -> list[Step]:
    """The source's names are better than the file's, which are made unique or left out."""
    own = [each for each in report["operators"] if each["subgraph"] == entry.subgraph]
    return [step._replace(name=layer_of(own[step.position])) for step in steps]


def _points(steps: list[Step], field: str) -> list[tuple[str, float]]:
    return [(f"{step.name} ({step.operator})", getattr(step, field) or 0) for step in steps]


def _latency(steps: list[Step], subject: str) -> Markup:
    seconds: dict[str, float] = defaultdict(float)
    for step in steps:
        seconds[step.name] += step.seconds or 0
    if not (total := sum(seconds.values())):
        return tag("p", "No time was measured.")
    words = f"On one thread of the converting machine's CPU, its operators took {duration(total)}."
    outside = {n for n, step in enumerate(steps) if step.outside_xnnpack}
    title = "The time of each operator, in the order in which they run"
    title += "; orange ones run outside XNNPACK" if outside else ""
    return join(
        [
            tag("p", subject + words),
            plot(title, _points(steps, "seconds"), duration, outside),
            tag("h3", "The costliest layers"),
            chart(seconds, duration, bars=COSTLIEST),
        ]
    )


def _memory(steps: list[Step], remark: str) -> Markup | None:
    if not steps:
        return None
    busiest = max(steps, key=lambda step: step.live_bytes)
    words = f"At most {byte_size(busiest.live_bytes)} of activations are alive, at {busiest.name}."
    title = "The live bytes at each operator, in the order in which they run"
    return join([tag("p", words + remark), plot(title, _points(steps, "live_bytes"), byte_size)])


def _partitions(key: str, count: int, steps: list[Step]) -> Markup:
    rows = [(x.position, x.operator, x.name, x.outside_xnnpack) for x in steps if x.outside_xnnpack]
    words = f"The signature {key} runs in {counted(count, 'partition')}. "
    if not rows:
        return tag("p", words + "XNNPACK takes every operator.")
    listing = table(("Index", "Operator", "Source", "Why"), rows)
    return join([tag("p", words + "These operators stay outside:"), listing])
