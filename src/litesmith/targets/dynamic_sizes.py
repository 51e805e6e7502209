"""What becomes of dynamic input sizes on a target that cannot change them."""

from __future__ import annotations

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.diagnostics.notices import warn
from litesmith.ir import Model, Op, Operation, Value
from litesmith.ir.types import static_shape
from litesmith.targets.target import Target

# An accelerator runs these, or the operators that they become, only at fixed sizes.
_NEED_FIXED_SIZES = (
    ops.Cumsum,
    ops.GatherNd,
    ops.ScatterNd,
    ops.SegmentReduce,
    ops.Select,
    ops.Slice,
    ops.Split,
    ops.SplitSizes,
    ops.TopK,
    ops.Unstack,
    ops.UpdateSlice,
    ops.Window,
)


def shapes_to_fix(model: Model, target: Target) -> dict[str, list[int]]:
    """Fixed shapes, with a batch of 1, at which the model must be read again."""
    dynamic = {
        name: x
        for graph in model.graphs.values()
        for name, x in zip(graph.input_names, graph.inputs, strict=True)
        if not x.type.is_static
    }
    if not dynamic or not (target.is_static or target.is_accelerator):
        return {}
    flags = " ".join(f"--shape {name}=..." for name in dynamic)
    if target.is_accelerator:
        needs_sizes = _reads_sizes(model) or any(map(_needs_fixed_sizes, _operations(model)))
        if not (needs_sizes and all(map(_has_only_dynamic_batch, dynamic.values()))):
            warn(f"{target.title} compiles a model for one size, 1 by default: choose with {flags}")
            return {}
        warn(
            f"the batch is fixed at 1, since {target.title} computes no sizes: choose with {flags}"
        )
    else:
        for name, x in dynamic.items():
            message = f"{target.title} needs fixed sizes, but '{name}' is {x.type}"
            require(_has_only_dynamic_batch(x), message, f"give them: --shape {name}=...")
        warn(f"the batch is fixed at 1, since {target.title} has no dynamic sizes")
    return {name: [1, *static_shape(x.shape[1:])] for name, x in dynamic.items()}


def _has_only_dynamic_batch(x: Value) -> bool:
    return all(isinstance(size, int) for size in x.shape[1:])


def _operations(model: Model) -> list[Operation[Op]]:
    return [each for graph in model.graphs.values() for each in graph.operations()]


def _needs_fixed_sizes(operation: Operation[Op]) -> bool:
    is_static = all(x.type.is_static for x in (*operation.inputs, *operation.outputs))
    return not is_static and isinstance(operation.op, _NEED_FIXED_SIZES)


def _reads_sizes(model: Model) -> bool:
    """Whether a size is needed for more than a reshape, which can infer one by itself."""
    pending = [each for each in _operations(model) if each.op == ops.shape_of]
    seen = set(pending)
    for operation in pending:
        for user in {user for x in operation.outputs for user in x.users} - seen:
            if isinstance(user.op, ops.Reshape) and ops.constant_sizes(user.result.shape):
                if user.result.known is None:
                    continue
            if user.op is None or any(x.known is None for x in user.outputs):
                return True
            seen.add(user)
            pending.append(user)
    return False
