"""Views, conversions, slices, joins, diagonals and factories."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import litert
from support.torch_programs import (
    check,
    exported,
    flags,
    floats,
    integers,
    saved,
    tests_of,
)

import litesmith

aten = torch.ops.aten
prims = torch.ops.prims


def reshapes(x, s):
    return [
        *(x.view(-1, 2), x.reshape(x.shape[1], -1), aten._unsafe_view(x, [-1]), x.ravel()),
        *(x.flatten(1), x.flatten(0, -2), s.flatten(), x.unflatten(-1, (2, -1))),
        *(x.flatten().view_as(x), x.flatten().reshape_as(x), x.unsqueeze(-1), s.squeeze(0)),
        *(x[None, :, None].squeeze(), x[None, :, None].squeeze((1, 2)), x.squeeze(-1)),
        *(torch.atleast_1d(s), *torch.atleast_2d(s, x), torch.atleast_3d(x[0, 0])),
        *(x[:, :1].expand(2, -1, 3, -1), s.expand_as(x), s.broadcast_to(x.shape[0], 2)),
        *(*torch.broadcast_tensors(x[:, :1], x[0], s), x.sum_to_size(x.shape[1], 1)),
    ]


def transposes(x):
    return [
        *(x.permute(-1, 0, 1), x.transpose(0, -1), x.swapaxes(0, 1), x.swapdims(1, 2), x[0].t()),
        *(x[0].T, x[0].H, x.mT, x.mH, x.adjoint(), x.movedim((0, 1), (2, 0)), x.moveaxis(-1, 0)),
    ]


def conversions(x, n):
    return [
        *(aten.alias(x), x.clone(), x.mT.contiguous(), x.detach(), aten.positive(x)),
        *(aten.resolve_conj(x), aten.resolve_neg(x), torch.tensor([1.0, 2.0]), x.to(n)),
        *((x * 3).int(), x.bool(), n.type_as(x), aten._to_copy(n, dtype=torch.float32)),
        *(aten.copy(x, n[0]), x.view(torch.int32), x.view(torch.uint8), x.view(torch.int64)),
    ]


def primitives(x):
    return [
        *(prims.squeeze(x[None], [0]), prims.transpose(x, [1, 0]), prims.clone(x)),
        *(prims.broadcast_in_dim(x, [2, 5, 3], [0, 2]), prims.view_of(x), prims.rev(x, [1])),
        *(prims.convert_element_type(x, torch.int32), prims.cat([x, x], 1)),
    ]


def slices(x, i):
    n = x.shape[0]
    return [
        *(x[1:], x[:, -3:-1], x[::2, 1::3], x[:, : n - 1], x[:, -n:], x[-1], x[:, n - 2]),
        *(x.narrow(1, -3, 2), x.narrow(0, 1, n - 1), x.narrow_copy(0, -2, 2), x[:, i.item()]),
        *(x.unfold(1, 3, 2), x.unfold(1, 2, 2), x[:, i.item() :]),
        *(x.slice_scatter(-x[:, 1:3], 1, 1, 3), x.slice_scatter(-x[-2:], 0, -2)),
        *(x.slice_scatter(-x[:, 1::2], 1, 1, None, 2), x.select_scatter(x[0], 0, -1)),
        x.select_scatter(x[:, 0], 1, n - 2),
    ]


def splits(x):
    return [
        *(*x.split(3, -1), *x.split([1, x.shape[0] - 1]), *x.chunk(3, 2), *x.unbind(1)),
        *(*x.unsafe_split(3, 2), *x.unsafe_chunk(2, 2), *x.unsafe_split_with_sizes([1, 3], 2)),
        *(*x.tensor_split(2), *x.tensor_split([3, -3], 2), *x.hsplit(2), *x.vsplit([1])),
        *(*x.dsplit(2), *x.tensor_split(torch.tensor([1, 3]), 2)),
    ]


def joins(x, n):
    row = x[0]
    return [
        *(torch.cat([x, n, torch.empty(0)], -1), torch.concat([x, x]), torch.concatenate([n, n])),
        *(torch.stack([x, n], -1), torch.hstack([row, row]), torch.vstack([x, row])),
        *(torch.row_stack([row, row]), torch.dstack([x, x]), torch.column_stack([x, x[:, 0]])),
        *(torch.block_diag(x, row, n), x.repeat(2, 1, 2), x.tile(2), row.repeat(x.shape[0])),
        *(x.repeat_interleave(2, 0), x.repeat_interleave(3), row.repeat_interleave(n[0].abs())),
        *(torch.repeat_interleave(n[1].abs()), torch.cartesian_prod(row, x[:, 0])),
        *(*torch.meshgrid(row, x[:, 0], row, indexing="xy"), x.flip(0, -1), x.flipud()),
        *(x.fliplr(), x.rot90(), x.rot90(-1), x.roll(2), x.roll((1, -5), (0, 1))),
        *(torch.fft.fftshift(x), torch.fft.ifftshift(x, 1)),
    ]


def diagonals(x):
    m = x[0]
    return [
        *(x.tril(), (x > 0).triu(-1), x.diagonal(1, 2, 0), torch.linalg.diagonal(x, offset=-1)),
        *(m.diag(1), m[0].diag(-2), m.diag_embed(1, 2, 0), m.diagflat()),
        *(x.diagonal_scatter(-x.diagonal(1, 1, 2), 1, 1, 2), m.clone().fill_diagonal_(7)),
    ]


def factories(x):
    n = x.shape[0]
    return [
        *(torch.zeros(n, 2), torch.ones(n, dtype=torch.bool), torch.full((2, n), n)),
        *(torch.zeros_like(x), torch.ones_like(x, dtype=torch.int32), torch.full_like(x, -np.inf)),
        *(x.new_zeros(n), x.new_ones(2), x.new_full((n,), 3), torch.scalar_tensor(n)),
        *(torch.empty(n).fill_(2), torch.empty_like(x).zero_(), x.new_empty(n).fill_(x[0])),
        *(torch.empty_strided((2,), (1,)).zero_(), torch.empty_permuted((n,), (0,)).zero_()),
        *(x.new_empty_strided((2,), (1,)).zero_(), torch.eye(n), torch.eye(2, n)),
        *(torch.arange(n), torch.arange(1, n), torch.arange(n, 0, -2), torch.arange(0, 1, 0.1)),
        *(torch.arange(0.5, n, 0.75), torch.linspace(-1, 1, 5), torch.linspace(x[0], 2, 4)),
        *(torch.linspace(0, 9, 4, dtype=torch.int64), torch.logspace(0, 2, 4, 2)),
        torch.logspace(0.5, 2, 4, dtype=torch.int64),
        *(torch.tril_indices(4, 3), torch.triu_indices(3, 4, 1), F.one_hot((x > 0).long(), 3)),
    ]


def windows(x):
    return [
        *(torch.hann_window(6), torch.hann_window(1), torch.hamming_window(5, False, 0.6, 0.4)),
        *(torch.blackman_window(7), torch.bartlett_window(6, False), torch.kaiser_window(5) * x),
        *(torch.fft.fftfreq(5, 0.5), torch.fft.rfftfreq(6)),
    ]


def strides(x):
    rows = x[x[:, 0, 0] > 0].transpose(0, 1).contiguous()
    turned = (x * 2).transpose(0, 2)
    return [
        x * rows.stride(0) * aten.sym_stride.int(x, 0),
        turned.as_strided((x.shape[0] - 1, 2), (turned.stride(2), 2), 1),
        x.as_strided_scatter(-x[0, :2, :2], (2, 2), (1, 3), 1),
    ]


def writes_through_parts(x):
    y = x.clone()
    y.split([1, 3], -1)[1].mul_(2)
    y.chunk(2, 1)[1].add_(1)
    y.unbind(1)[2].neg_()
    y.narrow(0, -2, 1).zero_()
    return y


def has_expected_moments(x):
    """Each draw is scaled to a mean of 0 and a variance of 1, and must not depend on the others."""
    size = x.shape
    uniform = [torch.rand(size), torch.rand_like(x), (x.clone().uniform_(2, 4) - 2) / 2]
    normal = [torch.randn(size), torch.randn_like(x), (x.clone().normal_(1, 3) - 1) / 3]
    normal += [(torch.normal(x, 2.0) - x) / 2, torch.normal(1, 1, size) - 1]
    draws = torch.stack([*((y - 0.5) * 12**0.5 for y in uniform), *normal])
    covariance = F.linear(draws, draws) / size[0]
    return (covariance - torch.eye(8)).abs() < 0.1


CASES = {
    "rand rand_like uniform randn randn_like normal.default normal normal.float_float": (
        has_expected_moments,
        floats(20_000),
    ),
    """view.default reshape _unsafe_view ravel flatten unflatten view_as reshape_as unsqueeze
    squeeze atleast_1d atleast_2d atleast_3d expand expand_as broadcast_to broadcast_tensors
    sum_to_size""": (reshapes, floats(2, 3, 4), floats(), {"other": (floats(3, 5, 4), floats())}),
    """permute transpose swapaxes swapdims t numpy_T matrix_H mT mH adjoint movedim moveaxis""": (
        transposes,
        floats(2, 3, 4),
    ),
    """alias clone contiguous detach positive resolve_conj resolve_neg lift_fresh to type_as
    _to_copy copy view.dtype""": (conversions, floats(3, 4), integers(3, 4)),
    """prims.squeeze prims.transpose prims.clone prims.broadcast_in_dim prims.view_of prims.rev
    prims.convert_element_type prims.cat""": (primitives, floats(2, 3)),
    "slice select narrow narrow_copy unfold slice_scatter select_scatter": (
        *(slices, floats(4, 7), torch.tensor(2)),
        {"other": (floats(5, 8), torch.tensor(-3))},
    ),
    """split split_with_sizes chunk unbind unsafe_split unsafe_chunk unsafe_split_with_sizes
    tensor_split tensor_split.tensor_indices_or_sections hsplit vsplit dsplit""": (
        splits,
        floats(5, 2, 4),
        {"other": (floats(6, 2, 4),)},
    ),
    """cat concat concatenate stack hstack vstack row_stack dstack column_stack block_diag repeat
    tile repeat_interleave repeat_interleave.Tensor cartesian_prod meshgrid flip flipud fliplr
    rot90 roll fft_fftshift fft_ifftshift""": (
        *(joins, floats(2, 3), integers(2, 3)),
        {"other": (floats(5, 4), integers(5, 4))},
    ),
    "flip unbind: of no rows": (
        lambda x: [x.flip(0, 2), *x[x > 9][:, None].expand(-1, 2).unbind(1)],
        *(floats(3, 4, 2), {"other": (floats(3, 0, 2),)}),
    ),
    "combinations": (
        lambda x: [torch.combinations(x, 0), torch.combinations(x, 1, True)],
        flags(4),
    ),
    """tril triu diagonal linalg_diagonal diag diag_embed diagflat diagonal_scatter
    fill_diagonal""": (diagonals, floats(4, 3, 5)),
    "tril diagonal diag_embed: of dynamic sizes": (
        lambda x: [x.tril(1), x.diagonal(-1), x.diag_embed(1)],
        *(floats(4, 5), {"other": (floats(7, 3),)}),
    ),
    """zeros ones full zeros_like ones_like full_like new_zeros new_ones new_full scalar_tensor
    empty empty_like new_empty empty_strided empty_permuted new_empty_strided fill zero eye
    arange.default arange linspace logspace tril_indices triu_indices one_hot""": (
        *(factories, floats(5)),
        {"other": (floats(8),)},
    ),
    """hann_window hamming_window blackman_window bartlett_window kaiser_window fft_fftfreq
    fft_rfftfreq""": (windows, floats(5)),
    "as_strided as_strided_scatter sym_stride.int": (
        strides,
        floats(3, 4, 5),
        {"other": (floats(4, 5, 6),)},
    ),
}
test_lowerings = tests_of(CASES)


def test_writes_through_parts_are_slice_updates():
    operators = check(writes_through_parts, floats(3, 4), other=(floats(5, 4),))
    assert "GATHER" not in operators


def test_a_size_that_was_exported_as_dynamic_can_be_fixed(tmp_path):
    def numbered(x):
        return x + torch.arange(1, 2 * x.shape[0], 2)

    path = saved(exported(numbered, [floats(3)], [floats(4)]), tmp_path)
    result = litesmith.convert(path, tmp_path / "out.tflite", shapes={"x_0": [5]})
    (y,) = litert.runner(result.path.read_bytes())(x_0=np.zeros(5, np.float32)).values()
    assert y.tolist() == [1, 3, 5, 7, 9]


def test_evenly_spaced_integers_need_fixed_bounds():
    with pytest.raises(litesmith.ConversionError, match="make floats"):
        check(lambda n: torch.linspace(0, n, 4, dtype=torch.int64), torch.tensor(9))


def test_a_strided_view_of_a_view_with_gaps_is_refused():
    with pytest.raises(litesmith.ConversionError, match="gaps or repeats"):
        check(lambda x: x[:, ::2].as_strided((2,), (1,)), floats(3, 4))


def test_the_bits_of_a_half_float_are_refused():
    with pytest.raises(litesmith.ConversionError, match="other bits"):
        check(lambda x: x.half().view(torch.int16), floats(3))


def test_random_numbers_come_with_a_warning(tmp_path):
    path = saved(exported(torch.rand_like, [floats(3)]), tmp_path)
    assert "random numbers" in str(litesmith.convert(path, tmp_path / "out.tflite").warnings)
