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
from litesmith.formats.pytorch.lowerings.tensors.slices import write_selected
from litesmith.ir import Builder, Dim, Graph, Value
from litesmith.nn.grids import arange, number
from litesmith.nn.scatter import overwrite
from litesmith.nn.slicing import write_along

# These keep the order of the elements.
_RESHAPING = """alias alpha_dropout atleast_1d atleast_2d atleast_3d contiguous detach dropout
feature_alpha_dropout feature_dropout flatten lift_fresh positive ravel reshape reshape_as
resolve_conj resolve_neg squeeze to type_as unflatten unsqueeze view view_as""".split()
_TRANSPOSING = "mT moveaxis movedim numpy_T permute swapaxes swapdims t transpose".split()
_SPLITTING = (
    "chunk split split_with_sizes unsafe_chunk unsafe_split unsafe_split_with_sizes".split()
)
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
        dim, start, _ = rest
        return write_along(x, new, axis=dim % x.rank, start=ops.as_size(number(start)))
    if name == "unbind":
        return write_selected(x, new, rest[0], position)
    if name in _SPLITTING:
        axis = rest[-1] % x.rank
        earlier = lower_call(view, given)[:position]
        return write_along(x, new, axis=axis, start=sum(ops.size_of(y, axis) for y in earlier))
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
