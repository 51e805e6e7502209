"""Layers that apply another: in both directions of a sequence, or to each of its steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras import nests
from litesmith.formats.keras.layer import Layer
from litesmith.formats.keras.lowerings.call import Call, Masked, masks_of, without_masks
from litesmith.formats.keras.lowerings.recurrent import (
    RECURRENT_KINDS,
    operands_of,
    output_mask,
    with_output_mask,
)
from litesmith.formats.keras.lowerings.registry import lowering_of, lowers
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value

_MERGES: dict[str, Callable[[Value, Value], Value]] = {
    "concat": lambda a, b: ops.concat([a, b], -1),
    "sum": ops.add,
    "mul": ops.mul,
    "ave": lambda a, b: (a + b) * 0.5,
}


@lowers("Bidirectional")
def bidirectional(
    sequences: Any,
    initial_state: Any = None,
    *,
    node: Call,
    mask: Any = None,
    training: object = None,
    merge_mode: str | None = "concat",
) -> Any:
    require_choice("merge_mode", merge_mode, None, *_MERGES)
    x, state, mask = operands_of(node, sequences, initial_state, mask)
    forward = _part(node, "forward_layer")
    return_sequences = bool(forward.config.get("return_sequences"))

    def run(inner: Layer, first_state: Any) -> list[Value]:
        if inner.is_custom or inner.kind not in RECURRENT_KINDS:
            raise NeedsKeras(f"the layer '{inner.path}' is a {inner.kind}, and not one of Keras's")
        keywords = {"initial_state": first_state, "mask": mask, "training": training}
        results = node.apply(inner, x, zero_output_for_mask=return_sequences, **keywords)
        return list(nests.leaves(without_masks(results)))

    require(state is None or isinstance(state, list), "it needs a first state for each direction")
    half = len(state or ()) // 2
    ahead, *forward_state = run(forward, state and state[:half])
    back, *backward_state = run(_part(node, "backward_layer"), state and state[half:])
    if return_sequences:
        back = ops.Reverse((0 if forward.config.get("time_major") else 1,))(back)
    merged = [ahead, back] if merge_mode is None else [_MERGES[merge_mode](ahead, back)]
    mask = output_mask(node, "sequences", mask) if return_sequences else None
    outputs = [with_output_mask(node, y, mask) for y in merged]
    results = [*outputs, *forward_state, *backward_state]
    return results if len(results) > 1 else results[0]


@lowers("TimeDistributed")
def time_distributed(inputs: Any, *, node: Call, mask: Any = None, training: object = None) -> Any:
    """The steps join the batch, so the inner layer runs once."""
    inner = _part(node, "layer")
    tensors = list(nests.leaves(inputs))
    require(all(x.rank >= 2 for x in tensors), "it needs an axis of steps after the batch")
    batch, steps = ops.sizes_of(tensors[0])[:2]
    if any(each.config.get("stateful") for each in inner.with_inner_layers()):
        raise NeedsKeras(f"the layer '{inner.path}' carries its state from step to step")
    if mask is not None:
        is_built_in = inner.is_model or lowering_of(inner) is not None
        # Keras 2 then runs a loop, in which a masked step repeats the last output.
        may_loop = node.version < 3 and not is_built_in and isinstance(batch, int)
        if may_loop or not isinstance(inputs, Value) or not isinstance(mask, Value):
            raise NeedsKeras(f"a mask for the steps of '{inner.path}' is not supported")

    def joined(x: Value) -> Value:
        return ops.regroup(x, [2, *[1] * (x.rank - 2)])

    def parted(y: Value) -> Value:
        return ops.reshape(y, [batch, steps, *ops.sizes_of(y)[1:]])

    def by_step(result: Any) -> Value | Masked:
        y = parted(without_masks(result))
        if node.version >= 3:
            return with_output_mask(node, y, output_mask(node, "inputs", mask))
        if (own_mask := masks_of(result)) is not None:
            return Masked(y, parted(own_mask))
        if mask is None:
            return y
        return Masked(y, ops.reduce_axes("any", mask, range(2, mask.rank)))

    frames = nests.map_leaves(joined, inputs)
    if mask is not None:
        frames = Masked(frames, joined(mask))
    keywords = {"training": training} if training else {}
    return nests.map_leaves(by_step, node.apply(inner, frames, **keywords))


def _part(node: Call, name: str) -> Layer:
    require(name in node.layer.parts, f"it lacks its {name}")
    return node.layer.parts[name]
