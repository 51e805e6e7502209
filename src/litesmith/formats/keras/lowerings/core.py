"""Dense layers, embeddings, masks, and the layers that do nothing at inference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.keras.dtypes import dtype_named, is_narrow
from litesmith.formats.keras.lowerings.activations import activate
from litesmith.formats.keras.lowerings.call import Call, Masked, as_float, require_inference
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.keras.storage.errors import NeedsKeras
from litesmith.ir import Value
from litesmith.ir.types import FLOAT32, INT32, INT64


@lowers("InputLayer", keeps_mask=True)
def inner_input(
    inputs: Value,
    *,
    dtype: str | None = None,
    batch_shape: Sequence[int | None] | None = None,
    batch_input_shape: Sequence[int | None] | None = None,
    sparse: bool = False,
    ragged: bool = False,
    optional: bool = False,
) -> Value:
    """An inner model casts what it is given, and adds or drops a last axis of size 1."""
    x = inputs
    shape = batch_shape or batch_input_shape or x.shape
    if x.rank == len(shape) + 1 and x.shape[-1] == 1:
        x = ops.squeeze(x, -1)
    elif x.rank == len(shape) - 1 and shape[-1] == 1:
        x = ops.expand_dims(x, -1)
    wanted = dtype_named(dtype) if dtype else x.dtype
    return ops.cast(x, FLOAT32 if is_narrow(wanted) else wanted)


@lowers("Identity")
def identity(inputs: Any, *, node: Call, mask: Any = None) -> Any:
    if node.version < 3 or mask is None:
        return inputs
    return list(map(Masked, inputs, mask)) if isinstance(inputs, list) else Masked(inputs, mask)


@lowers("ActivityRegularization", keeps_mask=True)
def activity_regularization(inputs: Value, *, l1: float = 0.0, l2: float = 0.0) -> Value:
    return inputs


@lowers("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", keeps_mask=True)
@lowers("SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D", keeps_mask=True)
def noise(
    inputs: Value, *, noise_shape: Any = None, data_format: Any = None, training: Any = False
) -> Value:
    require_inference(training)
    return inputs


def require_unquantized(quantization_config: Any) -> None:
    if quantization_config:
        raise NeedsKeras("its quantization_config is not supported")


@lowers("Dense", keeps_mask=True)
def dense(
    inputs: Value,
    *,
    node: Call,
    units: int,
    activation: Any = None,
    use_bias: bool = True,
    quantization_config: Any = None,
    lora_rank: int | None = None,  # a file holds the kernel with the adaptation merged in
    lora_alpha: float | None = None,
) -> Value:
    require_unquantized(quantization_config)
    kernel = node.weight("kernel", [inputs.shape[-1], units])
    y = nn.dense(as_float(inputs), kernel, node.optional_weight("bias", [units], use_bias))
    return activate(y, activation, node)


@lowers("EinsumDense")
def einsum_dense(
    inputs: Value,
    *,
    node: Call,
    equation: str,
    output_shape: Any = None,  # the weights' shapes tell the same
    activation: Any = None,
    bias_axes: str | None = None,
    quantization_config: Any = None,
    lora_rank: int | None = None,
    lora_alpha: float | None = None,
    gptq_unpacked_column_size: int | None = None,
) -> Value:
    require_unquantized(quantization_config)
    kernel_labels = equation.partition(",")[2].partition("->")[0].strip()
    y = nn.einsum(equation, as_float(inputs), node.weight("kernel", [None] * len(kernel_labels)))
    if bias_axes is not None:
        require("bias" in node.layer.weights, "the file lacks its bias")
        y = y + node.weight("bias", node.layer.weights["bias"].shape)
    return activate(y, activation, node)


@lowers("Embedding")
def embedding(
    inputs: Value,
    *,
    node: Call,
    input_dim: int,
    output_dim: int,
    mask_zero: bool = False,
    input_length: Any = None,
    sparse: bool = False,
    quantization_config: Any = None,
    lora_rank: int | None = None,
    lora_alpha: float | None = None,
) -> Masked:
    require_unquantized(quantization_config)
    table = node.weight("embeddings", [input_dim, output_dim])
    ids = inputs if inputs.dtype in (INT32, INT64) else ops.cast(inputs, INT32)
    if node.version >= 3:  # a remainder would also hide an id that is too large
        ids = ops.select(ids < 0, ids + input_dim, ids)
    return Masked(ops.Gather()(table, ids), ops.not_equal(inputs, 0) if mask_zero else None)


@lowers("ReversibleEmbedding")
def reversible_embedding(
    inputs: Value,
    *,
    node: Call,
    input_dim: int,
    output_dim: int,
    reverse: bool = False,
    mask_zero: bool = False,
    tie_weights: bool = True,
    reverse_dtype: str | None = None,
    logit_soft_cap: float | None = None,
    quantization_config: Any = None,
) -> Value | Masked:
    require_unquantized(quantization_config)
    if reverse_dtype not in (None, "float32"):
        raise NeedsKeras(f"its reverse_dtype '{reverse_dtype}' is not supported")
    if not reverse:
        return embedding(
            inputs, node=node, input_dim=input_dim, output_dim=output_dim, mask_zero=mask_zero
        )
    if tie_weights:
        kernel = node.weight("embeddings", [input_dim, output_dim])
    else:
        kernel = node.weight("reverse_embeddings", [output_dim, input_dim])
    logits = nn.dense(inputs, kernel, transpose_weights=tie_weights)
    return logits if logit_soft_cap is None else ops.tanh(logits / logit_soft_cap) * logit_soft_cap


@lowers("Masking")
def masking(inputs: Value, *, mask_value: float = 0.0) -> Masked:
    differs = ops.not_equal(inputs, mask_value)
    is_kept = ops.reduce_axes("any", differs, [-1], keep_dims=True)
    y = inputs if mask_value == 0 else ops.select(is_kept, inputs, 0)
    return Masked(y, ops.reduce_axes("any", differs, [-1]))
