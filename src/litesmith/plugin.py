"""What a `--plugin` file may use. Tensors have `shape`, `dtype` and Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.tensorflow.graph.nodes import GraphContext, Node
from litesmith.formats.tensorflow.graph.op_defs import op_def_of
from litesmith.formats.tensorflow.graph.stacks import Stacks
from litesmith.formats.tensorflow.lowerings import LIST_OPERANDS, LOWERINGS, lower_node
from litesmith.formats.tensorflow.storage.schema import GraphDef, NodeDef
from litesmith.formats.tensorflow.storage.tensors import dtype_number
from litesmith.ir import Value, constant
from litesmith.plugins.loading import Extension, NamedFamily
from litesmith.plugins.tensors import Tensor, unwrapped, wrapped

__all__ = ["family", "lowering", "made_by", "refuse", "rule", "tf"]


def lowering(operator: str) -> Callable[[Callable[..., Any]], Extension]:
    """Mark `function(attributes, *operands)` as the meaning of a source model's operator."""
    return lambda function: Extension(False, operator, function)


def rule(operator: str) -> Callable[[Callable[..., Any]], Extension]:
    """Mark `function(*operands)` as a rewrite of an IR operator. None means no change."""
    return lambda function: Extension(True, operator, function)


def family(
    model_type: str,
    *,
    like: str = "llama",
    settings: Mapping[str, Any] = {},
    tensors: Mapping[str, str] = {},
    **traits: Any,
) -> NamedFamily:
    """A family of language models, by its differences from another. Assign it to a name."""
    from litesmith.formats.huggingface.families import FAMILIES

    require(like in FAMILIES, f"there is no family '{like}'", f"choose {', '.join(FAMILIES)}")
    base = FAMILIES[like]
    defaults = {**base.defaults, **settings}
    names = {**base.tensors, **tensors}
    return NamedFamily(model_type, replace(base, defaults=defaults, tensors=names, **traits))


def tf(operator: str, *operands: Any, **attributes: Any) -> Any:
    """Apply any TensorFlow operator that Litesmith converts, with its own attribute names."""
    require(
        operator in LOWERINGS and operator not in LIST_OPERANDS, f"a plugin cannot use {operator}"
    )
    proto = NodeDef(op=operator)
    op_def = op_def_of(operator)
    for name, given in attributes.items():
        if op_def and name not in op_def.fields:
            hint = f"it has {', '.join(op_def.fields) or 'none'}"
            raise Refusal(f"{operator} has no attribute named '{name}'", hint)
        _store(proto.attr[name], given)
    values = [x if isinstance(x, Value) else constant(x) for x in unwrapped(operands)]
    return wrapped(lower_node(Node(proto, GraphContext(Stacks(GraphDef(), None))), *values))


def made_by(x: Tensor, operator: str) -> list[Tensor] | None:
    """The operands of the IR operator that made `x`, if it has this name."""
    return list(map(wrapped, x.inputs)) if x.op and x.op.name == operator else None


def refuse(reason: str) -> None:
    """Report that this node cannot be converted."""
    raise Refusal(reason)


def _store(attribute: Any, given: Any) -> None:
    if isinstance(given, list | tuple):
        is_float = any(isinstance(each, float) for each in given)
        (attribute.list.f if is_float else attribute.list.i)[:] = given
    elif isinstance(given, str):
        attribute.s = given.encode()
    elif isinstance(given, bool | int | float):
        setattr(attribute, {bool: "b", int: "i", float: "f"}[type(given)], given)
    else:
        attribute.type = dtype_number(np.dtype(given))
