"""TensorList and TensorArray operators. An array's contents travel along its flow edge."""

from __future__ import annotations

import itertools
from dataclasses import replace

from litesmith import ops
from litesmith.diagnostics.errors import require
from litesmith.formats.tensorflow.graph.nodes import Node
from litesmith.formats.tensorflow.importing.tensor_list import ElementShape, TensorList
from litesmith.formats.tensorflow.lowerings.registry import lowers_lists
from litesmith.formats.tensorflow.storage.tensors import read_shape
from litesmith.ir import Constant, Value, constant, dims
from litesmith.ir.types import INT32, INT64
from litesmith.ops.operands import elements, integers


def _element_shape(shape: Value) -> ElementShape:
    """A scalar stands for an unknown rank, and -1 for an unknown size."""
    if shape.rank == 0 or not shape.type.is_static:
        return None
    pairs = zip(elements(shape, "the element shape"), ops.as_sizes(shape), strict=True)
    return [
        size if known is not None and dims.is_non_negative(known) else None for known, size in pairs
    ]


def _scalar(size: ops.Size) -> Value:
    return constant(size) if isinstance(size, int) else size


@lowers_lists("TensorListReserve", "EmptyTensorList")
def new_list(node: Node, shape: Value, count: Value) -> TensorList:
    length = ops.as_size(count) if node.op == "TensorListReserve" else 0
    require(not isinstance(length, int) or length >= 0, "the list's length is negative")
    return TensorList(node.dtype("element_dtype"), length, _element_shape(shape))


@lowers_lists("TensorListFromTensor")
def from_tensor(node: Node, rows: Value, _: Value) -> TensorList:
    return TensorList.of(rows)


@lowers_lists("TensorListStack")
def stack(node: Node, items: TensorList, shape: Value) -> Value:
    return items.knowing(_element_shape(shape)).stacked()


@lowers_lists("TensorListGetItem")
def get_item(node: Node, items: TensorList, index: Value, shape: Value) -> Value:
    return items.knowing(_element_shape(shape)).get(index)


@lowers_lists("TensorListSetItem")
def set_item(node: Node, items: TensorList, index: Value, element: Value) -> TensorList:
    return items.set(ops.as_size(index), element, node["resize_if_index_out_of_bounds"])


@lowers_lists("TensorListPushBack")
def push_back(node: Node, items: TensorList, element: Value) -> TensorList:
    return items.push(element)


@lowers_lists("TensorListPopBack")
def pop_back(node: Node, items: TensorList, shape: Value) -> tuple[TensorList, Value]:
    last = items.length - 1
    return items.resized(last), items.knowing(_element_shape(shape)).get(_scalar(last))


@lowers_lists("TensorListLength")
def length(node: Node, items: TensorList) -> Value:
    return _scalar(items.length)


@lowers_lists("TensorListResize")
def resize(node: Node, items: TensorList, count: Value) -> TensorList:
    return items.resized(ops.as_size(count))


@lowers_lists("TensorListElementShape")
def element_shape(node: Node, items: TensorList) -> Value:
    shape = items.element_shape if items.is_blank else ops.sizes_of(items.stacked())[1:]
    sizes = constant(-1) if shape is None else ops.vector([-1 if s is None else s for s in shape])
    return ops.cast(sizes, node.dtype("shape_type"))


@lowers_lists("TensorListGather")
def gather(node: Node, items: TensorList, indices: Value, shape: Value) -> Value:
    return items.knowing(_element_shape(shape)).gathered(indices)


@lowers_lists("TensorListScatter", "TensorListScatterV2")
def scatter(
    node: Node, rows: Value, indices: Value, _: Value, count: Value | None = None
) -> TensorList:
    least = 0 if count is None else ops.as_size(ops.maximum(count, 0))
    return scatter_into(node, TensorList(rows.dtype, least), rows, indices)


@lowers_lists("TensorListScatterIntoExistingList")
def scatter_into(node: Node, items: TensorList, rows: Value, indices: Value) -> TensorList:
    return replace(replace(items, grows=True).scattered(indices, rows), grows=False)


@lowers_lists("TensorListConcat", "TensorListConcatV2")
def concat(node: Node, items: TensorList, *_: Value) -> list[Value]:
    whole, lengths = items.concatenated()
    return [whole, ops.cast(lengths, INT64)]


@lowers_lists("TensorListSplit")
def split(node: Node, whole: Value, _: Value, lengths: Value) -> TensorList:
    sizes = (
        integers(lengths, "the lengths") if isinstance(lengths, Constant) else ops.as_sizes(lengths)
    )
    rest = whole.rank - 1
    parts = [
        ops.Window()(whole, ops.vector([start, *[0] * rest]), ops.vector([size, *[-1] * rest]))
        for start, size in zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
    ]
    return TensorList(whole.dtype, 0).with_elements(parts)


@lowers_lists("TensorArrayV3")
def new_array(node: Node, size: Value) -> tuple[Value, TensorList]:
    shape = read_shape(node["element_shape"])
    handle = constant(0, INT32)  # every operator that takes it also takes the flow
    return handle, TensorList(node.dtype("dtype"), ops.as_size(size), shape, node["dynamic_size"])


@lowers_lists("TensorArrayWriteV3")
def write(node: Node, _: Value, index: Value, element: Value, items: TensorList) -> TensorList:
    return items.set(ops.as_size(index), element)


@lowers_lists("TensorArrayReadV3")
def read(node: Node, _: Value, index: Value, items: TensorList) -> Value:
    require(not items.is_blank, "it reads along a flow on which nothing was written")
    return items.get(index)


@lowers_lists("TensorArrayGatherV3")
def gather_array(node: Node, _: Value, indices: Value, items: TensorList) -> Value:
    return items.knowing(read_shape(node["element_shape"])).gathered(indices)


@lowers_lists("TensorArrayScatterV3")
def scatter_array(
    node: Node, _: Value, indices: Value, rows: Value, items: TensorList
) -> TensorList:
    return items.scattered(indices, rows)


@lowers_lists("TensorArrayConcatV3", "TensorArraySizeV3")
def whole_array(node: Node, _: Value, items: TensorList) -> Value | list[Value]:
    return length(node, items) if node.op == "TensorArraySizeV3" else concat(node, items)


@lowers_lists("TensorArraySplitV3")
def split_array(
    node: Node, handle: Value, whole: Value, lengths: Value, items: TensorList
) -> TensorList:
    return replace(split(node, whole, handle, lengths), grows=items.grows)
