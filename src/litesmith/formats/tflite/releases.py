"""The oldest release of TensorFlow Lite that has a file's operators: its `min_runtime_version`.

LiteRT continues TensorFlow Lite's numbers here, and does not use those of its own packages.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from litesmith.ir import Constant, constant

Release: TypeAlias = tuple[int, ...]
Metadata: TypeAlias = list[tuple[bytes | None, Constant]]

ENTRY_NAME = b"min_runtime_version"
ENTRY_BYTES = 16  # the text is padded with NULs
OLDEST, NEWEST = (1, 5, 0), (2, 23, 0)  # of those in the table
WITH_OFFSETS = (2, 14, 0)  # the oldest that is known to read weights outside the flatbuffer

# For each builtin, the releases that introduced its versions 1, 2, 3 and so on.
_RELEASES = {
    "ABS": "1.13 2.4 2.5 2.6 2.12",
    "ADD": "1.5 1.14 2.4 2.6 2.13 2.23",
    "ADD_N CEIL ELU MATRIX_DIAG MATRIX_SET_DIAG RANK REVERSE_SEQUENCE ROUND UNIQUE": "1.14",
    "ARG_MAX ARG_MIN": "1.9 1.14 2.9",
    "ASSIGN_VARIABLE BROADCAST_ARGS CONV_3D_TRANSPOSE READ_VARIABLE REDUCE_ALL VAR_HANDLE": "2.6",
    "ATAN2 RELU_0_TO_1 UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM": "2.10",
    "AVERAGE_POOL_2D MAX_POOL_2D RNN": "1.5 1.14 2.3",
    "BATCH_MATMUL": "2.3 2.3 2.4 2.5",
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": "1.6 1.14 2.3 2.12",
    "BIDIRECTIONAL_SEQUENCE_LSTM": "1.14 1.14 1.14",
    "BIDIRECTIONAL_SEQUENCE_RNN LOGISTIC TANH UNIDIRECTIONAL_SEQUENCE_RNN": "1.14 1.14 2.3",
    "BITCAST BITWISE_XOR RIGHT_SHIFT": "2.13",
    "BROADCAST_TO": "2.5 2.5 2.5 2.23",
    "BUCKETIZE MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM": "2.8",
    """CALL_ONCE COMPLEX_ABS CONV_3D HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE IMAG
    REAL RFFT2D""": "2.5",
    "CAST": "1.5 2.7 2.8 2.9 2.12 2.15 2.17 2.21 2.23",
    "CONCATENATION": "1.5 1.14 2.3 2.14 2.21 2.23 2.23",
    "CONV_2D": "1.5 1.14 1.14 2.3 2.4 2.9 2.11 2.15",
    "COS": "1.14 2.23",
    "CUMSUM": "2.4",
    "DENSIFY SEGMENT_SUM": "2.2",
    "DEPTHWISE_CONV_2D": "1.5 1.12 1.14 2.2 2.3 2.3 2.11",
    "DEPTH_TO_SPACE": "2.1 2.5",
    "DEQUANTIZE": "1.13.1 1.14 1.15 2.2 2.7 2.18 2.21 2.22 2.23",
    "DILATE REDUCE_WINDOW STABLEHLO_RNG_BIT_GENERATOR STABLEHLO_SCATTER": "2.15",
    "DIV": "1.6 2.3",
    "DYNAMIC_UPDATE_SLICE": "2.9 2.17 2.19 2.20 2.21 2.22",
    "EMBEDDING_LOOKUP": "1.13 1.14 1.14 2.18 2.21",
    """EMBEDDING_LOOKUP_SPARSE HASHTABLE_LOOKUP L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION
    LSH_PROJECTION RELU_N1_TO_1 RESHAPE SKIP_GRAM""": "1.5",
    "EQUAL": "1.14 1.14 2.3 2.13 2.21",
    "EXP": "1.7 2.12",
    "EXPAND_DIMS POW SHAPE": "1.10",
    "FAKE_QUANT": "1.5 1.10",
    "FILL": "1.13 2.3 2.5 2.12 2.23",
    "FLOOR NEG": "1.9",
    "FLOOR_DIV GREATER_EQUAL LESS": "1.14 1.14 2.13",
    "FLOOR_MOD": "1.13 2.13",
    "FULLY_CONNECTED": "1.5 1.10 1.14 1.14 2.0 2.1 2.3 2.3 2.3 2.11 2.15 2.17 2.18 2.21",
    "GATHER": "1.6 1.14 1.15 2.4 2.5 2.13 2.15 2.23",
    "GATHER_ND": "1.14 2.3 2.5 2.13 2.16 2.23",
    "GELU": "2.9 2.9 2.23",
    "GREATER LESS_EQUAL LOG_SOFTMAX": "1.14 1.14",
    "HARD_SWISH IF WHILE": "1.15",
    "L2_NORMALIZATION SPACE_TO_DEPTH": "1.5 1.14",
    "LEAKY_RELU": "1.13.1 2.3",
    "LOG": "1.14 2.15",
    "LOGICAL_AND LOGICAL_NOT LOGICAL_OR ONE_HOT REDUCE_ANY": "1.11",
    "LSTM": "1.7 1.10 1.14 2.3",
    "MAXIMUM MINIMUM": "1.14 1.14 2.3 2.3",
    "MEAN": "1.6 1.14 2.4",
    "MIRROR_PAD": "1.13.1 2.3 2.12",
    "MUL": "1.5 1.14 1.15 2.3 2.6 2.11 2.13 2.23",
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND": "2.1",
    "NOT_EQUAL": "1.14 1.14 2.3 2.21",
    "PACK": "1.11 1.14 2.3 2.13 2.23",
    "PAD": "1.5 1.14 2.4 2.6 2.20 2.23",
    "PADV2": "1.9 1.14 2.4 2.6 2.20 2.23",
    "PRELU": "1.8",
    "QUANTIZE": "1.14 1.15 2.7 2.21 2.21 2.21",
    "RANGE": "1.13 2.14",
    "REDUCE_MAX REDUCE_MIN": "1.11 1.14 2.5",
    "REDUCE_PROD": "1.11 2.6",
    "RELU": "1.5 2.1 2.5",
    "RELU6": "1.5 1.14 2.5",
    "RESIZE_BILINEAR": "1.7 1.14 2.2 2.5",
    "RESIZE_NEAREST_NEIGHBOR": "1.13.1 1.14 2.3 2.4",
    "REVERSE_V2": "1.14 2.2 2.5 2.23",
    "RSQRT": "1.10 2.5 2.15",
    "SELECT": "1.14 1.14 2.12 2.12",
    "SELECT_V2": "2.2 2.12",
    "SIGN": "2.11 2.12",
    "SIN": "1.9 2.23",
    "SLICE": "1.14 1.14 1.14 2.4 2.5 2.14 2.21 2.23",
    "SOFTMAX": "1.5 1.14 2.3 2.23",
    "SPARSE_TO_DENSE": "1.9 1.14 1.15",
    "SPLIT": "1.5 1.14 1.14 2.3 2.23",
    "SPLIT_V": "1.13.1 2.3 2.23",
    "SQRT": "1.10 2.21",
    "SQUARE ZEROS_LIKE": "1.12",
    "SQUARED_DIFFERENCE": "1.13.1 2.5",
    "SQUEEZE": "1.6 2.5",
    """STABLEHLO_ADD STABLEHLO_GATHER STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY
    STABLEHLO_PAD STABLEHLO_REDUCE_WINDOW""": "2.16",
    "STABLEHLO_AND STABLEHLO_CASE STABLEHLO_CBRT STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT": "2.17",
    "STRIDED_SLICE": "1.6 1.14 2.1 2.2 2.5 2.6 2.14 2.14",
    "SUB": "1.6 1.14 2.3 2.4 2.4",
    "SUM": "1.10 1.15",
    "SVDF": "1.5 1.14 2.2 2.3",
    "TILE": "1.10.1 2.2 2.8",
    "TOPK_V2": "1.7 1.14 2.13",
    "TRANSPOSE": "1.6 1.14 1.15 2.3 2.4 2.12 2.14.4 2.22 2.23",
    "TRANSPOSE_CONV": "1.9 2.2 2.3 2.13 2.15",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "1.13.1 1.14 2.3 2.12",
    "UNPACK": "1.11 1.14 2.2 2.3 2.22 2.23",
    "UNSORTED_SEGMENT_MIN": "2.11",
    "WHERE": "1.14 2.8",
}
_BY_BUILTIN = {name: text for names, text in _RELEASES.items() for name in names.split()}


def first_release(builtin: str, version: int) -> Release | None:
    """None if the table does not have this builtin, or this version of it."""
    releases = _BY_BUILTIN.get(builtin, "").split()
    return _parse(releases[max(version, 1) - 1]) if max(version, 1) <= len(releases) else None


def with_min_runtime_version(
    metadata: Metadata, operators: Iterable[tuple[str, int]], by_offset: bool
) -> Metadata:
    """`metadata` is the source's, and `operators` are the new file's builtins and versions."""
    needed = [first_release(name, version) for name, version in operators if name != "CUSTOM"]
    releases = [release or NEWEST for release in needed]
    releases.append(WITH_OFFSETS if by_offset else OLDEST)
    entries = [data for name, data in metadata if name == ENTRY_NAME]
    if None in needed:  # the source's writer may have known the operator
        stated = (data.array[:ENTRY_BYTES].tobytes().decode("latin-1") for data in entries)
        releases += map(_parse, stated)
    text = ".".join(map(str, max(releases))).encode().ljust(ENTRY_BYTES, b"\0")
    entry = constant(np.frombuffer(text, np.uint8))
    if not entries:
        return [*metadata, (ENTRY_NAME, entry)]
    return [(name, entry if name == ENTRY_NAME else data) for name, data in metadata]


def _parse(text: str) -> Release:
    numbers = [int(digits) for digits in re.findall("[0-9]+", text)]
    return (*numbers, 0, 0, 0)[:3]
