"""Gathers, scatters and segments."""

import numpy as np
from support.tensorflow_graphs import Fixed, case, cases, check, data, op, raw

X = data(4, 3, 2)
NONE = np.int32([])
KINDS = ("Sum", "Prod", "Max", "Min")
WORDS = data(4, dtype="string")
SOME_BAD = np.int64([[1, 2], [0, 3], [4, 0], [-1, 1], [3, 0], [1 << 32, 1]])

CASES = [
    op("GatherNd", X, SOME_BAD, bad_indices_policy="IGNORE", dynamic=(0,)),
    op(
        "ScatterNd",
        SOME_BAD,
        data(6, 2),
        shape=np.int64([4, 3, 2]),
        bad_indices_policy="IGNORE",
        dynamic=(0,),
    ),
    *(
        op(
            f"TensorScatter{kind}",
            X,
            SOME_BAD,
            data(6, 2),
            bad_indices_policy="IGNORE",
            dynamic=(0,),
        )
        for kind in ("Update", "Add", "Sub", "Max", "Min")
    ),
    op("Gather", X, [[3, 0], [1, 1]]),
    *(
        op("GatherV2", X, indices, axis=axis)
        for indices in (1, np.int64([1, 0, 1]), np.int16([[0], [1]]), NONE)
        for axis in (0, -1)
    ),
    *(
        op("GatherV2", X, data(*shape, dtype="int32", low=0, high=2), axis=axis, batch_dims=count)
        for shape, axis, count in [((4,), 1, 1), ((4, 5), 2, 1), ((4, 3, 2), 2, 2), ((4, 2), 1, -1)]
    ),
    op("GatherV2", X[:, :0], [1, 2], axis=0),
    *(op("GatherV2", WORDS, indices, axis=0) for indices in (2, [[3, 0]])),
    *(
        op("GatherNd", X, indices, dynamic=(0,))
        for indices in ([[3], [0]], np.int64([[[3, 2, 1]]]), NONE.reshape(0, 2), NONE.reshape(2, 0))
    ),
    op("GatherNd", X, Fixed([1, 2])),
    op("GatherNd", X, Fixed([1, 2, 0])),
    op("GatherNd", WORDS, Fixed([[1], [3]])),
    *(
        op("ScatterNd", [[1], [3], [1]], data(3, 2, dtype=dtype), Fixed([5, 2]), dynamic=(0,))
        for dtype in ("float32", "int8", "int64", "bool")
    ),
    op(
        "ScatterNd",
        Fixed(np.int64([[[1, 1]], [[0, 2]]])),
        Fixed(data(2, 1)),
        shape=np.int64([2, 3]),
    ),
    *(
        op(name, X, Fixed(indices), Fixed(data(*shape)), dynamic=(0,))
        for name in ("TensorScatterUpdate", "TensorScatterAdd", "TensorScatterSub")
        for indices, shape in [
            ([[1], [3], [1]], (3, 3, 2)),
            (np.int64([[[3, 2, 1]], [[0, 1, 0]]]), (2, 1)),
            (NONE.reshape(0, 2), (0, 2)),
        ]
    ),
    *(op("Where", x) for x in (X > 0, X[0] > 9, X.astype("int8"), np.floor(X[0, 0]), X[:0] > 0)),
    *(op("OneHot", [[0, 3], [-1, 9]], 4, 2.0, -1.0, axis=axis) for axis in (-1, 0, 1)),
    *(
        op("OneHot", np.uint8([2, 0]), depth=3, on_value=t(1), off_value=t(0), label=t.__name__)
        for t in (np.int8, np.int64, np.bool_, np.float16)
    ),
    op("OneHot", np.int64([2**32 + 1, 1]), 3, 1, 0),
    op("OneHot", 1, 3, 1, 0),
    op("OneHot", NONE, 3, 1, 0),
    op("OneHot", [1], 0, 1, 0),
    *(op("Unique", data(9, dtype=t), out_idx="int64") for t in ("int8", "int64", "float32")),
    op("Unique", NONE),
    op("Unique", np.float32([0, np.inf, 1, -0.0, np.inf, 1])),
    *(op("InvertPermutation", t([2, 0, 3, 1])) for t in (np.int32, np.int64)),
    op("SparseToDense", Fixed([[0, 1], [2, 0]]), Fixed([3, 2]), Fixed([4.0, 5.0]), -1.0),
    op("SparseToDense", np.int64([1, 3]), Fixed(np.int64([5])), 7, 0),
    op("SparseToDense", 2, Fixed([4]), True, False),
    *(
        op(f"UnsortedSegment{kind}", x, ids, 4)
        for kind in KINDS
        for x, ids in [
            (X, [2, 0, -1, 2]),
            (X.astype("int32"), data(4, 3, dtype="int64", low=0, high=3)),
            (X.astype("int8"), [1, 1, 0, 1]),
            (X.astype("int64"), [1, 1, 0, 1]),
            (X[:0], NONE),
            (X[0], 1),
        ]
    ),
    *(
        op(f"Segment{kind}", x, ids)
        for kind in (*KINDS, "Mean")
        for x, ids in [(X, [1, 1, 3, 4]), (X[:, 0, 0].astype("int32"), np.int64([0, 0, 0, 2]))]
    ),
    op("SegmentSum", X[:0], NONE),
    *(op("DynamicPartition", X, ids, num_partitions=3) for ids in ([2, 0, 2, 0], 1)),
    *(
        case(
            name,
            lambda a, b, x, y, name=name: getattr(raw, name)(indices=[a, b], data=[x, y]),
            *([[0, 4], [2, 3]], index, data(2, 2, 3), data(3)),
        )
        for name, index in [("DynamicStitch", 1), ("ParallelDynamicStitch", 1)]
    ),
]


@cases(CASES)
def test_agrees_with_tensorflow(case, tmp_path):
    check(case, tmp_path)
