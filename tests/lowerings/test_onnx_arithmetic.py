"""ONNX's elementwise operators, reductions and random numbers."""

import numpy as np
import pytest
from support import litert
from support.onnx_cases import check_graph, graph
from support.onnx_models import converted, ints, numbers, session_of

X = numbers(3, 4, 5)
X[0, 0, 0] = 0
ROW = numbers(5) + 2
WHOLE = (X * 100).astype(np.int32)
DIVISORS = np.int32([7, -7, 3, -1, 12])
BYTES = np.abs(WHOLE).astype(np.uint8)
SPECIAL = np.float32([[0, np.inf, -np.inf], [np.nan, 3e38, -1]])
LABELS = ints([0, 3, 1, 2, 2], [1, 1, 0, 3, 2], [3, 0, 2, 1, 0])

UNARY = "Abs Acos Asin Atan Atanh Ceil Cos Cosh Exp Floor Neg Relu Sigmoid Sign Sin Sinh Tanh"
COMPARISONS = "Equal Greater GreaterOrEqual Less LessOrEqual"
REDUCTIONS = "L1 L2 Max Mean Min Prod Sum SumSquare"
GRAPHS = [
    *(graph(f"y0 = {op} (x)", X) for op in UNARY.split()),
    *(graph(f"y0 = {op} (x)", X * 3 + 4) for op in "Acosh Log Reciprocal Sqrt".split()),
    *(graph(f"y0 = {op} (x, c)", X, c=ROW) for op in "Add Sub Mul Div PRelu".split()),
    *(graph(f"y0 = {op} (x, c)", X, c=X[1, 2]) for op in COMPARISONS.split()),
    *(graph(f"y0 = {op} (x, c, d)", X, c=X[1], d=X[2, 0]) for op in "Max Min Sum Mean".split()),
    *(graph(f"y0 = {op} (x, c)", X > 0, c=X[1] > 0) for op in "And Or Xor".split()),
    *(graph(f"y0 = Bitwise{op} (x, c)", WHOLE, c=DIVISORS) for op in "And Or Xor".split()),
    graph("y0 = Not (x)", X > 0),
    graph("y0 = BitwiseNot (x)", WHOLE),
    graph(
        'y0 = BitShift <direction = "LEFT"> (x, c)  y1 = BitShift <direction = "RIGHT"> (x, c)',
        BYTES,
        c=np.uint8([0, 1, 2, 5, 7]),
    ),
    graph("y0 = Div (x, c)  y1 = Mod <fmod = 1> (x, c)  y2 = Mod (x, c)", WHOLE, c=DIVISORS),
    graph("y0 = Mod <fmod = 1> (x, c)", X * 9, c=ROW),
    graph("y0 = Pow (x, c)", X + 2, c=ROW),
    graph("y0 = Clip (x, c, d)  y1 = Clip (x, , d)", X, c=np.float32(-0.5), d=np.float32(0.2)),
    graph("y0 = Where (x, c, d)", X > 0, c=ROW, d=X[1]),
    graph("y0 = IsNaN (x)", SPECIAL),
    graph("y0 = IsInf (x)  y1 = IsInf <detect_negative = 0> (x)", SPECIAL),
    graph("y0 = Cast <to = 6> (x)  y1 = Cast <to = 9> (x)", X * 9),
    graph("y0 = CastLike (x, c)", X * 9, c=ints(1)),
    graph("y0 = BitCast <to = 6> (x)", X, 26),
    graph("y0 = Expm1 (x)  y1 = Log1p (x)", X, 29, by_reference=True),
    graph("y0 = Expm1 (x)  y1 = Log1p (x)", X * 1e-9, 29, by_reference=True),
    # Activations
    graph("y0 = HardSwish (x)", X * 5),
    graph("y0 = Shrink <bias = 0.2, lambd = 0.4> (x)", X),
    graph("y0 = LogSoftmax <axis = 1> (x)", X * 5),
    graph("y0, y1 = Dropout (x, c)", X, c=np.float32(0.5)),
    graph("y0 = Swish (x)  y1 = Swish <alpha = 0.4> (x)", X * 5, 24),
    graph("y0 = SwiGLU <alpha = 0.4> (x, c)", X * 5, 28, by_reference=True, c=X[::-1]),
    graph(
        'y0 = GeGLU (x, c)  y1 = GeGLU <approximate = "tanh"> (x, c)',
        X * 3,
        29,
        by_reference=True,
        c=X[::-1],
    ),
    # Reductions
    *(
        graph(
            f"y0 = Reduce{op} <keepdims = 0> (x, c)  y1 = Reduce{op} (x, d)",
            X,
            c=ints(0, -1),
            d=ints(1),
        )
        for op in REDUCTIONS.split()
    ),
    graph("y0 = ReduceLogSum (x)", X + 2),
    graph("y0 = ArgMin <axis = 1> (x)  y1 = ArgMin <select_last_index = 1> (x)", X.round()),
    *(
        graph(
            f"y0 = {op} (x, c)  y1 = {op} <exclusive = 1, reverse = 1> (x, c)", X, 26, c=np.int64(1)
        )
        for op in ("CumSum", "CumProd")
    ),
    graph("y0 = LogCumSumExp <axis = -1> (x)", X * 200, 29, by_reference=True),
    graph("y0 = NegativeLogLikelihoodLoss <ignore_index = 1> (x, c, d)", X, c=LABELS, d=ROW[:4]),
    graph('y0, y1 = SoftmaxCrossEntropyLoss <reduction = "none"> (x, c)', X, c=LABELS),
]
RANDOM_GRAPHS = [
    graph(nodes, numbers(200, 100))
    for nodes in (
        "y0 = RandomUniform <shape = [200, 100], low = 2.0, high = 5.0, seed = 1.0> ()",
        "y0 = RandomUniformLike <low = -3.0, seed = 1.0> (x)",
        "y0 = RandomNormal <shape = [200, 100], mean = 4.0, scale = 0.5, seed = 1.0> ()",
        "y0 = RandomNormalLike <mean = -1.0, scale = 2.0, seed = 1.0> (x)",
    )
]


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("case", GRAPHS, ids=lambda case: case.label())
def test_graph(case, is_dynamic):
    check_graph(case, is_dynamic)


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("case", RANDOM_GRAPHS, ids=lambda case: case.label())
def test_random_numbers_have_the_distribution_of_onnx_runtimes(case, is_dynamic):
    model = case.model(is_dynamic)
    (expected,) = session_of(model).run(None, {"x": case.x})
    actual = litert.runner(converted(model))(x=case.x)["y0"]
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    shares = np.linspace(0.05, 0.95, 19)
    np.testing.assert_allclose(
        np.quantile(actual, shares), np.quantile(expected, shares), atol=0.1 * expected.std()
    )
