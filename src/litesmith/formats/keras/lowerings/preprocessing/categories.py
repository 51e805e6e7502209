"""Bins, vocabularies, and the encodings of the categories that they give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith import nn, ops
from litesmith.diagnostics.errors import require
from litesmith.formats.files import DAMAGED_HINT
from litesmith.formats.keras.dtypes import dtype_named
from litesmith.formats.keras.lowerings.call import Call, without_masks
from litesmith.formats.keras.lowerings.operations.indexing import as_ids
from litesmith.formats.keras.lowerings.operations.promotion import tensor
from litesmith.formats.keras.lowerings.preprocessing.numbers import compute_dtype
from litesmith.formats.keras.lowerings.registry import lowers
from litesmith.formats.keras.storage.errors import LEAVE_OUT_HINT, NeedsKeras
from litesmith.formats.lowering_table import require_choice
from litesmith.ir import Constant, DType, Value, constant
from litesmith.ir.types import FLOAT32, INT32, INT64, STRING
from litesmith.nn.fourier import with_lengths
from litesmith.nn.tables import look_up

_NEW_MODES = {"binary": "multi_hot", "tf-idf": "tf_idf"}


def encoded(
    ids: Value, mode: str, depth: int, dtype: DType, node: Call, weights: Value | None = None
) -> Value:
    """An id that is out of range counts for nothing."""
    mode = _NEW_MODES.get(mode, mode)
    require_choice("output_mode", mode, "int", "one_hot", "multi_hot", "count")
    if node.layer.config.get("sparse"):
        raise NeedsKeras("a sparse result is not supported")
    if mode == "int":
        return ops.cast(ids, dtype)
    ids = as_ids(ids) if ids.rank else ops.reshape(as_ids(ids), [1])
    if mode == "one_hot":
        if ids.shape[-1] == 1 and (ids.rank > 1 or node.version < 3):
            ids = ops.squeeze(ids, -1)
        return _one_hot(ids, depth, dtype)
    if ids.rank <= 2:
        counts = nn.bincount(ids, depth, weights)
        return ops.cast(counts > 0 if mode == "multi_hot" else counts, dtype)
    hot = _one_hot(ids, depth, dtype)
    if weights is not None:
        hot = hot * ops.expand_dims(weights, -1)
    return ops.reduce_axes("max" if mode == "multi_hot" else "sum", hot, [1])


def _result_dtype(node: Call) -> DType:
    """Unlike other layers, these may have an integer type."""
    policy = node.layer.config.get("dtype")
    name = policy.get("config", {}).get("name") if isinstance(policy, dict) else policy
    return dtype_named(name) if str(name).startswith(("int", "uint")) else compute_dtype(node)


def _one_hot(ids: Value, depth: int, dtype: DType) -> Value:
    return ops.OneHot(ids.rank)(ids, depth, constant(1, dtype), constant(0, dtype))


@lowers("CategoryEncoding")
def category_encoding(
    inputs: Value,
    count_weights: Value | None = None,
    *,
    node: Call,
    num_tokens: int,
    output_mode: str = "multi_hot",
    sparse: bool = False,
) -> Value:
    weights = None if count_weights is None else tensor(count_weights, _result_dtype(node))
    return encoded(inputs, output_mode, num_tokens, _result_dtype(node), node, weights)


@lowers("Discretization")
def discretization(
    inputs: Value,
    *,
    node: Call,
    bin_boundaries: Sequence[float] | None = None,
    num_bins: int | None = None,
    epsilon: float = 0.01,
    output_mode: str = "int",
    sparse: bool = False,
) -> Value:
    if bin_boundaries is None:
        bin_boundaries = _adapted_boundaries(node, num_bins or 1)
    dtype = _result_dtype(node)
    if output_mode == "int" and node.release >= (3, 12):
        dtype = INT32
    elif output_mode == "int" and node.version < 3 and dtype.kind == "f":
        dtype = INT64
    bins = nn.bucketize(inputs, bin_boundaries)
    return encoded(bins, output_mode, len(bin_boundaries) + 1, dtype, node)


def _adapted_boundaries(node: Call, count: int) -> list[float]:
    """Keras 2 stores a summary of the data: ascending values, and the weight of each."""
    summary = node.layer.weights.get("summary")
    if node.version >= 3 or summary is None or summary.rank != 2 or summary.shape[0] != 2:
        raise NeedsKeras("the file does not list its bin boundaries")
    values, weights = summary.array
    step = 1 / count
    if len(values) * step >= 1:
        totals = weights.cumsum()
        values = np.interp(np.arange(0, 1, step) + step, totals / totals[-1], values)
    return list(values[:-1].astype(FLOAT32).tolist())


@lowers("IntegerLookup", "StringLookup")
def lookup(
    inputs: Value,
    *,
    node: Call,
    vocabulary: Any = None,
    idf_weights: Any = None,
    mask_token: Any = None,
    oov_token: Any = None,
    num_oov_indices: int = 1,
    oov_method: str = "floormod",
    salt: Any = None,  # only hashing reads it
    invert: bool = False,
    output_mode: str = "int",
    max_tokens: int | None = None,
    pad_to_max_tokens: bool = False,
    sparse: bool = False,
    encoding: str | None = "utf-8",
    vocabulary_dtype: str = "int64",
    vocabulary_size: int | None = None,
    has_input_vocabulary: bool = False,
) -> Value:
    """The mask token has the first id if ids are the result. The ids of unknown tokens follow."""
    if vocabulary is None or isinstance(vocabulary, str):
        raise NeedsKeras("the file does not hold its vocabulary")
    mode = _NEW_MODES.get(output_mode, output_mode)
    dtype = INT64 if node.layer.kind == "IntegerLookup" else STRING
    mask, unknown = _tokens([mask_token, oov_token], dtype)
    first_unknown = int(mask is not None and mode == "int")
    first = first_unknown + num_oov_indices
    tokens = _tokens(vocabulary, dtype)
    require(0 <= num_oov_indices <= 1 << 24, "its num_oov_indices is out of range", DAMAGED_HINT)
    special = [mask] * first_unknown + [unknown] * num_oov_indices
    is_whole = tokens[:first] == special
    tokens = tokens[first:] if is_whole else tokens
    if invert:
        return _inverse(inputs, special + tokens, unknown, dtype)

    table = {token: index for index, token in enumerate(tokens, first)}
    if mask is not None:
        table[mask] = 0 if mode == "int" else -1
    given = without_masks(node.operands["inputs"])  # before any cast to the layer's float type
    wanted = inputs if dtype == STRING else ops.cast(given, INT64)
    require(wanted.dtype == dtype, f"its input must be strings, not {inputs.type}")
    keys = sorted(table)
    default = constant(first_unknown if num_oov_indices else -1, INT64)
    ids = look_up(wanted, constant(keys, dtype), constant([table[k] for k in keys], INT64), default)
    if num_oov_indices > 1:
        if dtype == STRING or oov_method != "floormod":
            raise NeedsKeras("it hashes unknown tokens, which is not supported")
        ids = ops.select(ops.equal(ids, default), wanted % num_oov_indices + first_unknown, ids)

    depth = max_tokens if pad_to_max_tokens and max_tokens else first + len(tokens)
    if mode == "tf_idf":
        weights = _idf(idf_weights, 0 if is_whole else first, depth)
        return encoded(ids, "count", depth, FLOAT32, node) * weights
    is_int64 = node.version >= 3 or mode == "int"
    return encoded(ids, mode, depth, INT64 if is_int64 else _result_dtype(node), node)


def _tokens(items: Any, dtype: DType) -> list[Any]:
    if dtype != STRING:
        return [None if item is None else int(item) for item in items]
    return [item.encode() if isinstance(item, str) else item for item in items]


def _inverse(ids: Value, table: list[Any], unknown: Any, dtype: DType) -> Value:
    ids = as_ids(ids)
    places = ops.select((ids >= 0) & (ids < len(table)), ids, len(table))
    found = ops.Gather()(constant([*table, unknown], dtype), ops.reshape(places, [-1]))
    return ops.reshape(found, ops.shape_of(ids))


def _idf(stored: Any, missing: int, depth: int) -> Constant:
    """The `missing` first weights, those of the unknown tokens, are the average."""
    require(stored is not None, "the file lacks its idf_weights", DAMAGED_HINT)
    weights = np.asarray(stored, np.float64).ravel()
    weights = np.concatenate([np.full(missing, weights.mean()), weights, np.zeros(depth)])
    return constant(weights[:depth], FLOAT32)


@lowers("TextVectorization")
def text_vectorization(
    inputs: Value,
    *,
    node: Call,
    standardize: Any = "lower_and_strip_punctuation",
    split: Any = "whitespace",
    ngrams: Any = None,
    output_mode: str = "int",
    output_sequence_length: int | None = None,
    vocabulary: Any = None,
    idf_weights: Any = None,
    max_tokens: int | None = None,
    pad_to_max_tokens: bool = False,
    sparse: bool = False,
    ragged: bool = False,
    encoding: str | None = "utf-8",
    vocabulary_size: int | None = None,
    has_input_vocabulary: bool = False,
) -> Value:
    if standardize or split or ngrams or ragged:
        raise NeedsKeras(
            "it cleans or splits text, for which LiteRT has no operator", LEAVE_OUT_HINT
        )
    ids = lookup(
        inputs,
        node=node,
        vocabulary=vocabulary,
        idf_weights=idf_weights,
        mask_token="",
        oov_token="[UNK]",
        output_mode=output_mode,
        max_tokens=max_tokens,
        pad_to_max_tokens=pad_to_max_tokens,
    )
    if output_mode != "int" or output_sequence_length is None:
        return ids
    return with_lengths(ids, [output_sequence_length])
