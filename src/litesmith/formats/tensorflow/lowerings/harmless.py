"""The attributes of TensorFlow's operators that no lowering needs to read, each with its reason.

A test compares the operators' definitions with the lowerings and this table. An attribute that is
in no definition, such as one whose name starts with `_`, is ignored: real graphs carry stray ones.
"""

from __future__ import annotations

from litesmith.formats.tensorflow.graph.op_defs import op_def_of

# A key lists operators, with spaces between them.
_HARMLESS = {
    # These state the type of a result, which follows from the operands or the constant.
    "Angle Complex ComplexAbs Imag Real": ["Tout"],
    "Const HostConst ReadVariableOp ResourceGather ResourceGatherNd": ["dtype"],
    "TensorArrayConcatV3 TensorArrayGatherV3 TensorArrayReadV3": ["dtype"],
    "TensorListConcat TensorListConcatV2 TensorListGather": ["element_dtype"],
    "TensorListGetItem TensorListPopBack TensorListStack": ["element_dtype"],
    # These state a shape that the operands have too.
    "AccumulateNV2 EnsureShape ParallelConcat PlaceholderWithDefault": ["shape"],
    "TensorArrayConcatV3": ["element_shape_except0"],
    "TensorListConcat": ["element_shape"],
    "TensorListStack": ["num_elements"],
    # These concern gradients.
    "BatchMatMul BatchMatMulV2 BatchMatMulV3": ["grad_x", "grad_y"],
    "MatMul": ["grad_a", "grad_b"],
    "SparseSegmentMean SparseSegmentMeanWithNumSegments": ["sparse_gradient"],
    "SparseSegmentSqrtN SparseSegmentSqrtNWithNumSegments": ["sparse_gradient"],
    "SparseSegmentSum SparseSegmentSumWithNumSegments": ["sparse_gradient"],
    # These permit a runtime to do less work, or to do it differently.
    "Conv2D Conv2DBackpropFilter Conv2DBackpropInput": ["use_cudnn_on_gpu"],
    "Empty": ["init"],
    "Gather ResourceGather SparseToDense": ["validate_indices"],
    "TopK TopKV2": ["sorted"],
    "TensorArrayV3": ["clear_after_read", "identical_element_shapes", "tensor_array_name"],
    # These say what is printed or logged.
    "CheckNumerics CheckNumericsV2 PreventGradient": ["message"],
    "DebugIdentity": ["debug_urls", "device_name", "gated_grpc", "tensor_name"],
    "DebugIdentityV2": [
        "circular_buffer_size",
        "debug_urls",
        "op_name",
        "output_slot",
        "tensor_debug_mode",
        "tfdbg_context_id",
        "tfdbg_run_id",
    ],
    "Print": ["first_n", "message", "summarize"],
}


def harmless_attributes(op: str) -> set[str]:
    """Those in the table, and those that state the operands' types and counts, such as T and N."""
    names = {name for key, names in _HARMLESS.items() if op in key.split() for name in names}
    op_def = op_def_of(op)
    if op_def is not None:
        names.update(each.type for each in op_def.inputs if isinstance(each.type, str))
        names.update(each.count_attribute for each in op_def.inputs if each.count_attribute)
    return names
