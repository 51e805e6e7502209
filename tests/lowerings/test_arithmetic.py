"""Elementwise operators: their values, their element types and their broadcasting."""

import numpy as np
import tensorflow as tf
from support.litert import PLAIN_KERNELS
from support.tensorflow_graphs import Fixed, case, cases, check, data, op, raw

INF, NAN = np.inf, np.nan
X, Y, Z = data(2, 5), data(2, 5, seed=1), data(3, dtype="complex64")
WIDE = np.float32([0, 1e-20, 1e-6, 0.01, 0.5, 1, 1.5, 2.5, 9, 20, 80, 100, 1e9])
WIDE = np.concatenate([WIDE, -WIDE])
EDGES = np.float32([0, 1, -1, 2.5, -7, INF, -INF])
WITH_NAN = np.float32([*EDGES, NAN])
UNARY = """Abs Neg Sign Square Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p Erf Erfc Floor Ceil
    Round Rint IsNan IsInf IsFinite Relu Relu6 Elu Selu Sigmoid Tanh Softplus Softsign""".split()
COMPARISONS = "Less LessEqual Greater GreaterEqual Equal NotEqual".split()
ON_INTEGERS = "AddV2 Sub Mul Div FloorDiv FloorMod TruncateDiv Maximum Minimum Less Equal".split()
GUARDED = "DivNoNan MulNoNan Xdivy Xlogy Xlog1py".split()
BINARY = "Add AddV2 Sub Mul Div RealDiv FloorDiv FloorMod Mod TruncateMod TruncateDiv Pow".split()
BINARY += ["SquaredDifference", "Atan2", "Maximum", "Minimum"]
INTEGERS = ("int8", "uint8", "int16", "int32", "int64")
CASTS = (*INTEGERS, "bool", "uint16", "uint32", "float16", "float32", "float64", "complex64")


def dividend(dtype):
    return data(4, 6, dtype=dtype, low=-120, high=120)


def divisor(dtype):
    return np.array([1, 2, 3, -2, -5, -7]).astype(dtype)


def to_every_type(x):
    return [raw.Cast(x=x, DstT=dtype) for dtype in CASTS]


