"""TensorFlow's protocol buffer messages, built at import from a table of their fields.

Everything that a GraphDef can hold is declared, so that text graphs are parsed strictly.
"""

from __future__ import annotations

from litesmith.formats.protos import message_classes
from litesmith.formats.wire import FILE_RANGE_FIELD

_MESSAGES = {
    "GraphDef": "1 node NodeDef*, 2 library Library, 3 version int32, 4 versions Versions,"
    "5 debug_info GraphDebugInfo",
    "Versions": "1 producer int32, 2 min_consumer int32, 3 bad_consumers int32*",
    "NodeDef": "1 name string, 2 op string, 3 input string*, 4 device string,"
    "5 attr string>AttrValue, 6 experimental_debug_info NodeOrigins, 7 experimental_type FullType",
    "NodeOrigins": "1 original_node_names string*, 2 original_func_names string*",
    "FullType": "1 type_id FullTypeId, 2 args FullType*, 3 s string!, 4 i int64!",
    "AttrValue": "1 list AttrList!, 2 s bytes!, 3 i int64!, 4 f float!, 5 b bool!,"
    "6 type DataType!, 7 shape Shape!, 8 tensor Tensor!, 9 placeholder string!,"
    "10 func FunctionCall!",
    "AttrList": "2 s bytes*, 3 i int64*, 4 f float*, 5 b bool*, 6 type DataType*, 7 shape Shape*,"
    "8 tensor Tensor*, 9 func FunctionCall*",
    "FunctionCall": "1 name string, 2 attr string>AttrValue",
    "Shape": "2 dim Dimension*, 3 unknown_rank bool",
    "Dimension": "1 size int64, 2 name string",
    "Tensor": "1 dtype DataType, 2 tensor_shape Shape, 3 version_number int32,"
    "4 tensor_content bytes, 5 float_val float*, 6 double_val double*, 7 int_val int32*,"
    "8 string_val bytes*, 9 scomplex_val float*, 10 int64_val int64*, 11 bool_val bool*,"
    "12 dcomplex_val double*, 13 half_val int32*, 14 resource_handle_val Handle*,"
    "15 variant_val Variant*, 16 uint32_val uint32*, 17 uint64_val uint64*, 18 float8_val bytes,"
    f"{FILE_RANGE_FIELD} file_range uint64*",
    "Handle": "1 device string, 2 container string, 3 name string, 4 hash_code uint64,"
    "5 maybe_type_name string, 6 dtypes_and_shapes HandleData*",
    "HandleData": "1 dtype DataType, 2 shape Shape",
    "Variant": "1 type_name string, 2 metadata bytes, 3 tensors Tensor*",
    "Library": "1 function FunctionDef*, 2 gradient Gradient*,"
    "3 registered_gradients RegisteredGradient*",
    "Gradient": "1 function_name string, 2 gradient_func string",
    "RegisteredGradient": "1 gradient_func string, 2 registered_op_type string",
    "FunctionDef": "1 signature OpDef, 3 node_def NodeDef*, 4 ret string>string,"
    "5 attr string>AttrValue, 6 control_ret string>string, 7 arg_attr uint32>ArgumentAttrs,"
    "8 resource_arg_unique_id uint32>uint32",
    "ArgumentAttrs": "1 attr string>AttrValue",
    "OpDef": "1 name string, 2 input_arg ArgDef*, 3 output_arg ArgDef*, 4 attr AttrDef*,"
    "5 summary string, 6 description string, 8 deprecation Deprecation, 16 is_aggregate bool,"
    "17 is_stateful bool, 18 is_commutative bool, 19 allows_uninitialized_input bool,"
    "20 control_output string*, 21 is_distributed_communication bool",
    "ArgDef": "1 name string, 2 description string, 3 type DataType, 4 type_attr string,"
    "5 number_attr string, 6 type_list_attr string, 7 handle_data HandleData*, 16 is_ref bool,"
    "17 experimental_full_type FullType",
    "AttrDef": "1 name string, 2 type string, 3 default_value AttrValue, 4 description string,"
    "5 has_minimum bool, 6 minimum int64, 7 allowed_values AttrValue",
    "Deprecation": "1 version int32, 2 explanation string",
    "GraphDebugInfo": "1 files string*, 2 traces string>Trace, 4 frames_by_id fixed64>Frame,"
    "5 name_to_trace_id string>fixed64, 6 traces_by_id fixed64>Trace",
    "Trace": "1 file_line_cols Frame*, 2 frame_id fixed64*",
    "Frame": "1 file_index int32, 2 line int32, 3 col int32, 4 func string, 5 code string",
    # Of the messages below, only the fields that a conversion reads.
    "SavedModel": "1 saved_model_schema_version int64, 2 meta_graphs MetaGraphDef*",
    "MetaGraphDef": "1 meta_info_def MetaInfo, 2 graph_def GraphDef, 3 saver_def Saver,"
    "5 signature_def string>SignatureDef, 6 asset_file_def Asset*, 7 object_graph_def ObjectGraph",
    "Asset": "1 tensor_info TensorInfo, 2 filename string",
    "ObjectGraph": "2 concrete_functions string>ConcreteFunction",
    "ConcreteFunction": "2 bound_inputs int32*",
    "CheckpointObjects": "1 nodes CheckpointObject*",
    "CheckpointObject": "2 attributes SavedTensor*",
    "SavedTensor": "1 name string, 3 checkpoint_key string",
    "MetaInfo": "4 tags string*",
    "Saver": "3 restore_op_name string",
    "SignatureDef": "1 inputs string>TensorInfo, 2 outputs string>TensorInfo",
    "TensorInfo": "1 name string, 2 dtype DataType, 3 tensor_shape Shape",
    "BundleHeader": "1 num_shards int32, 2 endianness int32",
    "BundleEntry": "1 dtype DataType, 2 shape Shape, 3 shard_id int32, 4 offset int64,"
    "5 size int64, 6 crc32c fixed32, 7 slices TensorSlice*",
    "TensorSlice": "1 extent Extent*",
    "Extent": "1 start int64, 2 length int64!",
}

