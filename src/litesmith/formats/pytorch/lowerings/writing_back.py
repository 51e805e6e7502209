"""The inverse of each view: a tensor, given the new elements of one of its views."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from litesmith import ops
from litesmith.formats.importer import as_results
from litesmith.formats.pytorch.calls import TorchNode
from litesmith.formats.pytorch.lowerings.registry import (
    LOWERINGS,
    bound_arguments,
    lower_call,
    lowering_name,
)
from litesmith.ir import Builder, Dim, Graph, Value
from litesmith.nn.grids import arange
from litesmith.nn.scatter import overwrite

# These keep the order of the elements.
_RESHAPING = """alias alpha_dropout atleast_1d atleast_2d atleast_3d contiguous detach dropout
feature_alpha_dropout feature_dropout flatten lift_fresh positive ravel reshape reshape_as squeeze
to type_as unflatten unsqueeze view view_as""".split()
_TRANSPOSING = "mT moveaxis movedim numpy_T permute swapaxes swapdims t transpose".split()
# ATen has these inverses itself, with the views' own arguments.
_SCATTERING = ("diagonal", "select", "slice")


def write_back(view: TorchNode, position: int, given: Mapping[str, Any], new: Value) -> Value:
    """`given` are the view's arguments, and `position` says which of its results was written to."""
    key, x = next(iter(given.items()))
    name = (lowering_name(view.op) or "").partition(".")[0]

    def take_view(of: Value) -> Value:
        taken: Value = as_results(lower_call(view, {**given, key: of}))[position]
        return taken

    if name in _RESHAPING and view.op != "aten.view.dtype":
        return ops.reshape(new, ops.sizes_of(x))
    if name in _TRANSPOSING:
        return ops.transpose(new, np.argsort(_permutation(take_view, x)).tolist())
    _, *rest = bound_arguments(view.op, given).values()
    if name == "narrow":
        name, rest = "slice", _narrow_as_slice(x, *rest)
    if name in _SCATTERING:
        scattered: Value = LOWERINGS[f"{name}_scatter"](x, new, *rest)
        return scattered
    # The same view of each element's own position says where the new elements belong.
    flat = ops.reshape(x, [-1])
    places = take_view(ops.reshape(arange(ops.size_of(flat, 0)), ops.sizes_of(x)))
    written = overwrite(flat, ops.reshape(places, [-1, 1]), ops.reshape(new, [-1]))
    return ops.reshape(written, ops.sizes_of(x))


def _permutation(take_view: Callable[[Value], Value], x: Value) -> list[int]:
    """The order in which a view has the axes, as seen on a tensor whose sizes all differ."""
    with Builder(Graph()):
        sizes: list[Dim] = list(range(2, x.rank + 2))
        return [sizes.index(size) for size in take_view(Value(x.type.with_shape(sizes))).shape]


def _narrow_as_slice(x: Value, dim: int, start: Any, length: ops.Size) -> list[Any]:
    start = ops.as_size(start) if isinstance(start, Value) else start
    if isinstance(start, int) and start < 0:
        start += ops.size_of(x, dim)
    return [dim, start, start + length, 1]
