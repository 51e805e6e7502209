"""ONNX models, with inputs, that put float16 to the test."""

from typing import NamedTuple

import numpy as np
import onnx

from support.onnx_models import ints, model_of, session_of

LOWEST = np.finfo(np.float32).min
ONNX_TYPES = {"float32": "float", "int32": "int32", "bool": "bool"}


class Case(NamedTuple):
    model: onnx.ModelProto
    feed: dict
    optimize: bool

    @property
    def expected(self):
        return session_of(self.model).run(None, self.feed)[0]


def case(body, feed, opset=20, optimize=True, **constants):
    """Python's floats become float32."""
    feed = {name: narrow(x) for name, x in feed.items()}
    inputs = ", ".join(f"{ONNX_TYPES[x.dtype.name]}{list(x.shape)} {n}" for n, x in feed.items())
    constants = {name: narrow(x) for name, x in constants.items()}
    return Case(model_of(f"g ({inputs}) => (y) {{ {body} }}", opset, **constants), feed, optimize)


def narrow(x):
    x = np.asarray(x)
    return x.astype(np.float32) if x.dtype == float else x


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def rows(width=96):
    """Large ones, one with an outlier, small ones, and zeros."""
    x = normal(1, 6, width) * np.array([3000, 300, 1, 1, 2e-3, 0])[:, None]
    x[0, 2, 5] = 9000
    return {"x": x}


def attention(masking, *, scale=0.25, size=1.0, after="p = Identity(w)", masks=(), **constants):
    """`masking` makes the masked scores m from the scores s."""
    body = f"""kt = Transpose<perm=[0,1,3,2]>(k) qk = MatMul(q, kt) s = Mul(qk, scale)
        {masking} w = Softmax(m) {after} y = MatMul(p, v)"""
    feed = {name: normal(3, 2, 6, 16, seed=seed) for seed, name in enumerate("qkv")}
    feed["q"] *= size
    return case(body, feed | dict(masks), scale=scale, **constants)


# One sample is padded on the right, one on the left, and one wholly.
KEPT = np.array([[1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1], [0] * 6], np.int32).reshape(3, 1, 1, 6)
CAUSAL = np.tril(np.ones((6, 6), bool))
PADDING = "f = Cast<to=1>(mask) i = Sub(one, f) b = Mul(i, fill)"
NAN_GUARD = "n = IsNaN(w) p = Where(n, zero, w)"
LAST = ints(-1)
WIDE = np.array([[[[-6e4, -300, -45, -12, -1, 0, 1, 12, 45, 80, 300, 6e4]]]])
MAPS = {"x": normal(1, 4, 6, 6) * np.array([3000, 3000, 0, 0])[:, None, None]}
BY_CHANNEL = {"g": normal(4), "b": normal(4, seed=1)}


def padded(fill, mask=KEPT):
    return attention(f"{PADDING} m = Add(s, b)", masks={"mask": mask}, one=1.0, fill=fill)


def layer_norm(epsilon, width=96):
    body = f"y = LayerNormalization<epsilon={epsilon:.1e}>(x, g)"
    return case(body, rows(width), g=np.ones(width))