DATA_TYPES = (
    "INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 "
    "BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64 FLOAT8_E5M2 "
    "FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4 INT2 UINT2 "
    "FLOAT4_E2M1FN"
).split()
REFERENCE_OFFSET = 100  # from a type's number to that of a reference to it

# Runs of consecutive numbers, by the first of each.
_FULL_TYPES = {
    0: "UNSET VAR ANY PRODUCT NAMED",
    20: "FOR_EACH",
    100: "CALLABLE",
    200: "BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 HALF FLOAT DOUBLE COMPLEX64 "
    "COMPLEX128 STRING BFLOAT16",
    1000: "TENSOR ARRAY OPTIONAL LITERAL ENCODED SHAPE_TENSOR",
    10102: "DATASET RAGGED ITERATOR",
    10202: "MUTEX_LOCK LEGACY_VARIANT",
}
_ENUMS = {
    "DataType": [(f"DT_{name}", number) for number, name in enumerate(DATA_TYPES)]
    + [(f"DT_{name}_REF", n) for n, name in enumerate(DATA_TYPES[1:], REFERENCE_OFFSET + 1)],
    "FullTypeId": [
        (f"TFT_{name}", number)
        for first, names in _FULL_TYPES.items()
        for number, name in enumerate(names.split(), first)
    ],
}


message_class = message_classes(_MESSAGES, _ENUMS)
GraphDef = message_class("GraphDef")
GraphDebugInfo = message_class("GraphDebugInfo")
AttrValue = message_class("AttrValue")
NodeDef = message_class("NodeDef")
SavedModel = message_class("SavedModel")
CheckpointObjects = message_class("CheckpointObjects")
BundleHeader = message_class("BundleHeader")
BundleEntry = message_class("BundleEntry")
