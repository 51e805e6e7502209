"""Reductions, orderings, norms, differences, products and Fourier transforms."""

import math

import torch
from support.torch_programs import flags, floats, integers, tests_of
from torch import fft, linalg
from torch.nn import functional

aten = torch.ops.aten
X = floats(3, 4, 5)
GROWN = {"other": (floats(2, 6, 5),)}
DECOMPOSED = {"is_decomposed": True}
HOLES = X.masked_fill(flags(3, 4, 5, seed=3) & (torch.arange(5) > 1), math.nan)
A = floats(4, 4) + 3 * torch.eye(4)
V = floats(4)


def sums(x):
    return [
        *(
            x.sum(),
            x.sum((0, -1), True),
            (x > 0).sum(1),
            x.mean(),
            x.mean(1),
            x.prod(),
            x.prod(2, True),
        ),
        *((x > 0).all(), (x > -1).all(1), x.relu().any((0, 1)), aten.any.dims(x > 0, [])),
        *(
            x.relu().count_nonzero(1),
            x.logsumexp((1, 2)),
            torch.special.logsumexp(x, 0),
            x[0, 0, 0].sum(0),
        ),
        *(x.var(), x.std(1), x.var((0, 2), correction=2, keepdim=True), x.std(unbiased=False)),
        *(*torch.var_mean(x, 1), *torch.std_mean(x, (0, 1), False)),
    ]


def extremes(x):
    return [
        *(
            x.max(),
            x.min(),
            x.amax((0, 2)),
            x.amin(1, True),
            *x.aminmax(dim=1),
            *x.max(1),
            *x.min(-1, True),
        ),
        *(x.argmax(), x.argmin(1), x.argmax(keepdim=True), (x > 0).max(), *x[0, 0, 0].max(0)),
        *(x.cumsum(1), (x > 0).cumsum(0), x.cumprod(2), x.logcumsumexp(-1)),
        *(*x.round().cummax(2), *x.cummin(-1), x[0, 0, 0].cumsum(0)),
    ]


def orders(x):
    ties = x.round()
    return [
        *(
            *ties.sort(stable=True, dim=1),
            *x.sort(descending=True),
            ties.long().argsort(stable=True),
        ),
        *(
            x.msort(),
            *x.topk(2, 1),
            *x.topk(3, largest=False),
            *x.kthvalue(2, 1),
            *x.kthvalue(5, 2, True),
        ),
        *(x.median(), *x.median(1), x.long().median()),
    ]


def with_nan(x):
    shares = torch.tensor([0, 0.3, 1])
    ways = ["linear", "lower", "higher", "midpoint", "nearest"]
    return [
        *(x.nansum(1), x.nanmean((0, 2)), x.nanmedian(), *x.nanmedian(2), x.median(2)[0]),
        *(x.nanquantile(shares, 2, interpolation=way) for way in ways),
        *(x.quantile(0.4, 1, True), x[..., :2].quantile(shares, keepdim=True)),
    ]


def searches(x, n):
    rows = x.sort().values
    edges = torch.tensor([-2, 0, 0, 3])
    return [
        *(
            torch.searchsorted(rows, x.round()),
            torch.searchsorted(x, x, side="right", sorter=x.argsort()),
        ),
        *(torch.bucketize(n, edges), torch.bucketize(x, edges, right=True, out_int32=True)),
        *(x.histc(7), x.histc(4, -1, 1), n.abs().flatten().bincount(minlength=3)),
        *(*n.unique(return_inverse=True, return_counts=True), n.unique()),
    ]


def norms(x):
    return [
        *(linalg.vector_norm(x, order, 1) for order in (0, 1, 2, 3.5, -1, math.inf, -math.inf)),
        *(linalg.matrix_norm(x, order, (2, 0)) for order in ("fro", 1, -1, math.inf)),
        *(linalg.norm(x), linalg.norm(x, 1, (0, 1), True), aten.norm(x, 1), x.renorm(2, 1, 3.0)),
        *(x.dist(x[0], 3), functional.pairwise_distance(x, x[0]), torch.cdist(x, x[0] + 1, 1)),
        *(functional.cosine_similarity(x, x[:, :1], 1), functional.pdist(x[0].t())),
    ]


def differences(x):
    places = torch.tensor([0, 1, 1.5, 4, 5])
    return [
        *(
            x.diff(2, 1, x[:, :1]),
            (x > 0).diff(),
            torch.trapezoid(x, places),
            torch.trapz(x, dx=2, dim=1),
        ),
        *(torch.cumulative_trapezoid(x, x.cos(), dim=0), *torch.gradient(x, spacing=0.5)),
        *torch.gradient(x, spacing=(places,), dim=2, edge_order=2),
    ]


