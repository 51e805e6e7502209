"""Shapes, slices, joins, gathers and generated tensors."""

from __future__ import annotations

from functools import partial
from typing import Any

from litesmith import nn, ops
from litesmith.formats.keras.dtypes import dtype_named
from litesmith.formats.keras.lowerings.operations import indexing, shapes
from litesmith.formats.keras.lowerings.operations.promotion import (
    along,
    result_type,
    size,
    sizes,
    tensor,
)
from litesmith.formats.keras.lowerings.tensorflow_functions.table import define, function, same_type
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Value, constant
from litesmith.ir.types import INT32, normalize_axis
from litesmith.nn import complex_numbers
from litesmith.nn.grids import arange, column, number


def _filled(element: int, /, shape: Any, dtype: str = "float32") -> Value:
    return shapes.broadcast_to(constant(element, dtype_named(dtype)), shape=shape)


def _filled_like(element: int, /, x: Any, dtype: str | None = None, optimize: bool = True) -> Value:
    return shapes.full_like(x, element, dtype=dtype)


define(
    {
        "broadcast_to": shapes.broadcast_to,
        "concat": lambda values, axis: ops.concat(same_type(*_listed(values)), axis),
        "expand_dims": shapes.expand_dims,
        "fill": lambda dims, value: shapes.broadcast_to(value, shape=dims),
        "linalg.band_part": lambda x, num_lower, num_upper: nn.band_part(
            x, *same_type(num_lower, num_upper)
        ),
        "ones": partial(_filled, 1),
        "ones_like compat.v1.ones_like": partial(_filled_like, 1),
        "rank": lambda x: constant(x.rank),
        "repeat": shapes.repeat,
        "reshape": lambda x, shape: shapes.reshape(x, newshape=shape),
        "reverse": shapes.flip,
        "roll": shapes.roll,
        "slice": lambda x, begin, size: indexing.slice_(x, begin, shape=size),
        "squeeze compat.v1.squeeze": shapes.squeeze,
        "stack": lambda values, axis=0: ops.stack(same_type(*values), axis),
        "tile": lambda x, multiples: shapes.tile(x, repeats=multiples),
        "unstack": shapes.unstack,
        "zeros": partial(_filled, 0),
        "zeros_like compat.v1.zeros_like": partial(_filled_like, 0),
    }
)


def _listed(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]


@function("shape", "compat.v1.shape")
def shape_of(x: Any, out_type: str = "int32", optimize: bool = True) -> Value:
    return ops.cast(ops.shape_of(tensor(x)), dtype_named(out_type))


@function("size", "compat.v1.size")
def size_of(x: Value, out_type: str = "int32", optimize: bool = True) -> Value:
    return number(ops.size_product(ops.sizes_of(x)), dtype_named(out_type))


@function("transpose", "compat.v1.transpose")
def transpose(a: Value, perm: Any = None, conjugate: bool = False) -> Value:
    return shapes.transpose(complex_numbers.conjugate(a) if conjugate else a, axes=perm)


@function("linalg.matrix_transpose")
def matrix_transpose(a: Value, conjugate: bool = False) -> Value:
    return transpose(a, [*range(a.rank - 2), -1, -2], conjugate)


@function("__operators__.getitem")
def get_item(x: Any, slice_spec: Any = None) -> Value:
    """A file stores a slice as a dictionary."""
    key = [
        slice(each["start"], each["stop"], each["step"]) if isinstance(each, dict) else each
        for each in _listed(slice_spec)
    ]
    return indexing.get_item(x, key)


@function("split")
def split(x: Value, num_or_size_splits: Any, axis: int = 0, num: int | None = None) -> list[Value]:
    if isinstance(num_or_size_splits, int):
        return ops.split(x, axis, num_or_size_splits)
    lengths = sizes(num_or_size_splits)
    rest = ops.size_of(x, axis) - sum(lengths) - 1
    lengths = [rest if isinstance(each, int) and each == -1 else each for each in lengths]
    return nn.split_by_sizes(x, lengths, axis=normalize_axis(axis, x.rank))


@function("pad", "compat.v1.pad")
def pad(x: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0) -> Value:
    return shapes.pad(x, constant_values, pad_width=paddings, mode=mode)


@function("gather", "compat.v1.gather")
def gather(
    params: Any,
    indices: Any,
    validate_indices: bool = True,
    axis: int | None = None,
    batch_dims: int = 0,
) -> Value:
    places = tensor(indices)
    batch_dims += places.rank if batch_dims < 0 else 0
    value, axis = along(params, batch_dims if axis is None else axis)
    return ops.Gather(axis, batch_dims)(value, places)


@function("nn.embedding_lookup", "compat.v1.nn.embedding_lookup")
def embedding_lookup(params: Any, ids: Any, partition_strategy: str = "mod") -> Value:
    """The strategy matters only for a list of shards, which is a list of tensors."""
    if isinstance(params, list) and any(isinstance(each, Value) for each in params):
        raise NeedsKeras("a table in several parts is not supported")
    return gather(params, ids)


@function("gather_nd", "compat.v1.gather_nd")
def gather_nd(
    params: Any, indices: Any, batch_dims: int = 0, bad_indices_policy: str = ""
) -> Value:
    require_choice("bad_indices_policy", bad_indices_policy, "", "DEFAULT", "ERROR")
    return nn.gather_nd(tensor(params), tensor(indices), batch_dims=batch_dims, wraps=False)


@function("one_hot")
def one_hot(
    indices: Value,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int = -1,
    dtype: str | None = None,
) -> Value:
    given = [tensor(each).dtype for each in (on_value, off_value) if each is not None]
    result = given[0] if given and not dtype else dtype_named(dtype or "float32")
    on = tensor(1 if on_value is None else on_value, result)
    off = tensor(0 if off_value is None else off_value, result)
    op = ops.OneHot(normalize_axis(axis, indices.rank + 1))
    return op(indexing.as_ids(indices), size(depth), on, off)


@function("range")
def range_(start: Any, limit: Any = None, delta: Any = 1, dtype: str | None = None) -> Value:
    bounds = [0, start, delta] if limit is None else [start, limit, delta]
    common = dtype_named(dtype) if dtype else result_type(*bounds)
    return ops.Range()(*(tensor(each, common) for each in bounds))


@function("sequence_mask")
def sequence_mask(lengths: Value, maxlen: Any = None, dtype: str = "bool") -> Value:
    if maxlen is None:
        maxlen = ops.maximum(ops.reduce_axes("max", lengths, range(lengths.rank)), 0)
    inside = arange(size(maxlen)) < column(ops.cast(lengths, INT32))
    return ops.cast(inside, dtype_named(dtype))
