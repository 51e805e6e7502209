"""The fields of ONNX's messages that we read."""

from __future__ import annotations

from litesmith.formats.protos import message_classes
from litesmith.formats.wire import FILE_RANGE_FIELD

_MESSAGES = {
    "Model": "1 ir_version int64, 7 graph Graph, 8 opset_import Opset*, 25 functions Function*",
    "Opset": "1 domain string, 2 version int64",
    "Graph": "1 node Node*, 2 name string, 5 initializer Tensor*, 11 input Declaration*,"
    "12 output Declaration*, 13 value_info Declaration*, 15 sparse_initializer SparseTensor*",
    "Function": "1 name string, 4 input string*, 5 output string*, 7 node Node*,"
    "9 opset_import Opset*, 10 domain string, 11 attribute_proto Attribute*, 13 overload string",
    "Node": "1 input string*, 2 output string*, 3 name string, 4 op_type string,"
    "5 attribute Attribute*, 6 doc_string bytes, 7 domain string, 8 overload string,"
    "9 metadata_props Entry*",
    "Entry": "1 key string, 2 value string",
    "Attribute": "1 name string, 2 f float, 3 i int64, 4 s bytes, 5 t Tensor, 6 g Graph,"
    "7 floats float*, 8 ints int64*, 9 strings bytes*, 20 type int32, 21 ref_attr_name string,"
    "22 sparse_tensor SparseTensor",
    "Tensor": "1 dims int64*, 2 data_type int32, 4 float_data float*, 5 int32_data int32*,"
    "6 string_data bytes*, 7 int64_data int64*, 8 name string, 9 raw_data bytes,"
    "10 double_data double*, 11 uint64_data uint64*, 13 external_data Entry*,"
    f"14 data_location int32, {FILE_RANGE_FIELD} file_range uint64*",
    "SparseTensor": "1 values Tensor, 2 indices Tensor, 3 dims int64*",
    "Declaration": "1 name string, 2 type Type",
    "Type": "1 tensor_type TensorType",
    "TensorType": "1 elem_type int32, 2 shape Shape",
    "Shape": "1 dim Dimension*",
    "Dimension": "1 dim_value int64!, 2 dim_param string!",
}
DTYPES = dict(
    enumerate(
        """float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64
        complex64 complex128 bfloat16""".split(),
        1,
    )
)
NIBBLES = {21: "uint8", 22: "int8"}  # four-bit types, and what holds one element of them
ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 6: "floats", 7: "ints", 8: "strings"}
ATTRIBUTE_FIELDS[11] = "sparse_tensor"

Model = message_classes(_MESSAGES, {})("Model")