CASES = [
    *(op(name, WIDE) for name in UNARY),
    *(op(name, EDGES) for name in "Abs Sign Sqrt Exp Expm1 Erf Erfc Tanh Softplus".split()),
    op("Log", EDGES[EDGES != INF]),
    # Without AVX-512, XNNPACK's logarithm of infinity is 88.38. docs/limits.md says so.
    op("Log", np.float32([INF]), kernel_sets=[PLAIN_KERNELS]),
    op("Log1p", np.float32(np.arange(-99, 99) / 200), floor=1e-30, tolerance=2e-6),
    *(op(name, X) for name in ("Sin", "Cos", "Tan")),
    *(op(name, WIDE, label="relative", floor=1e-30) for name in ("Expm1", "Log1p", "Erf")),
    *(op(name, WITH_NAN) for name in ("IsNan", "IsInf", "IsFinite")),
    *(op(name, np.float32(0.3)) for name in ("Exp", "Erf", "Softplus")),
    *(op(name, data(0, 3)) for name in ("Abs", "Tanh")),
    *(op(n, data(7, dtype=t)) for n in ("Exp", "Erf", "Neg") for t in ("float16", "float64")),
    *(op(n, dividend(t)) for n in ("Abs", "Neg", "Sign", "Square") for t in ("int8", "int64")),
    *(op(n, dividend("int32")) for n in ("Abs", "Neg", "Sign", "Square", "Round")),
    *(op(name, dividend(dtype)) for name in ("Relu", "Relu6") for dtype in INTEGERS),
    *(op("LeakyRelu", X, alpha=alpha) for alpha in (0.2, 0.0, -0.5, 3.0)),
    *(op(name, X, Y[0]) for name in BINARY + COMPARISONS + GUARDED),
    *(op(name, WITH_NAN[:, None], WITH_NAN) for name in COMPARISONS),
    *(op(name, EDGES[:5, None], EDGES[:5]) for name in GUARDED),
    *(op(name, EDGES[:, None], EDGES) for name in ("Maximum", "Minimum", "Pow", "Atan2")),
    *(op(n, EDGES[:, None], EDGES) for n in ("AddV2", "Mul", "RealDiv")),
    *(op(n, EDGES[:5, None], EDGES[1:]) for n in ("FloorDiv", "FloorMod", "Mod")),
    *(op(name, dividend(t), divisor(t)) for name in ON_INTEGERS for t in INTEGERS),
    *(op(n, dividend(t), divisor(t)) for n in ("Mod", "SquaredDifference") for t in INTEGERS[3:]),
    *(op("Pow", data(3, 1, dtype=t), np.arange(5, dtype=t)) for t in ("int8", "int32", "int64")),
    *(
        op(name, np.int64([2**40 + 1, -(2**50) - 3, 5]), np.int64([[3], [-(2**33)]]))
        for name in ("AddV2", "Sub", "Mul", "FloorMod", "Maximum", "Less", "Equal")
    ),
    *(op(n, np.int32([2**31 - 1, 2**24 + 1, -(2**30) - 1]), [[7], [-3]]) for n in ON_INTEGERS[3:]),
    *(
        op(name, data(2, 3, dtype=dtype), data(3, dtype=dtype))
        for name in ("AddV2", "RealDiv", "Less")
        for dtype in ("float16", "float64")
    ),
    op("FloorDiv", [6.0, 9.0, 49.0, 1.0], y=0.1),
    *(op(name, [-1e30, 1e30]) for name in "Expm1 Log1p Erf Erfc Tanh Softplus Softsign".split()),
    op("Mul", data(2, 3, dtype="complex64"), data(3, dtype="complex64")),
    op("Add", data(2, dtype="string"), data(2, dtype="string"), refused="string"),
    *(op("Equal", data(4, 3, dtype=t), data(4, 3, dtype=t)[0]) for t in ("bool", "string")),
    op("NotEqual", Fixed(X), Fixed(data(3)), incompatible_shape_error=False),
    *(
        op(name, data(*left), data(*right))
        for name in ("Sub", "Less")
        for left, right in [((), ()), ((), (3,)), ((0, 3), (3,)), ((2, 1, 3), (4, 1))]
    ),
    op("ApproximateEqual", X, Y, tolerance=2.0),
    op("ClipByValue", X, -1.0, 2.0),
    op("ClipByValue", X, Y, Y + 1),
    op("ClipByValue", dividend("int32"), -9, 50),
    case("AddN", lambda *terms: raw.AddN(inputs=terms), X, Y, X),
    case(
        "AccumulateNV2",
        lambda *terms: raw.AccumulateNV2(inputs=terms, shape=[2, 5]),
        *(Fixed(X), Fixed(Y)),
        oracle=tf.add,
    ),
    *(
        op(name, dividend(dtype), np.array([0, 1, 3, 7, 70, -1]).astype(dtype))
        for name in ("BitwiseXor", "RightShift")
        for dtype in INTEGERS[:4]
    ),
    *(op(name, X > 0, Y[0] > 0) for name in ("LogicalAnd", "LogicalOr")),
    op("LogicalNot", X > 0),
    *(op("Select", condition, X, Y) for condition in (X > 0, [True, False], True)),
    op("SelectV2", X[:, :1] > 0, Y[0], 3.0),
    op("SelectV2", True, 1.0, 3.0),
    op("SelectV2", [[True]], 1.0, [3.0]),
    *(
        op("SelectV2", X > 0, data(5, dtype=dtype), data(2, 1, dtype=dtype))
        for dtype in (*INTEGERS, "bool", "float16", "float64")
    ),
    *(case(f"Cast-{t}", to_every_type, data(12, dtype=t, low=-0.9, high=100)) for t in CASTS),
    case("Cast-wraps", to_every_type, np.int32([-1, 200, -300, 40000, 0])),
    *(op("Cast", X * 20, DstT=dtype) for dtype in ("int8", "int32", "int64")),
    op("Cast", np.complex64([0, 1j, 2]), DstT="bool"),
    op("Bitcast", X, type="int32"),
    op("Bitcast", X, type="uint8"),
    op("Bitcast", data(3, 2, dtype="int16"), type="int32", dynamic=(0,)),
    *(op(name, data(2, 3, dtype="complex64")) for name in ("Real", "Imag", "ComplexAbs")),
    *(op("Bucketize", x, boundaries=[-1.0, 0.0, 2.5]) for x in (WITH_NAN, dividend("int64"), 1.0)),
    op("Bucketize", X, boundaries=[]),
    op("EuclideanNorm", Z, axis=0),
]


@cases(CASES)
def test_agrees_with_tensorflow(case, tmp_path):
    check(case, tmp_path)
