"""The table of PyTorch's lowerings, and the binding of a call's arguments to one.

A lowering is registered under an operator's name, such as `sum`, for all its overloads, or under
one overload, such as `max.dim`. It also serves the in-place form `sum_` and the form `view_copy`.

Its positional parameters get the first arguments, in the signature's order. Its keyword-only ones
get the others by name, with PyTorch's defaults filled in, and `node` gets the `TorchNode`. An
argument that it does not name must be at its default, or the call is refused.

| In the signature | The lowering gets |
|---|---|
| Tensor | A `Value`, also for a plain number; None if it is optional and left out |
| int, SymInt, and lists of them | An `ops.Size`: an int, or an int32 scalar `Value` |
| Scalar, float, bool | A Python number, or a scalar `Value` if only a run knows it |
| ScalarType | The dtype in which it computes, so float32 for every float |

The importer casts each result to its declared type, and checks its shape.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, partial
from types import FunctionType
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.formats.lowering_table import Lowering, LoweringTable, parameters_of
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.promotion import as_scalar, as_tensor
from litesmith.formats.pytorch.signatures import Signature, signature_of
from litesmith.formats.pytorch.tensor_types import DEFAULT_DTYPES, computing_dtype
from litesmith.ir import Value
from litesmith.ir.types import INT32_MAX

LOWERINGS = LoweringTable()
lowers = LOWERINGS.add

# They say where and how a tensor is stored, which changes none of its elements.
HARMLESS = frozenset(
    "copy device implicit layout memory_format non_blocking pin_memory requires_grad".split()
)
_UNKNOWN = Signature("", {}, {})
_VARIADIC = 0x04  # the flag of a function with *arguments


@cache
def lowering_name(operator: str) -> str | None:
    """The key in `LOWERINGS` that serves an operator. Those of ATen have no namespace."""
    namespace, _, rest = operator.partition(".")
    name, _, overload = rest.partition(".")
    prefix = "" if namespace == "aten" else f"{namespace}."
    if namespace == "aten" and signature_of(operator) is None:
        return None  # such as an overload with out=
    for candidate in (name, _functional_name(name, overload)):
        for key in (f"{prefix}{candidate}.{overload or 'default'}", f"{prefix}{candidate}"):
            if key in LOWERINGS:
                return key
    return None


def _functional_name(name: str, overload: str) -> str:
    if name.startswith("__i") and name.endswith("__"):
        return f"__{name[3:]}"
    if name.endswith("_copy"):
        original = name.removesuffix("_copy")
        signature = signature_of(f"aten.{original}.{overload}".rstrip("."))
        return original if signature and signature.effect == "views" else name
    return name.removesuffix("_")


def lowering_for(operator: str) -> Lowering | None:
    name = lowering_name(operator)
    return None if name is None else LOWERINGS[name]


def lower_call(node: TorchNode, given: Mapping[str, Any]) -> Any:
    """`given` has the call's arguments, with a value or a number in the place of each name."""
    lowering = lowering_for(node.op)
    assert lowering
    signature = signature_of(node.op) or _UNKNOWN
    arguments = bound_arguments(node.op, given)
    names = list(arguments)
    count = _positional_count(lowering, signature, len(names))
    required, defaults, takes_node = parameters_of(lowering)
    keywords: dict[str, Any] = {"node": node} if takes_node else {}
    for name in names[count:]:
        if name in required or name in defaults:
            keywords[name] = arguments[name]
        elif name in given and name not in HARMLESS and not _is_default(name, given, signature):
            raise Refusal(f"its argument '{name}' is not supported")
    return lowering(*(arguments[name] for name in names[:count]), **keywords)


def bound_arguments(operator: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """All the operator's arguments in order, each in the form that a lowering gets."""
    signature = signature_of(operator) or _UNKNOWN
    arguments = {}
    for name, kind in signature.kinds.items():
        if name in given:
            arguments[name] = _converted(given[name], kind)
        elif name in signature.defaults:
            default = signature.defaults[name]
            is_dtype = kind == "dtype" and default is not None
            arguments[name] = DEFAULT_DTYPES[default] if is_dtype else _converted(default, kind)
        else:
            raise Refusal(f"it lacks the argument '{name}'")
    return arguments | {name: x for name, x in given.items() if name not in arguments}


def _converted(argument: Any, kind: str) -> Any:
    if argument is None:
        return None
    if isinstance(argument, list):
        return [_converted(each, kind.removesuffix("s")) for each in argument]
    match kind:
        case "tensor":
            return as_tensor(argument)
        case "size":
            return _as_size(argument)
        case "sizes":  # one number may stand for a list
            return [_as_size(argument)]
        case "dtype":
            return computing_dtype(argument)
    return as_scalar(argument) if kind == "" else argument


def _as_size(size: Any) -> ops.Size:
    """An open slice ends at the largest int64."""
    if isinstance(size, Value):
        return ops.as_size(ops.saturate(size))
    return max(-INT32_MAX, min(int(size), INT32_MAX))


def _positional_count(lowering: Lowering, signature: Signature, given: int) -> int:
    function = lowering.func if isinstance(lowering, partial) else lowering
    if not isinstance(function, FunctionType):  # an IR operator takes the tensors
        return sum(kind == "tensor" for kind in signature.kinds.values())
    if function.__code__.co_flags & _VARIADIC:
        return given
    taken = len(lowering.args) if isinstance(lowering, partial) else 0
    return function.__code__.co_argcount - taken


def _is_default(name: str, given: Mapping[str, Any], signature: Signature) -> bool:
    return name in signature.defaults and given[name] == signature.defaults[name]
