"""The table of ONNX's lowerings.

A lowering's keyword-only parameters have the names and defaults of ONNX's attributes. An optional
operand that is left out is None.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from litesmith.formats.lowering_table import Lowering, LoweringT, LoweringTable, bind_attributes
from litesmith.formats.onnx.nodes import Item, Node

LOWERINGS = LoweringTable()
lowers = LOWERINGS.add
# For an operator whose meaning has changed: its older lowerings, by the opset that ended each.
_OLDER: dict[str, dict[int, Lowering]] = {}

# Attributes that cannot change a result that we compute.
_HARMLESS = {
    # These apply only to 8-bit floats, which are refused.
    "Cast": ("saturate", "round_mode"),
    "CastLike": ("saturate", "round_mode"),
    "QuantizeLinear": ("saturate",),
    # These apply only in training, which is refused.
    "Dropout": ("ratio", "seed"),
    # The operands' shapes say the same.
    "BatchNormalization": ("spatial",),
    "Gemm": ("broadcast",),
    # An empty sequence or optional value has no element whose type could matter.
    "Optional": ("type",),
    "SequenceEmpty": ("dtype",),
    # These permit a runtime to do less work, or to divide it differently.
    "GRU": ("output_sequence",),
    "LSTM": ("output_sequence",),
    "RNN": ("output_sequence",),
    "LinearAttention": ("chunk_size",),
    "TopK": ("sorted",),
    "com.microsoft.MatMulNBits": ("accuracy_level",),
}
_ALWAYS_HARMLESS = ("consumed_inputs",)  # before opset 6, the operands that may be overwritten
_HINT = "export the model again, with an opset from 7 to 29"


def lowers_before(opset: int, *names: str) -> Callable[[LoweringT], LoweringT]:
    """Register what these operators meant in the opsets before this one."""

    def register(lowering: LoweringT) -> LoweringT:
        for name in names:
            _OLDER.setdefault(name, {})[opset] = lowering
        return lowering

    return register


def lowering_for(op: str, opset: int) -> Lowering:
    changes = [change for change in _OLDER.get(op, ()) if opset < change]
    return _OLDER[op][min(changes)] if changes else LOWERINGS[op]


def harmless_attributes(op: str) -> tuple[str, ...]:
    return _HARMLESS.get(op, ()) + _ALWAYS_HARMLESS


def lower_node(node: Node, *operands: Item) -> Any:
    lowering = lowering_for(node.op, node.opset)
    harmless = harmless_attributes(node.op)
    keywords = bind_attributes(
        lowering, node.attributes, node.read, node=node, harmless=harmless, hint=_HINT
    )
    return lowering(*operands, **keywords)
