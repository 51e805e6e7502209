"""A model's description, and the list of passes, as text."""

from __future__ import annotations

import textwrap
from typing import Any

from litesmith.cli.interfaces import tensor_lines
from litesmith.cli.metadata_text import metadata_lines
from litesmith.compile.names import all_rules
from litesmith.compile.passes import PASSES
from litesmith.diagnostics.wording import printable
from litesmith.formats.tensorflow.transforms import INFERENCE_PIPELINE, TRANSFORMS
from litesmith.options import Options
from litesmith.report.sizes import byte_size

LISTED = 8  # causes or regions in each graph; --json has them all


def description_text(description: dict[str, Any]) -> str:
    lines = _container_lines(description["container"]) if "container" in description else []
    for signature in description["signatures"]:
        lines += _signature_lines(signature)
        for graph in description["graphs"]:
            if graph["signature"] == signature["key"]:
                lines += _graph_lines(graph)
        if signature["static_with"]:
            lines.append(f"  static with, for instance: {' '.join(signature['static_with'])}")
        lines.append("")
    lines += metadata_lines(description)
    return "\n".join(map(printable, lines))


def _container_lines(container: dict[str, Any]) -> list[str]:
    rows = [("section", f"{x['kind']}, {byte_size(x['size'])}") for x in container["sections"]]
    if "sampling" in container:
        template = container["chat_template"]
        rows += [
            ("context", f"{container['context']:,} tokens" if container["context"] else "not set"),
            ("start token", str(container["start_token"] or "none")),
            ("stop tokens", ", ".join(map(str, container["stop_tokens"]))),
            ("sampling", ", ".join(f"{key} {x}" for key, x in container["sampling"].items())),
            ("chat template", f"{len(template):,} characters" if template else "none"),
        ]
    return ["container", *(f"  {label:14} {text}" for label, text in rows), ""]


def _tensor_lines(tensors: list[dict[str, Any]]) -> list[str]:
    return tensor_lines({each["name"]: each["type"] for each in tensors})


def _signature_lines(signature: dict[str, Any]) -> list[str]:
    operators = signature["operators"]
    count = signature["multiply_adds"]
    kinds = ", ".join(f"{name} {number:,}" for name, number in operators["by_type"].items())
    shapes = ", ".join(f"{name}={shape}" for name, shape in signature["counted_at"].items())
    return [
        f"signature {signature['key']}",
        *(f"  input          {line}" for line in _tensor_lines(signature["inputs"])),
        *(f"  output         {line}" for line in _tensor_lines(signature["outputs"])),
        f"  parameters     {signature['parameters']:,}",
        f"  multiply-adds  {count if isinstance(count, str) else f'{count:,}'}"
        + (f" at {shapes}" if shapes else ""),
        f"  operators      {operators['total']:,}",
        *textwrap.wrap(kinds, 100, initial_indent=" " * 17, subsequent_indent=" " * 17),
    ]


def _graph_lines(graph: dict[str, Any]) -> list[str]:
    causes = [f"because {cause['message']}" for cause in graph["causes"]]
    regions = [_region_line(region) for region in graph["regions"]]
    lines = [f"  graph {graph['name']}: {'dynamic' if graph['dynamic'] else 'static'}"]
    for items in (causes, regions if graph["dynamic"] else []):
        more = [f"and {len(items) - LISTED:,} more"] if len(items) > LISTED else []
        lines += [f"    {item}" for item in items[:LISTED] + more]
    return lines


def _region_line(region: dict[str, Any]) -> str:
    nodes = region["nodes"]
    extent = f"{len(nodes):,} operators, {nodes[0]} to {nodes[-1]}" if nodes[1:] else nodes[0]
    return f"{'dynamic' if region['dynamic'] else 'static'} region: {extent}"


def passes_text() -> str:
    lines = ["Passes of `convert`, with their rules\n"]
    for number, each in enumerate(PASSES):
        if each in PASSES[:number]:
            lines.append(f"{each.name}: once more, where a layer was written out")
            continue
        lines.append(f"{each.name}: {each.summary}{'' if each.is_optional else ' (always runs)'}")
        rules = all_rules(each, Options())
        lines += [f"  {r.name:30} {r.effect.value:17} {r.summary}".rstrip() for r in rules]
    lines.append("\nPasses of `transform`; * marks those of its inference pipeline\n")
    for name, transform in TRANSFORMS.items():
        usage = name + "".join(f"[:{key}={example}]" for key, example in transform.options.items())
        lines.append(f"{'*' if name in INFERENCE_PIPELINE else ' '} {usage:30} {transform.summary}")
    return "\n".join(lines)
