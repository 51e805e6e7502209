"""An ONNX model as ONNX Runtime should get it: with its weights left in their files.

The runtime maps external data, but it parses and then copies whatever the message holds. So each
large tensor becomes external data, which lies in the model's own file.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from litesmith.formats.files import mapped
from litesmith.formats.onnx.external_data import weights_file
from litesmith.formats.onnx.file import TENSOR_PATHS
from litesmith.formats.protos import message_classes
from litesmith.formats.wire import FILE_RANGE_FIELD, bytes_in_file, without_large_tensors

_EXTERNAL = 1  # a tensor's data_location
_SIZE_TYPES = (6, 7)  # int32 and int64, as a tensor's data_type
# The reader's schema would drop a field that is set to zero, though ONNX tells that from unset.
# This one declares only the ways to the tensors, and every other field stays as it is.
_MESSAGES = {
    "Model": "7 graph Graph, 25 functions Function*",
    "Graph": "1 node Node*, 5 initializer Tensor*, 12 output Declaration*,"
    "15 sparse_initializer SparseTensor*",
    "Function": "7 node Node*, 11 attribute_proto Attribute*",
    "Node": "4 op_type string, 5 attribute Attribute*",
    "Attribute": "5 t Tensor, 6 g Graph, 22 sparse_tensor SparseTensor",
    "SparseTensor": "1 values Tensor, 2 indices Tensor",
    "Tensor": "1 dims int64*, 2 data_type int32, 9 raw_data bytes!, 13 external_data Entry*,"
    f"14 data_location int32, {FILE_RANGE_FIELD} file_range uint64*",
    "Entry": "1 key string, 2 value bytes",
    "Declaration": "1 name string",
}
_Model = message_classes(_MESSAGES, {})("Model")


def without_weights(path: Path, outputs: Iterable[str]) -> tuple[bytes, Path]:
    """Return the model with these further outputs, and the folder in which its locations start.

    No location is a link, since ONNX Runtime follows only some.
    """
    model = _Model.FromString(without_large_tensors(mapped(path).data, TENSOR_PATHS, "Model"))
    for name in set(outputs) - {each.name for each in model.graph.output}:
        model.graph.output.add(name=name)
    own_file = path.resolve()
    # ONNX's checker takes such a name or a hard link for a way out of the folder.
    may_refer = ".." not in own_file.name and own_file.stat().st_nlink == 1
    locations = []
    for tensor, may_be_external in _tensors(model):
        if tensor.file_range:
            stored = bytes_in_file(path, tensor.file_range)
            if may_be_external and may_refer:
                locations.append((_make_external(tensor, *tensor.file_range), own_file))
            else:
                tensor.raw_data = stored.load().tobytes()
            tensor.ClearField("file_range")
        elif tensor.data_location == _EXTERNAL:
            entries = [each for each in tensor.external_data if each.key == "location"]
            locations += [(each, weights_file(each.value.decode(), path)) for each in entries]
    folder = Path(os.path.commonpath({own_file.parent, *(file.parent for _, file in locations)}))
    for entry, file in locations:
        entry.value = os.fsencode(file.relative_to(folder))
    return model.SerializeToString(), folder


def _make_external(tensor: Any, offset: int, length: int) -> Any:
    """Return the entry for the name of the file."""
    tensor.data_location = _EXTERNAL
    del tensor.external_data[:]
    tensor.external_data.add(key="offset", value=b"%d" % offset)
    tensor.external_data.add(key="length", value=b"%d" % length)
    return tensor.external_data.add(key="location")


def _tensors(message: Any, may_be_external: bool = True) -> Iterator[tuple[Any, bool]]:
    """Each tensor, and whether it may be external.

    A kernel reads its attributes only in place, and so does shape inference a list of sizes.
    """
    kind = message.DESCRIPTOR.name
    if kind == "Tensor":
        may_be_sizes = message.data_type in _SIZE_TYPES and len(message.dims) == 1
        yield message, may_be_external and not may_be_sizes
        return
    if kind in ("Graph", "Node"):
        may_be_external = kind == "Graph" or message.op_type == "Constant"
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(part, may_be_external)
