"""Reading and writing the strings by which a NodeDef refers to other nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from litesmith.formats.tensorflow.graph.node_graph import split_tensor_name

_LOCATED_AT = b"loc:@"


def node_name(edge: str) -> str:
    return split_tensor_name(edge.removeprefix("^"))[0]


def tensor_name(name: str, index: int) -> str:
    return f"{name}:{index}" if index else name


def canonical(edge: str) -> str:
    """Return an edge in its shorter form, since `x:0` and `x` are one tensor."""
    return edge.removesuffix(":0")


def data_inputs(node: Any) -> list[str]:
    return [canonical(edge) for edge in node.input if not edge.startswith("^")]


def control_inputs(node: Any) -> list[str]:
    return [edge for edge in node.input if edge.startswith("^")]


def set_inputs(node: Any, data: Iterable[str], controls: Iterable[str] = ()) -> None:
    node.input[:] = [*data, *dict.fromkeys(controls)]


def colocation_targets(node: Any) -> list[str]:
    entries = node.attr["_class"].list.s if "_class" in node.attr else ()
    return [
        e[len(_LOCATED_AT) :].decode(errors="replace") for e in entries if e.startswith(_LOCATED_AT)
    ]


def retarget_colocation(node: Any, rename: Callable[[str], str | None]) -> None:
    """Rename the nodes that a node is colocated with. Where `rename` gives None, drop one."""
    old = colocation_targets(node)
    new = [name for name in map(rename, old) if name is not None]
    if new != old:
        entries = node.attr["_class"].list.s
        others = [entry for entry in entries if not entry.startswith(_LOCATED_AT)]
        entries[:] = others + [_LOCATED_AT + name.encode() for name in new]
        if not entries:
            del node.attr["_class"]