def products(x, a, v):
    y = x.mT
    return [
        *(
            y @ a,
            linalg.matmul(v, x),
            a.mm(a),
            x.bmm(y),
            a.mv(v),
            v.dot(v),
            v.vdot(v),
            linalg.vecdot(y, v),
        ),
        *(
            v.outer(v),
            v.ger(v),
            v.addmm(a, a, beta=2, alpha=3),
            v.addmv(a, v),
            a.addr(v, v, beta=0),
        ),
        *(a.addbmm(x, y), v.baddbmm(x, y, alpha=0.5), torch.einsum("bij,ii->jb", x, a), y.inner(a)),
        *(
            torch.tensordot(x, a, ([1], [0])),
            v.kron(a),
            a.trace(),
            torch.tensordot(x[:, :1], a, ([1], [0])),
            a.long() @ a.long(),
        ),
    ]


def square_matrices(a, v):
    return [
        *(linalg.multi_dot([v, a, a]), torch.chain_matmul(a, a), a.inverse(), linalg.inv(a)),
        *(a.det(), linalg.det(a), a.matrix_power(5), linalg.matrix_power(a, -2), a.matrix_power(0)),
        *(linalg.cross(a[:, :3], a[:1, 1:]), a[:3].cross(a[1:], dim=0)),
    ]


def complex_numbers(x):
    z = torch.complex(x, x.cos())
    turned = torch.view_as_complex(x[..., :2].contiguous()) * torch.polar(
        x[..., 0].abs(), x[..., 1]
    )
    return [
        *(z.real, z.imag, z.angle(), x.angle(), z.abs(), z.isreal(), torch.view_as_real(turned)),
        *(
            z.conj_physical().imag,
            aten._conj_physical(z).imag,
            (aten.conj(z) * z).real,
            (aten._conj(z) + z).imag,
        ),
    ]


def transforms(x):
    z = torch.complex(x, x.cos())
    results = []
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
        y = x if name in ("rfft", "ihfft") else z
        results.append(getattr(fft, name)(y, 6, 1, "ortho"))
        results.append(getattr(fft, f"{name}2")(y, norm="forward"))
        results.append(getattr(fft, f"{name}n")(y, (2, 7), (2, 0)))
    return results


def spectrogram(x):
    window = torch.hann_window(12)
    return [
        torch.stft(x, 16, 5, 12, window, return_complex=True).abs() ** 2,
        torch.stft(
            x[0],
            10,
            center=False,
            normalized=True,
            onesided=False,
            window=window[:10],
            return_complex=True,
        ),
    ]


CASES = {
    """sum mean prod all any count_nonzero logsumexp special_logsumexp var std var_mean
    std_mean""": (sums, X, GROWN),
    """max.default min.default amax amin aminmax max.dim min.dim argmax argmin cumsum cumprod
    logcumsumexp cummax cummin""": (extremes, X, GROWN),
    "sort argsort msort topk kthvalue median": (orders, X),
    "sort topk: dynamic": (lambda x: [*x.sort(1), *x.topk(2, 0)], X, GROWN),
    "nansum nanmean nanmedian quantile nanquantile": (with_nan, HOLES),
    "searchsorted bucketize histc bincount _unique2": (searches, X, integers(3, 4)),
    """linalg_vector_norm linalg_matrix_norm linalg_norm norm renorm dist pairwise_distance cdist
    cosine_similarity pdist""": (norms, X),
    "_cdist_forward _pdist_forward": (
        lambda a: [torch.cdist(a, a * 2, 3), functional.pdist(a)],
        A,
        DECOMPOSED,
    ),
    "diff trapezoid trapz cumulative_trapezoid gradient": (differences, X),
    """matmul linalg_matmul mm.default bmm.default mv dot vdot linalg_vecdot outer ger addmm.default
    addmv addr addbmm baddbmm.default einsum inner tensordot kron trace""": (products, X, A, V),
    """linalg_multi_dot chain_matmul inverse linalg_inv det linalg_det matrix_power
    linalg_matrix_power linalg_cross cross""": (square_matrices, A, V),
    """complex polar real imag angle isreal view_as_real view_as_complex conj _conj conj_physical
    _conj_physical""": (complex_numbers, X),
    " ".join(
        f"fft_{name}{rank}"
        for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
        for rank in ("", "2", "n")
    ): (transforms, X),
    "_fft_c2c _fft_r2c _fft_c2r": (
        lambda x: [fft.irfft(fft.rfft(x, norm="ortho"), 5), fft.ifft(fft.fft2(x), norm="forward")],
        X,
        DECOMPOSED,
    ),
    "stft": (spectrogram, floats(2, 50), {"other": (floats(3, 64),)}),
}
test_lowerings = tests_of(CASES)
