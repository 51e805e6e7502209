"""TensorList and TensorArray operators. An array's contents travel along its flow edge."""

from __future__ import annotations

from dataclasses import replace

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.lowerings.registry import lowers_lists
from litesmith.formats.tensorflow.lowerings.tensor_list import ElementShape, TensorList
from litesmith.ir import Constant, DType, Value, constant, dims
from litesmith.ir.types import INT32, INT64
from litesmith.nn.grids import number
from litesmith.ops.operands import elements, integers


def _element_shape(shape: Value) -> ElementShape:
    """A scalar stands for an unknown rank, and -1 for an unknown size."""
    if shape.rank == 0 or not shape.type.is_static:
        return None
    pairs = zip(elements(shape, "the element shape"), ops.as_sizes(shape), strict=True)
    return [
        size if known is not None and dims.is_non_negative(known) else None for known, size in pairs
    ]


@lowers_lists("TensorListReserve")
def new_list(shape: Value, count: Value, *, element_dtype: DType) -> TensorList:
    length = ops.as_size(count)
    require(not isinstance(length, int) or length >= 0, "the list's length is negative")
    return TensorList(element_dtype, length, _element_shape(shape))


@lowers_lists("EmptyTensorList")
def empty_list(shape: Value, _: Value, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, 0, _element_shape(shape))


@lowers_lists("TensorListFromTensor")
def from_tensor(rows: Value, _: Value) -> TensorList:
    return TensorList.of(rows)


@lowers_lists("TensorListStack")
def stack(items: TensorList, shape: Value) -> Value:
    return items.knowing(_element_shape(shape)).stacked()


@lowers_lists("TensorListGetItem")
def get_item(items: TensorList, index: Value, shape: Value) -> Value:
    return items.knowing(_element_shape(shape)).get(index)


@lowers_lists("TensorListSetItem")
def set_item(
    items: TensorList, index: Value, element: Value, *, resize_if_index_out_of_bounds: bool
) -> TensorList:
    return items.set(ops.as_size(index), element, resize_if_index_out_of_bounds)


@lowers_lists("TensorListPushBack")
def push_back(items: TensorList, element: Value) -> TensorList:
    return items.push(element)


@lowers_lists("TensorListPopBack")
def pop_back(items: TensorList, shape: Value) -> tuple[TensorList, Value]:
    last = items.length - 1
    return items.resized(last), items.knowing(_element_shape(shape)).get(number(last))


@lowers_lists("TensorListLength")
def length(items: TensorList) -> Value:
    return number(items.length)


@lowers_lists("TensorListResize")
def resize(items: TensorList, count: Value) -> TensorList:
    return items.resized(ops.as_size(count))


@lowers_lists("TensorListElementShape")
def element_shape(items: TensorList, *, shape_type: DType) -> Value:
    shape = items.element_shape if items.is_blank else ops.sizes_of(items.stacked())[1:]
    sizes = constant(-1) if shape is None else ops.vector([-1 if s is None else s for s in shape])
    return ops.cast(sizes, shape_type)


@lowers_lists("TensorListGather")
def gather(items: TensorList, indices: Value, shape: Value) -> Value:
    return items.knowing(_element_shape(shape)).gathered(indices)


@lowers_lists("TensorListScatter", "TensorListScatterV2")
def scatter(rows: Value, indices: Value, _: Value, count: Value | None = None) -> TensorList:
    least = 0 if count is None else ops.as_size(ops.maximum(count, 0))
    return scatter_into(TensorList(rows.dtype, least), rows, indices)


@lowers_lists("TensorListScatterIntoExistingList")
def scatter_into(items: TensorList, rows: Value, indices: Value) -> TensorList:
    return replace(replace(items, grows=True).scattered(indices, rows), grows=False)


@lowers_lists("TensorListConcat", "TensorListConcatV2")
def concat(items: TensorList, *_: Value) -> list[Value]:
    whole, lengths = items.concatenated()
    return [whole, ops.cast(lengths, INT64)]


@lowers_lists("TensorListSplit")
def split(whole: Value, _: Value, lengths: Value) -> TensorList:
    sizes = (
        integers(lengths, "the lengths") if isinstance(lengths, Constant) else ops.as_sizes(lengths)
    )
    return TensorList(whole.dtype, 0).with_elements(nn.split_by_sizes(whole, sizes, axis=0))


@lowers_lists("TensorArrayV3")
def new_array(
    size: Value, *, dtype: DType, dynamic_size: bool, element_shape: ElementShape
) -> tuple[Value, TensorList]:
    handle = constant(0, INT32)  # every operator that takes it also takes the flow
    return handle, TensorList(dtype, ops.as_size(size), element_shape, dynamic_size)


@lowers_lists("TensorArrayWriteV3")
def write(_: Value, index: Value, element: Value, items: TensorList) -> TensorList:
    return items.set(ops.as_size(index), element)


@lowers_lists("TensorArrayReadV3")
def read(_: Value, index: Value, items: TensorList) -> Value:
    require(not items.is_blank, "it reads along a flow on which nothing was written")
    return items.get(index)


@lowers_lists("TensorArrayGatherV3")
def gather_array(
    _: Value, indices: Value, items: TensorList, *, element_shape: ElementShape
) -> Value:
    return items.knowing(element_shape).gathered(indices)


@lowers_lists("TensorArrayScatterV3")
def scatter_array(_: Value, indices: Value, rows: Value, items: TensorList) -> TensorList:
    return items.scattered(indices, rows)


@lowers_lists("TensorArrayConcatV3")
def concat_array(_: Value, items: TensorList) -> list[Value]:
    return concat(items)


@lowers_lists("TensorArraySizeV3")
def array_length(_: Value, items: TensorList) -> Value:
    return length(items)


@lowers_lists("TensorArraySplitV3")
def split_array(handle: Value, whole: Value, lengths: Value, items: TensorList) -> TensorList:
    return replace(split(whole, handle, lengths), grows=items.grows)
