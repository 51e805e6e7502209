"""How PyTorch's layers take their sizes, their axes and their batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith import ops
from litesmith.diagnostics.errors import Refusal
from litesmith.ir import Value

EVAL_HINT = "call model.eval() before exporting"


def fixed(size: ops.Size, what: str) -> int:
    if isinstance(size, Value):
        raise Refusal(f"{what} is computed while the model runs", "export it with static sizes")
    return size


def per_axis(sizes: Sequence[ops.Size], count: int, what: str) -> list[int]:
    """One number may stand for all the spatial axes."""
    numbers = [fixed(size, what) for size in sizes]
    return numbers * count if len(numbers) == 1 else numbers


def on_both_sides(padding: Sequence[ops.Size], count: int) -> list[tuple[int, int]]:
    return [(amount, amount) for amount in per_axis(padding, count, "the padding")]


def with_batch(x: Value, count: int) -> Value:
    """An input with `count` spatial axes may lack the batch axis."""
    return ops.expand_dims(x, 0) if x.rank == count + 1 else x


def batched_like(y: Value, x: Value) -> Value:
    """The result without the axis that `with_batch` added to `x`."""
    return ops.squeeze(y, 0) if y.rank > x.rank else y


def on_batch(layer: Callable[[Value], Value], x: Value, count: int) -> Value:
    return batched_like(layer(with_batch(x, count)), x)
