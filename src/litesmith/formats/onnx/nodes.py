"""A node, as a lowering sees it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from litesmith.diagnostics.errors import require
from litesmith.diagnostics.locations import Frame, NodeLocation, Position
from litesmith.formats.onnx import schema
from litesmith.formats.onnx.branches import Branches
from litesmith.formats.onnx.dynamic_layers import DynamicLayers
from litesmith.formats.onnx.packed_sequence import PackedSequence
from litesmith.formats.onnx.tensor_sequence import TensorSequence
from litesmith.formats.onnx.tensors import read_sparse, read_tensor
from litesmith.ir import Quantization, Value

Item: TypeAlias = Value | TensorSequence | PackedSequence | None
STANDARD_DOMAINS = ("", "ai.onnx")
_FRAME = re.compile(r'File "(.+)", line (\d{1,9}), in (\S+)')
_OLD_FRAME = re.compile(r"^(.+)\((\d{1,9})\): (\S+)$", re.MULTILINE)
_TORCH = re.compile(r"(^|[/\\])torch[/\\]|^<")


class Context(Protocol):
    """What the lowerings of one model share."""

    path: Path
    keeps_blocks: bool  # whether four-bit weights may keep their blocks of scales
    # For each result of quantizing: the real value that was rounded, and how.
    levels: dict[Value, tuple[Value, Quantization]]
    dynamic_layers: DynamicLayers
    branches: Branches
    inexact_sums: dict[Value, str]  # integer sums that may be too large for float32, by operator


class Subgraph(NamedTuple):
    """An attribute that is a graph. Each call lowers it anew, on these arguments."""

    lower: Callable[..., list[Any]]
    output_count: int

    def __call__(self, *arguments: Item, is_unrolled: bool = False) -> list[Any]:
        return self.lower(*arguments, is_unrolled=is_unrolled)


class Node:
    def __init__(
        self,
        proto: Any,
        opset: int,
        context: Context,
        arguments: Mapping[str, Any],
        bind: Callable[[Any], Subgraph],
    ) -> None:
        """`arguments` are the attributes of the function call that it lies in."""
        self.op = operator_of(proto)
        self.proto = proto
        self.opset = opset
        self.context = context
        self._bind = bind
        self.wanted = [bool(name) for name in proto.output]
        given = {
            each.name: arguments.get(each.ref_attr_name) if each.ref_attr_name else each
            for each in proto.attribute
        }
        self.attributes = {name: each for name, each in given.items() if each is not None}

    def wants(self, index: int) -> bool:
        """Return whether the node has this output, and gives it a name."""
        return index < len(self.wanted) and self.wanted[index]

    def read(self, name: str) -> Any:
        """Return an attribute's value. A list is a tuple, and the strings in one stay bytes."""
        attribute = self.attributes[name]
        field = schema.ATTRIBUTE_FIELDS.get(attribute.type, "")
        require(field, f"its attribute '{name}' is of an unknown kind")
        value = getattr(attribute, field)
        match field:
            case "t":
                return read_tensor(value, self.context.path)
            case "sparse_tensor":
                return read_sparse(value, self.context.path)
            case "g":
                return self._bind(value)
            case "s":
                return value.decode(errors="replace")
        return value if field in ("f", "i") else tuple(value)

    def plain_attributes(self) -> dict[str, Any]:
        return {name: _plain(self.read(name)) for name in sorted(self.attributes)}


def operator_of(proto: Any) -> str:
    """Return the operator's name in the table of lowerings. Another domain's has it as a prefix."""
    name: str = proto.op_type
    return name if proto.domain in STANDARD_DOMAINS else f"{proto.domain}.{name}"


def _plain(value: Any) -> Any:
    require(not isinstance(value, Subgraph), "a graph cannot be stored in a custom operator")
    if hasattr(value, "array"):
        return value.array.tolist()
    return list(value) if isinstance(value, tuple) else value


def name_of_node(proto: Any) -> str:
    """Return the node's name, after that of its PyTorch module if the exporter recorded it."""
    name: str = proto.name or next(filter(None, proto.output), proto.op_type)
    for entry in proto.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            if modules := [text for text in re.findall(r"'([^']*)'", entry.value)[:-1] if text]:
                return f"{modules[-1]}/{name}"
    return name


def location_of(proto: Any, function: str) -> NodeLocation:
    domain = "onnx" if proto.domain in STANDARD_DOMAINS else proto.domain
    operator = f"{domain}.{proto.op_type}"
    return NodeLocation(name_of_node(proto), operator, function, lambda _: _stack(proto))


def _stack(proto: Any) -> Sequence[Frame]:
    """Return the frames outside PyTorch that made the node, innermost first."""
    texts = [each.value for each in proto.metadata_props if each.key.endswith(".stack_trace")]
    found = _FRAME.findall("".join(texts))[::-1]
    if not found:  # PyTorch's older exporter writes the stack here, innermost first
        found = _OLD_FRAME.findall(proto.doc_string.decode(errors="replace"))
    return [
        Frame(function, Position(file, int(line)))
        for file, line, function in found
        if not _TORCH.search(file)
    ]
