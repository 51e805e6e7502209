"""Writes a conversion's report: as a web page if its name says so, and otherwise as JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from litesmith.compile.compilation import Compilation
from litesmith.filesystem.output_file import replacing
from litesmith.report.budget import Budget
from litesmith.report.conversion import conversion_report

PAGE_SUFFIXES = (".html", ".htm")


def save_report(
    path: Path,
    name: str,
    arguments: Mapping[str, Any],
    compilation: Compilation,
    warnings: Sequence[str],
    cost: Any,
    budget: Budget | None,
    written: Path | None = None,
    **outcome: Any,
) -> None:
    """The outcome is the `program` that was written, or the `errors`. `cost` is the quantizer's."""
    content = conversion_report(dict(arguments), compilation, warnings, **outcome)
    content["name"] = name
    if cost:
        layers = [layer._asdict() for layer in cost.layers]
        content["quantization"] = vars(cost) | {"layers": layers}
    if budget:
        content["budget"] = vars(budget)
    with compilation.stage("report"), replacing(path) as file:
        if path.suffix.lower() in PAGE_SUFFIXES:
            from litesmith.report.page import page

            file.write(page(content, written, **outcome).encode(errors="replace"))
        else:
            file.write(json.dumps(content, indent=2).encode() + b"\n")
