"""The ONNX operators that had another meaning or other operands in an earlier opset."""

import numpy as np
import pytest
from support.onnx_cases import check_graph, graph
from support.onnx_models import ints, numbers

X = numbers(3, 4, 5)
IMAGE = numbers(2, 3, 5, 6)
GRAPHS = [
    graph("y0 = LogSoftmax (x)  y1 = Hardmax (x)", X, 11),
    graph("y0 = Unsqueeze <axes = [0, -1]> (x)", X, 11),
    graph("y0, y1 = TopK <k = 2, axis = 1> (x)", X, 9),
    graph("y0 = OneHot (x, c, d)", ints([0, 3], [2, 7]), 9, c=ints(4), d=numbers(2)),
    graph('y0 = GridSample <mode = "bilinear"> (x, c)', IMAGE, 16, c=numbers(2, 4, 3, 2)),
    graph("y0 = DFT <axis = 1> (x)", numbers(2, 6, 2), 17),
    graph(
        "y0 = RoiAlign <output_height = 2, output_width = 2> (x, boxes, images)",
        IMAGE,
        10,
        boxes=np.float32([[0, 0, 5, 4], [1, 2, 3.5, 3]]),
        images=ints(1, 0),
    ),
    graph(  # The batch must be fixed here, so the dynamic axis of x is made the sequence.
        """t = Transpose <perm = [1, 0, 2]> (x)
        y0, y1 = Scan ("", c, t) <num_scan_inputs = 1, body = b (float[5] old, float[5] row)
            => (float[5] new, float[5] seen) { new = Add (old, row)  seen = Mul (old, row) }>""",
        X,
        8,
        c=numbers(4, 5),
    ),
    *(
        graph(f"y0 = {op} <broadcast = 1> (x, c)", x, 6, by_reference=True, c=x[1, 2])
        for x, operators in (
            (X + 2, "Mul Greater"),
            (X > 0, "And Or Xor"),
            (X.round().astype(np.int32), "Equal"),
        )
        for op in operators.split()
    ),
]


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("case", GRAPHS, ids=lambda case: case.label())
def test_graph(case, is_dynamic):
    check_graph(case, is_dynamic)
