"""Gives arrays the element types and shapes of a graph's inputs, or says why they do not fit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.notices import warn
from litesmith.ir import Array, Graph, Shape, Type
from litesmith.ir.example_sizes import accepts_shapes
from litesmith.ir.types import STRING, is_float
from litesmith.samples.pieces import LazyArray, Pick, as_array
from litesmith.samples.time_axes import is_time_major
from litesmith.samples.types import Feed, input_types
from litesmith.samples.values import non_finite

_EQUAL_COUNTS = "put equally many samples along axis 0 of each array"
_REAL_VALUES = "give the values that the model is called with"
# The letters for the axes beside the batch and the channels, by the number of them.
_SPATIAL_AXES = {2: "HW", 3: "DHW", 1: "W"}


def fitted(given: Mapping[str, Any], graph: Graph) -> Iterator[Feed]:
    """Only the sample that is due is fetched and converted."""
    types = input_types(graph)
    arrays = {name: _array(name, given[name], type) for name, type in types.items()}
    shapes_only = {name: np.broadcast_to(False, array.shape) for name, array in arrays.items()}
    feeds = (_picked(arrays, pick) for pick in _picks(shapes_only, graph))
    for feed in feeds:
        try:
            yield {name: _converted(name, array, types[name]) for name, array in feed.items()}
        except Refusal:
            for remaining in chain([feed], feeds):  # NaN, wherever it is, is the clearer cause
                _require_finite_integers(remaining, types)
            raise


def _require_finite_integers(feed: Feed, types: Mapping[str, Type]) -> None:
    for name, type in types.items():
        if type.dtype.kind in "biu" and (found := non_finite({name: feed[name]})):
            raise Refusal(f"{found}, which {type} cannot hold", _REAL_VALUES)


def _array(name: str, numbers: Any, type: Type) -> Array | LazyArray:
    try:
        array = as_array(numbers)
    except ValueError:
        raise Refusal(f"the data for '{name}' is ragged", "give rows of equal length") from None
    _converted(name, np.empty(0, array.dtype), type)  # a wrong type is named before a wrong shape
    return array


def _converted(name: str, array: Array, type: Type) -> Array:
    dtype = type.dtype
    if dtype == STRING and array.dtype.kind in "OSU":
        texts = [x.encode() if isinstance(x, str) else x for x in array.ravel().tolist()]
        return np.array(texts, object).reshape(array.shape)
    wrong_type = f"the data for '{name}' is {array.dtype}, which {type} cannot hold"
    kinds = "biufV" if is_float(dtype) else "biufc"
    require(dtype != STRING and array.dtype.kind in kinds, wrong_type, _REAL_VALUES)
    with np.errstate(invalid="ignore", over="ignore"):
        result = array.astype(dtype)
    if dtype.kind in "biu":
        require(np.array_equal(array, result), wrong_type, _REAL_VALUES)
    elif non_finite({name: result}) and not non_finite({name: array}):
        raise Refusal(
            f"the data for '{name}' holds numbers that are too large for {type}", _REAL_VALUES
        )
    return result


def _picks(feed: Feed, graph: Graph) -> Iterable[Pick]:
    """Arrays fit their inputs as they are, hold samples along axis 0, or lack the batch axis."""
    types = input_types(graph)
    counts = {len(array) if array.ndim else None for array in feed.values()}
    if counts == {0} and not all(type.shape[:1] == (0,) for type in types.values()):
        return []
    count = (counts.pop() or 0) if len(counts) == 1 else 0
    is_batched = all(map(_has_dynamic_batch, types.values()))
    is_one_sample = not is_batched or count <= 1 or is_time_major(graph)
    if _fits(feed, types) and is_one_sample:
        _check_dynamic_batches(feed, graph)
        return [...]
    batch = next((t.shape[0] for t in types.values() if t.shape and isinstance(t.shape[0], int)), 1)
    starts = range(0, count - batch + 1, batch or 1)
    if starts and _fits(_picked(feed, slice(0, batch)), types):
        return (slice(start, start + batch) for start in starts)
    if count and _fits(_picked(feed, 0), types):
        return range(count)
    # Only a fixed last size shows that the axis which is missing is the first.
    has_features = all(t.shape[1:] and isinstance(t.shape[-1], int) for t in types.values())
    if has_features and _fits(_picked(feed, None), types):
        return [None]
    raise _misfit(feed, types)


def _picked(arrays: Mapping[str, Array | LazyArray], pick: Pick) -> Feed:
    return {name: np.asarray(array[pick], array.dtype) for name, array in arrays.items()}


def _fits(feed: Feed, types: Mapping[str, Type]) -> bool:
    return all(_admits(types[name].shape, array.shape) for name, array in feed.items())


def _admits(shape: Shape, sizes: Sequence[int]) -> bool:
    return len(shape) == len(sizes) and all(
        dim == size or not isinstance(dim, int) for dim, size in zip(shape, sizes, strict=True)
    )


def _has_dynamic_batch(type: Type) -> bool:
    return bool(type.shape) and not isinstance(type.shape[0], int)


def _check_dynamic_batches(feed: Feed, graph: Graph) -> None:
    """First axes of different sizes are right for some models, such as queries beside keys."""
    types = input_types(graph)
    counts = {name: len(x) for name, x in feed.items() if _has_dynamic_batch(types[name])}
    if len(set(counts.values())) < 2:
        return
    largest = max(counts.values())
    given = [x.shape for x in feed.values()]
    equal = [(largest, *x.shape[1:]) if name in counts else x.shape for name, x in feed.items()]
    if not accepts_shapes(graph, given) and accepts_shapes(graph, equal):
        raise _unequal(counts)
    warn(f"{', '.join(counts)} have unequal counts along axis 0, so they are taken as one sample")


def _unequal(counts: Mapping[str, int]) -> Refusal:
    listed = ", ".join(f"{count:,} for '{name}'" for name, count in counts.items())
    return Refusal(f"the data has unequal counts of samples: {listed}", _EQUAL_COUNTS)


def _misfit(feed: Feed, types: Mapping[str, Type]) -> Refusal:
    def holds_samples(name: str) -> bool:
        shape = types[name].shape
        sizes = feed[name].shape
        return bool(sizes) and (_admits(shape, sizes[1:]) or _admits(shape[1:], sizes[1:]))

    misfits = [name for name in feed if not holds_samples(name)]
    counts = {name: len(array) for name, array in feed.items() if array.ndim}
    if not misfits and len(set(counts.values())) > 1:
        return _unequal(counts)
    for name in misfits:
        if refusal := _other_layout(name, feed[name].shape, types[name]):
            return refusal
    shapes = ", ".join(f"{list(x.shape)} for {name}: {types[name]}" for name, x in feed.items())
    hint = "give each input's own shape, or equally many samples of it along axis 0"
    return Refusal(f"the data does not fit: {shapes}", hint)


def _other_layout(name: str, sizes: tuple[int, ...], type: Type) -> Refusal | None:
    """Return a refusal that says so, if the data would fit with its channels moved."""
    for spatial, letters in _SPATIAL_AXES.items():
        rank = spatial + 1  # without the batch
        has_rank = len(type.shape) == rank + 1 or (len(type.shape) == rank and letters == "HW")
        wanted = type.shape[-rank:]
        given = sizes[-rank:]
        if not has_rank or len(given) < rank or _admits(wanted, given):
            continue
        first = f"NC{letters}"
        last = f"N{letters}C"
        for found, needed, moved, axes in (
            (last, first, (given[-1], *given[:-1]), f"-1, {-rank}"),
            (first, last, (*given[1:], given[0]), f"{-rank}, -1"),
        ):
            if _admits(wanted, moved):
                message = f"the data for '{name}' is {list(sizes)}, which looks like {found}, "
                message += f"but the input is {type}, which is {needed}"
                if spatial == 1:  # both moves are the same, so neither layout can be told
                    message = f"the data for '{name}' is {list(sizes)}, but the input is {type}: "
                    message += f"the last two axes are swapped, as between {first} and {last}"
                hint = f"move the channels with numpy.moveaxis(data, {axes})"
                if found == "NHWC" and len(type.shape) == 4:
                    hint += "; with --channels-last, an ONNX model takes NHWC"
                return Refusal(message, hint)
    return None
