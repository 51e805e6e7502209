"""Rules that use the options of LiteRT's kernels. They run late, so no other rule sees them."""

from __future__ import annotations

from litesmith import ops
from litesmith.ir import Constant, Op, Operation, Value
from litesmith.ir.types import FLOAT32
from litesmith.kernels import kernel_for
from litesmith.rewrite import Miss, Outcome, RuleSet
from litesmith.targets.target import Target

rules = RuleSet()


@rules.add(ops.relu, ops.relu6, ops.relu_n1_to_1)
def fuse_activation(root: Operation[ops.Unary], x: Value, *, target: Target) -> Outcome:
    """A ReLU becomes an option of the convolution, pool, dense layer or arithmetic before it."""
    op = x.op
    kernel = kernel_for(op) if op else None
    if op is None or kernel is None or not kernel.fuses_activation or x.dtype != FLOAT32:
        return None
    if kernel.name in target.unfused:
        return Miss(f"{target.title} cannot run {kernel.name} with an activation")
    if x.is_shared:
        return Miss("the value before the activation has other users")
    return ops.Activated(op, root.op)(*x.inputs)


@rules.add(ops.FullyConnected)
def flatten_in_kernel(root: Operation[Op], x: Value, *parameters: Value) -> Outcome:
    """A reshape that merges leading axes is dropped before a dense layer, whose kernel does it."""
    match x:
        case Value(ops.Reshape(), [source, _]) if x.rank == 2 and 2 < source.rank <= 4:
            if source.shape[-1] == x.shape[-1] and 0 not in source.shape:
                return ops.FlatFullyConnected()(source, *parameters)
    return None


@rules.add(ops.Reshape)
def reshape_without_sizes(root: Operation[Op], x: Value, shape: Value) -> Outcome:
    """A reshape by computed sizes that only adds or drops axes of size 1 loses those sizes.

    It becomes a squeeze or an expand-dims, which need no shape arithmetic.
    """
    old = x.shape
    new = root.result.shape
    if isinstance(shape, Constant) or [s for s in old if s != 1] != [s for s in new if s != 1]:
        return None
    dropped = []
    added = []
    i = 0
    j = 0
    while i < len(old) or j < len(new):
        if old[i : i + 1] == new[j : j + 1]:
            i += 1
            j += 1
        elif old[i : i + 1] == (1,):
            dropped.append(i)
            i += 1
        else:
            added.append(j)
            j += 1
    if dropped:
        x = ops.Squeeze(tuple(dropped))(x)
    for axis in added:
        x = ops.ExpandDims(axis)(x)
    return x
