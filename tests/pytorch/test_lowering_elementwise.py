"""Arithmetic, functions, comparisons and logic, with PyTorch's promotion of types."""

import math

import torch
from support.torch_programs import flags, floats, integers, tests_of

X = floats(3, 4)
Y = floats(4, seed=1)
N = integers(3, 4)
M = integers(4, low=1, seed=1) * torch.tensor([1, -1, 1, -1])
UNIT = torch.linspace(0.05, 0.95, 12).reshape(3, 4)
SPECIAL = torch.tensor([0.0, -0.0, 1.5, -2.5, math.inf, -math.inf, math.nan])


def applied(names, *inputs):
    """A case in which each of these operators is called on the same inputs."""
    operators = [getattr(torch.ops.aten, name) for name in names.split()]
    return {names: (lambda *x: [operator(*x) for operator in operators], *inputs)}


CASES = {
    **applied("add sub subtract rsub mul multiply div divide true_divide", X, M),
    **applied("floor_divide remainder fmod atan2 arctan2 hypot copysign heaviside", X * 3, Y),
    **applied("pow logaddexp logaddexp2 xlogy special_xlogy special_xlog1py", UNIT, UNIT[1]),
    **applied(
        """reciprocal sqrt rsqrt log log2 log10 log1p special_log1p asin arcsin acos arccos atanh
        arctanh erfinv special_erfinv special_entr logit special_logit""",
        UNIT,
    ),
    **applied(
        """exp exp2 special_exp2 expm1 special_expm1 sin cos tan atan arctan sinh cosh tanh asinh
        arcsinh deg2rad rad2deg sigmoid special_expit erf special_erf erfc special_erfc special_ndtr
        sinc special_sinc frac floor ceil trunc fix neg negative square abs absolute sign sgn round
        special_round""",
        X * 3,
    ),
    **applied("acosh arccosh lgamma special_gammaln digamma special_digamma special_psi", UNIT + 1),
    **applied("eq ne not_equal lt less le less_equal gt greater ge greater_equal isclose", N, M),
    **applied("isnan isinf isposinf isneginf isfinite signbit nan_to_num", SPECIAL),
    **applied("fmax fmin", SPECIAL, SPECIAL.flip(0)),
    **applied("maximum minimum clamp_min clamp_max ldexp", X, M),
    **applied("logical_and logical_or logical_xor", X.relu(), N),
    **applied("bitwise_and bitwise_or bitwise_xor __and__ __or__ __xor__", N, M),
    **applied("bitwise_left_shift bitwise_right_shift __lshift__ __rshift__", N, M * 20),
    "i0 special_i0 frexp": (
        lambda x: [torch.i0(x) / x.abs().exp(), torch.special.i0(x / 9), *torch.frexp(x)],
        torch.tensor([0, 0.5, 1, -4, 7.9, 8, 8.1, -30, 1e-9]),
    ),
    "add sub rsub addcmul addcdiv lerp float_power: factors": (
        lambda x, y: [
            *(
                torch.add(x, y, alpha=2),
                torch.sub(x, 3, alpha=0.5),
                2 - x,
                torch.rsub(x, y, alpha=3),
            ),
            *(torch.addcmul(x, x, y, value=2), torch.addcdiv(x, x, y), torch.lerp(x, y, 0.3)),
            torch.float_power(x, 3).float(),
        ],
        X,
        Y,
        {"other": (floats(5, 4), Y)},
    ),
    "div floor_divide remainder fmod pow: integers": (
        lambda n, m: [
            *(n / m, n // m, n % m, n.fmod(m), n.div(m, rounding_mode="trunc"), n**2, 2.0**n),
            *(n.int() + 1, n.int() * m, n + 0.5, n.floor(), n.exp(), n.isnan(), n.isfinite()),
        ],
        N,
        M,
    ),
    "div log2 log10 floor round: exact steps": (
        lambda x, y: [
            *(x.div(y, rounding_mode="floor"), x.div(y, rounding_mode="trunc")),
            *(x.log2().floor(), x.log10().floor(), x.round(decimals=-1), y.round(decimals=1)),
        ],
        torch.tensor([1.0, 8, 1000, 4096, 35]),
        torch.tensor([0.1, -3, 7.77, 2, 0.3]),
    ),
    "add mul lt maximum logical_not bitwise_not sign: booleans": (
        lambda a, b: [
            a + b,
            a * b,
            a < b,
            a.maximum(b),
            a & b,
            a ^ b,
            a.logical_not(),
            ~a,
            a.sign(),
            a + 1,
        ],
        flags(3, 4),
        flags(4, seed=2),
    ),
    "where.self where.Scalar where.ScalarOther where.ScalarSelf masked_fill isin": (
        lambda c, x, n: [
            *(
                torch.where(c, x, n),
                torch.where(c, 1, 2.5),
                torch.where(c, n, 0),
                torch.where(c, 1, x),
            ),
            *(
                x.masked_fill(c, -math.inf),
                n.masked_fill(c[0], n[0, 0]),
                torch.isin(n, n[0], invert=True),
            ),
        ],
        flags(3, 4),
        X,
        N,
    ),
    "clamp clip max.other min.other mvlgamma special_multigammaln": (
        lambda x, y: [
            *(x.clamp(-0.5), x.clamp(max=y), x.clip(1, -1), torch.max(x, y), torch.min(x, y)),
            *(torch.mvlgamma(x.abs() + 2, 3), torch.special.multigammaln(x.abs() + 1, 1)),
        ],
        X,
        Y,
    ),
}
test_lowerings = tests_of(CASES)
