"""Sparse and ragged tensors, and greedy CTC decoding."""

import numpy as np
import tensorflow as tf
from support.tensorflow_graphs import Fixed, case, cases, check, data, op

INDICES = np.int64([[3, 1], [0, 2], [3, 0], [1, 1]])
SHAPE = Fixed(np.int64([6, 4]))
SPARSE = Fixed(INDICES), Fixed(data(4)), SHAPE
NO_ENTRIES = Fixed(INDICES[:0]), Fixed(data(0)), SHAPE
SPLITS = Fixed(np.int64([0, 2, 2, 5]))


def padded(name, make, values, **arguments):
    function = lambda values, splits: make(values, splits).to_tensor(**arguments)  # noqa: E731
    return case(name, function, Fixed(values), SPLITS)


def by_row_numbers(values, splits):
    rows = tf.RaggedTensor.from_row_splits(values, splits, validate=False).value_rowids()
    return tf.RaggedTensor.from_value_rowids(values, rows, 4, validate=False)


def by_splits(values, splits):
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)


def nested(values, splits):
    return by_splits(by_splits(values, splits), tf.constant([0, 1, 3], tf.int64))


CASES = [
    op("SparseFillEmptyRows", *SPARSE, default_value=9.0),
    op("SparseFillEmptyRows", *NO_ENTRIES, default_value=9.0),
    *(op("SparseReshape", SPARSE[0], SHAPE, new_shape=new) for new in ([2, -1, 3], [24])),
    op("SparseReshape", Fixed(INDICES << 20), input_shape=[1 << 23] * 2, new_shape=[-1, 1 << 30]),
    op("SparseReorder", *SPARSE),
    op("SparseTensorDenseAdd", Fixed(INDICES // 2), *SPARSE[1:], Fixed(data(6, 4))),
    op("SparseTensorDenseMatMul", *SPARSE, Fixed(data(4, 3))),
    op("SparseTensorDenseMatMul", *SPARSE, Fixed(data(3, 6)), adjoint_a=True, adjoint_b=True),
    padded("longest", by_splits, data(5)),
    padded("cut-and-padded", by_splits, data(5, dtype="int64"), shape=[5, 2], default_value=-1),
    padded("vectors", by_splits, data(5, 2), shape=[2, None, None], default_value=[1.0, 2.0]),
    padded("row-numbers", by_row_numbers, data(5)),
    padded("nested", nested, data(5), shape=[None, 3, None]),
    op("RaggedRange", Fixed(np.int32([2, 5, 9])), Fixed(np.int32([7, 5, 10])), deltas=2),
    op("RaggedRange", Fixed(np.int64([7, 1])), limits=np.int64(2), deltas=np.int64(-2)),
    *(
        op("CTCGreedyDecoder", data(12, 3, 3), Fixed(np.int32([12, 0, 7])), dynamic=(0,), **options)
        for options in ({"merge_repeated": True}, {"blank_index": 0})
    ),
]


@cases(CASES)
def test_agrees_with_tensorflow(case, tmp_path):
    check(case, tmp_path)
