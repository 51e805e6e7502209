"""A model's own nodes in Graphviz's language, with the dynamic ones shaded."""

from __future__ import annotations

from litesmith.analysis.dynamic import Dynamism
from litesmith.diagnostics.wording import printable
from litesmith.ir import Model
from litesmith.ir.outline import SourceNode


def dot_text(model: Model) -> str:
    lines = ["digraph model {", "  node [shape=box, style=filled, fillcolor=white];"]
    ids: dict[SourceNode, int] = {}
    for number, (key, outline) in enumerate(model.outlines.items()):
        dynamic = Dynamism(outline).nodes
        lines.append(f"  subgraph cluster_{number} {{ label={_quoted(key)};")
        for node in outline:
            ids[node] = len(ids)
            types = ["unknown" if x is None else str(x.type) for x in node.outputs.values()]
            label = _quoted(node.operator, node.name, *types[:4])
            shade = ", fillcolor=moccasin" if node in dynamic else ""
            lines.append(f"    n{ids[node]} [label={label}{shade}];")
        lines += [f"    n{ids[a]} -> n{ids[node]};" for node in outline for a, _ in node.sources]
        lines.append("  }")
    return "\n".join([*lines, "}"])


def _quoted(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'
