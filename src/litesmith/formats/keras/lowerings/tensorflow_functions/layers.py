"""The layers that call a function of TensorFlow, or one of its operators."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from inspect import signature
from typing import Any

from litesmith.formats.keras.lowerings.call import Call
from litesmith.formats.keras.lowerings.operations.arithmetic import with_mask_if_same
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.keras.lowerings.tensorflow_functions.table import FUNCTIONS
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.formats.lowering_table import LoweringTable
from litesmith.ir import Value

_CONVERSIONS = ("cast", "convert_to_tensor")


@cache
def functions() -> LoweringTable:
    """Most models call none, so the table is filled at its first use."""
    for module in ("arithmetic", "images", "reductions", "shapes"):
        import_module(f"{__package__}.{module}")
    return FUNCTIONS


@lowers("TFOpLambda", "SlicingOpLambda")
def call_function(
    first: Any, *, node: Call, function: str, mask: Value | None = None, **_arguments: Any
) -> Any:
    if function not in functions():
        raise NeedsKeras(f"the function tf.{function} is not supported")
    keywords = {name: item for name, item in node.keywords.items() if name != "name"}
    try:
        signature(functions()[function]).bind(first, **keywords)
    except TypeError as error:
        raise NeedsKeras(f"this call of tf.{function} is not supported: {error}") from None
    result = functions()[function](first, **keywords)
    if function == "math.add_n" and len(first) == 1:
        return node.operands["first"][0]  # the very tensor, with its mask
    return with_mask_if_same(result, first, mask, node) if function in _CONVERSIONS else result


@lowers("TensorFlowOpLayer")
def call_operator(inputs: Any, *, node_def: dict[str, Any], constants: Any = None) -> Any:
    from litesmith.formats.keras.lowerings.tensorflow_functions.operators import lower_operator

    return lower_operator(node_def, inputs, constants or {})
