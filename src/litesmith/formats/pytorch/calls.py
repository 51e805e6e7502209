"""The nodes of a program, with their arguments decoded from JSON."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from litesmith.diagnostics.errors import Refusal
from litesmith.diagnostics.locations import Frame, NodeLocation, Position
from litesmith.formats.named_graph import NamedNode
from litesmith.formats.pytorch.tensor_types import TensorMeta
from litesmith.ir import DType

if TYPE_CHECKING:
    from litesmith.nn.quantization import FloatSources

_FRAME = re.compile(r'File "([^"\n]*)", line ([0-9]{1,9}), in (\S+)')
_TORCH_SOURCE = re.compile(r"[/\\]torch[/\\](?:_|nn[/\\]|fx[/\\]|utils[/\\]|functional)|<eval_")
_PLAIN = """as_int as_ints as_bool as_bools as_string as_strings as_int_lists as_memory_format
as_layout as_device as_operator as_scalar_type""".split()
_LISTS = {
    "as_floats": "as_float",
    "as_float_lists": "as_floats",
    "as_tensors": "as_tensor",
    "as_nested_tensors": "as_tensors",
    "as_optional_tensors": "as_optional_tensor",
    "as_sym_ints": "as_sym_int",
    "as_sym_floats": "as_sym_float",
    "as_sym_bools": "as_sym_bool",
}


class Name(NamedTuple):
    """An argument that the graph computes: a tensor, or a number that only a run knows."""

    text: str


class Subprogram(NamedTuple):
    """An argument that is a graph, still as JSON."""

    name: str
    graph: Mapping[str, Any]


@dataclass(eq=False, slots=True, kw_only=True)
class TorchNode(NamedNode):
    """`attributes` has every argument that the call gives, by name, tensors too."""

    metas: Sequence[TensorMeta | None] = ()  # of each result that is a tensor
    operand_meta: TensorMeta | None = None  # of the first argument
    float_sources: FloatSources = field(init=False)  # the importer's, for the whole model

    @property
    def dtype(self) -> DType:
        """The element type of the first result, which PyTorch's promotion has decided."""
        return self.meta.dtype

    @property
    def meta(self) -> TensorMeta:
        meta = self.metas[0]
        if meta is None:
            raise ValueError("its result is not declared")
        return meta


def decode(argument: Mapping[str, Any]) -> Any:
    """An argument is an object whose one key says which kind it is."""
    ((kind, content),) = argument.items()
    if kind in _PLAIN:
        return content
    if kind in _LISTS:
        return [decode({_LISTS[kind]: each}) for each in content]
    match kind:
        case "as_none":
            return None
        case "as_tensor":
            return Name(content["name"])
        case "as_name":
            return Name(content)
        case "as_float":
            return float(content)  # infinity and NaN are strings
        case "as_complex":
            return complex(float(content["real"]), float(content["imag"]))
        case "as_optional_tensor" | "as_sym_int" | "as_sym_float" | "as_sym_bool":
            return decode(content)
        case "as_graph":
            return Subprogram(content["name"], content["graph"])
    hint = "export a model that takes and holds only tensors and numbers"
    raise Refusal(f"the program has an argument of the kind {kind.removeprefix('as_')}", hint)


def leaves(argument: Any) -> Iterator[Any]:
    """The argument, or all that its lists hold."""
    if isinstance(argument, list):
        for each in argument:
            yield from leaves(each)
    else:
        yield argument


def names_in(argument: Any) -> list[str]:
    return [each.text for each in leaves(argument) if isinstance(each, Name)]


def substituted(argument: Any, replacement: Callable[[str], Any]) -> Any:
    """The argument with each of its names replaced."""
    if isinstance(argument, list):
        return [substituted(each, replacement) for each in argument]
    return replacement(argument.text) if isinstance(argument, Name) else argument


def operator_of(target: str) -> str:
    """aten.relu for torch.ops.aten.relu.default, and operator.mul for _operator.mul."""
    return target.removeprefix("torch.ops.").removesuffix(".default").lstrip("_")


def location_of(name: str, operator: str, metadata: Mapping[str, str]) -> NodeLocation:
    """A node is named with the path of its module, such as encoder.0/linear_3."""
    innermost = metadata.get("nn_module_stack", "").rpartition(";")[2].split(",")
    module = innermost[1] if len(innermost) > 2 else ""
    find_stack = partial(_user_frames, metadata.get("stack_trace", ""))
    return NodeLocation(f"{module}/{name}" if module else name, operator, "", find_stack)


def _user_frames(trace: str, _: NodeLocation) -> list[Frame]:
    found = _FRAME.findall(trace)[::-1]
    frames = [each for each in found if not _TORCH_SOURCE.search(each[0])]
    return [Frame(function, Position(file, int(line))) for file, line, function in frames]
