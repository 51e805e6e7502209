"""Which results share their memory with an operand, so that a write to one changes the other."""

from __future__ import annotations

from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.signatures import base_name, signature_of
from litesmith.formats.pytorch.tensor_types import TensorMeta


def _aten(names: str) -> frozenset[str]:
    return frozenset(f"aten.{name}" for name in names.split())


# They return their operand itself unless they have to change it.
_CONVERTING = _aten("contiguous to type_as")
_RESHAPING = _aten("flatten ravel reshape reshape_as")
# Their signatures do not say that they give views.
_UNDECLARED_VIEWS = _aten(
    """alpha_dropout atleast_1d atleast_2d atleast_3d dropout feature_alpha_dropout feature_dropout
    unsafe_chunk unsafe_split unsafe_split_with_sizes"""
)
_RESULT_FOR_EACH_OPERAND = _aten("atleast_1d atleast_2d atleast_3d broadcast_tensors meshgrid")
# They change how their operand is laid out, and none of its elements.
IN_PLACE_VIEWS = _aten("detach_ squeeze_ swapaxes_ swapdims_ t_ transpose_ unsqueeze_")


def is_view(node: TorchNode) -> bool:
    """Whether the results are views of the first argument."""
    name = base_name(node.op)
    operand = node.operand_meta
    signature = signature_of(node.op)
    if operand is None or signature is None or not node.metas or node.metas[0] is None:
        return False
    if name in _CONVERTING:
        is_same = operand.stored_as == node.meta.stored_as and _steps(operand) == _steps(node.meta)
        return is_same and not node.attributes.get("copy")
    if name in _RESHAPING:
        return operand.can_be_viewed_as(node.meta.example_sizes)
    return signature.effect == "views" or name in _UNDECLARED_VIEWS or name in IN_PLACE_VIEWS


def is_identity(node: TorchNode) -> bool:
    """Whether the result is the operand itself, so that even a change of shape shows in both."""
    name = base_name(node.op)
    return (name in _CONVERTING or "dropout" in name) and is_view(node)


def views_each_operand(node: TorchNode) -> bool:
    """Whether each result may be a view of one tensor in a list."""
    first = next(iter(node.attributes.values()), None)
    return isinstance(first, list) and base_name(node.op) in _RESULT_FOR_EACH_OPERAND


def _steps(meta: TensorMeta) -> list[int]:
    """The strides of the axes that have more than one element."""
    pairs = zip(meta.example_sizes, meta.example_strides, strict=True)
    return [stride for size, stride in pairs if size > 1]