# Each of these is wrong in float16 without the rules.
REWRITTEN = {
    "layer norm": layer_norm(1e-5),
    "layer norm with a tiny epsilon": layer_norm(1e-12),
    "layer norm with a tinier epsilon": layer_norm(1e-20),
    "layer norm of long rows": layer_norm(1e-6, 40000),
    "RMS norm": case("y = RMSNormalization<epsilon=1e-6>(x, g)", rows(), 23, g=normal(96)),
    "RMS norm, not optimized": case(
        "s = Pow(x, two) m = ReduceMean(s, a) t = Add(m, e) r = Sqrt(t) y = Div(x, r)",
        rows(),
        optimize=False,
        two=2.0,
        a=LAST,
        e=1e-6,
    ),
    "layer norm by moments": case(
        """m = ReduceMean(x, a) s = Mul(x, x) ms = ReduceMean(s, a) mm = Mul(m, m) d = Sub(ms, mm)
        v = Relu(d) t = Add(v, e) r = Sqrt(t) c = Sub(x, m) y = Div(c, r)""",
        rows(),
        a=LAST,
        e=1e-6,
    ),
    "unbiased deviation": case(
        """m = ReduceMean(x, a) c = Sub(x, m) s = ReduceSumSquare(c, a) v = Div(s, n) r = Sqrt(v)
        t = Add(r, e) y = Div(c, t)""",
        rows(),
        a=LAST,
        n=95.0,
        e=1e-6,
    ),
    "group norm": case("y = GroupNormalization<num_groups=2>(x, g, b)", MAPS, 21, **BY_CHANNEL),
    "instance norm": case("y = InstanceNormalization(x, g, b)", MAPS, **BY_CHANNEL),
    "unit norm": case("y = LpNormalization(x)", rows()),
    "L2 norm of PyTorch": case(
        "l = ReduceL2(x, a) c = Clip(l, e) y = Div(x, c)", rows(), a=LAST, e=1e-12
    ),
    "L2 norm of TensorFlow": case(
        "s = ReduceSumSquare(x, a) c = Max(s, e) r = Sqrt(c) y = Div(x, r)", rows(), a=LAST, e=1e-12
    ),
    "distance": case(
        "d = Sub(x, z) y = ReduceL2<keepdims=0>(d, a)", rows() | {"z": normal(1, 6, 96)}, a=LAST
    ),
    "mask of -1e9": padded(-1e9),
    "mask of the lowest float": padded(LOWEST),
    "mask of floats": padded(-1e9, KEPT.astype(float)),
    "mask of -1e5": padded(-1e5, np.maximum(KEPT, [0, 0, 0, 1, 0, 0], dtype=np.int32)),
    "mask that is subtracted": attention(
        f"{PADDING} m = Sub(s, b)", masks={"mask": KEPT}, one=1.0, fill=1e9
    ),
    "mask that selects": attention("m = Where(mask, s, f)", masks={"mask": KEPT > 0}, f=-1e9),
    "causal mask and padding": attention(
        f"{PADDING} c = Where(causal, s, fill) m = Add(c, b)",
        masks={"mask": KEPT},
        one=1.0,
        fill=LOWEST,
        causal=CAUSAL,
    ),
    "two masks, a bias and a clamp": attention(
        f"{PADDING} both = Add(b, causal) t = Add(both, bias) u = Add(s, t) m = Max(u, fill)",
        masks={"mask": KEPT},
        one=1.0,
        fill=LOWEST,
        causal=np.where(CAUSAL, 0, LOWEST),
        bias=normal(1, 2, 6, 6),
    ),
    "finite and infinite masks": attention(
        f"{PADDING} c = Add(s, causal) m = Add(c, b)",
        masks={"mask": KEPT},
        one=1.0,
        fill=-1e9,
        causal=np.where(CAUSAL, 0, -np.inf),
    ),
    "finite mask and a guard": attention(
        "b = Where(mask, zero, fill) m = Add(s, b)",
        after=NAN_GUARD,
        masks={"mask": KEPT > 0},
        zero=0.0,
        fill=LOWEST,
    ),
    "masks whose sum is infinite, and a guard": attention(
        f"{PADDING} c = Add(s, b) m = Add(c, causal)",
        after=NAN_GUARD,
        masks={"mask": KEPT},
        one=1.0,
        zero=0.0,
        fill=LOWEST,
        causal=np.where(np.tril(CAUSAL, -1), 0, LOWEST),
    ),
    "mask outside attention": case(
        f"{PADDING} m = Add(x, b) r = Reshape(m, shape) y = Softmax(r)",
        {"x": normal(3, 2, 4, 6), "mask": KEPT},
        one=1.0,
        fill=-1e9,
        shape=ints(6, 4, 6),
    ),
    "mask of a maximum": case(
        f"{PADDING} m = Add(x, b) y = ReduceMax(m, a)",
        {"x": normal(2, 2, 4, 6), "mask": KEPT[:2]},
        one=1.0,
        fill=-1e9,
        a=LAST,
    ),
    "large scores": attention("m = Identity(s)", scale=1 / 16, size=8000),
    "masked mean": case(
        "p = Mul(x, m) s = ReduceSum(p, a) n = ReduceSum(m, a) c = Max(n, e) y = Div(s, c)",
        {"x": normal(1, 2048, 4) + 100, "m": (normal(1, 2048, 1) > 0).astype(float)},
        a=ints(1),
        e=1.0,
    ),
    "scaled sum": case(
        "s = ReduceSum(x, a) y = Div(s, n)", {"x": normal(1, 4, 1000) + 100}, a=LAST, n=999.0
    ),
    "log-softmax of many": case("y = LogSoftmax(x)", {"x": normal(1, 1, 100000) * 0.01}),
    "textbook softmax": case(
        "e = Exp(x) s = ReduceSum(e, a) y = Div(e, s)", {"x": normal(1, 4, 8) + 12}, a=LAST
    ),
    "textbook softplus": case(
        "e = Exp(x) t = Add(e, one) y = Log(t)", {"x": WIDE[..., :-2]}, one=1.0
    ),
}
# These are right as they are, and must stay so.
ALREADY_SAFE = {
    "infinite mask and a guard": attention(
        "b = Where(mask, zero, fill) m = Add(s, b)",
        after=NAN_GUARD,
        masks={"mask": KEPT > 0},
        zero=0.0,
        fill=-np.inf,
    ),
    "ONNX's attention": case(
        "y = Attention<is_causal=1>(q, k, v, mask)",
        {name: normal(3, 2, 6, 16, seed=seed) for seed, name in enumerate("qkv")}
        | {"mask": np.tile(KEPT > 0, (1, 1, 6, 1))},
        23,
    ),
    "mean of many": case("y = GlobalAveragePool(x)", {"x": normal(1, 4, 300, 300) + 3000}),
    "softmax": case("y = Softmax(x)", {"x": WIDE}),
    "log-softmax": case("y = LogSoftmax(x)", {"x": WIDE[..., 1:-1]}),
    "softplus": case("y = Softplus(x)", {"x": WIDE}),
    "tanh GELU": case(
        """xx = Mul(x, x) cube = Mul(xx, x) c = Mul(cube, a) s = Add(x, c) i = Mul(s, b) t = Tanh(i)
        u = Add(t, one) h = Mul(x, half) y = Mul(h, u)""",
        {"x": WIDE},
        a=0.044715,
        b=0.7978845608,
        one=1.0,
        half=0.5,
    ),
}
CASES = REWRITTEN | ALREADY_SAFE
