"""Activations, dropout, convolutions, norms, embeddings and losses."""

import pytest
import torch
import torch.nn.functional as F
from support.torch_programs import check, exported, floats, integers, saved, tests_of

import litesmith

aten = torch.ops.aten


def activations(x, slopes, n):
    hidden = torch.tensor([[-torch.inf] * 2, [0, -torch.inf]])
    return [
        *(f(x) for f in (F.relu, F.relu6, F.hardsigmoid, F.hardswish, F.hardshrink, F.softshrink)),
        *(f(x) for f in (F.selu, F.gelu, F.silu, F.mish, F.softplus, F.logsigmoid, F.rrelu)),
        *(F.hardtanh(x, -2, 1), F.threshold(x, 0.5, 3), F.leaky_relu(x, 2), F.glu(x, 2)),
        *(F.elu(x, -0.5), aten.elu(x, 2, 3, 0.5), F.celu(x, 2), F.celu(x, -2)),
        *(F.gelu(x, approximate="tanh"), F.softplus(x, -2, 1), *aten.log_sigmoid_forward(x)),
        *(F.prelu(x, slopes), F.prelu(x, slopes[:1]), aten._prelu_kernel(x, slopes[:, None])),
        aten.rrelu_with_noise_functional(x, x)[0],
        *(F.relu(n), F.hardtanh(n, -2, 3), F.softmax(n, 0, dtype=torch.float32)),
        *(x.softmax(1), aten._softmax(x, 0, False), torch.special.softmax(slopes[0], 0)),
        *(x.log_softmax(-2), aten._log_softmax(x, 2, False), torch.special.log_softmax(x, 0)),
        aten._safe_softmax(slopes[:2] + hidden, -1),
    ]


def dropouts(x):
    kinds = (F.dropout, F.dropout1d, F.alpha_dropout, F.feature_alpha_dropout)
    return [
        *(f(x, 0.5, False) + 1 for f in kinds),
        F.dropout(x, 0),
        *aten.native_dropout(x, 0.5, False),
    ]


def convolutions(x, w, b):
    line = x[:, :, 0]
    volume = x[:, :, None]
    transposed = w.transpose(0, 1)
    geometry = ([2, 1], [1, 0], [1, 2])
    return [
        F.conv1d(line[0], w[:, :, 0], b, 2, 1),
        F.conv2d(x, w, b, padding="same", dilation=(1, 3)),
        F.conv2d(x, w[:, :2], groups=2, padding="valid"),
        F.conv3d(volume, w[:, :, None], b, (1, 2, 1), 1),
        aten._convolution_mode(x, w, None, [1], "same", [1], 1),
        F.conv_transpose1d(line, transposed[:, :, 0], b, 2, 0, 1),
        F.conv_transpose2d(x[0], transposed, None, (2, 3), 1, (1, 2), 2),
        F.conv_transpose3d(volume, transposed[:, :, None], b, dilation=2),
        aten.convolution(x, w, b, *geometry, False, [0, 0], 1),
        aten._convolution(x, transposed, b, *geometry, True, [1, 0], 1, False, False, True, True),
    ]


def norms(x, a, b):
    variance = b * b + 1
    stored = (a, b, b, variance)
    rows = x.transpose(1, 2)
    return [
        *(F.layer_norm(rows, [4], a, b), *aten.native_layer_norm(rows, [4], a, None, 0.1)),
        *(F.rms_norm(rows * 1e-3, [4], a), *aten._fused_rms_norm(rows, [4], None, 0.1)),
        *(F.group_norm(x, 2, a, b), F.group_norm(x, 4), F.group_norm(x[:, :, 0], 1, None, b)),
        *aten.native_group_norm(x, a, b, x.shape[0], 4, x.shape[2], 2, 0.1),
        *(F.instance_norm(x, weight=a), F.instance_norm(x, b, variance, use_input_stats=False)),
        *(F.batch_norm(x, b, variance, a), F.batch_norm(x, None, None, None, b, True)),
        *aten.native_batch_norm(x, a, b, None, None, True, 0.1, 0.1),
        *aten._native_batch_norm_legit.no_stats(x, None, None, True, 0.1, 0.1),
        aten._native_batch_norm_legit(x, a, b, b.clone(), variance.clone(), False, 0.1, 0.1)[0],
        aten._native_batch_norm_legit_no_training(x, *stored, 0.1, 0.1)[0],
        aten._batch_norm_no_update(x, *stored, 0.1, 0.1)[0],
        *aten._native_batch_norm_legit_functional(x, *stored, True, 0.1, 0.1),
        torch._weight_norm(x, a[None, :, None], 1),
        *aten._weight_norm_interface(rows.contiguous(), a[None, None], 2),
    ]


def embeddings(table, ids):
    offsets = torch.tensor([0, 2, 2, 5])
    whole = torch.cat([offsets, ids.new_full([1], ids.shape[0])])
    weights = table[ids, 0]
    return [
        F.embedding(ids, table, padding_idx=1),
        F.embedding(ids, table.clone(), max_norm=1.0),
        *(
            F.embedding_bag(ids, table, offsets, mode=mode, padding_idx=-1)
            for mode in ("mean", "max")
        ),
        F.embedding_bag(ids, table, whole, mode="sum", include_last_offset=True),
        aten._embedding_bag(table, ids, offsets, per_sample_weights=weights)[0],
        aten._embedding_bag_forward_only(table, ids, offsets, mode=2)[0],
    ]


def losses(x, y, labels, weights):
    p = x.sigmoid()
    q = y.softmax(1)
    weights = weights.abs()
    return [
        *(F.mse_loss(x, y), F.l1_loss(x, y, reduction="sum"), F.huber_loss(x, y, delta=0.5)),
        *(F.smooth_l1_loss(x, y, reduction="none", beta=2), F.binary_cross_entropy(p, q, weights)),
        F.binary_cross_entropy_with_logits(x, q, pos_weight=weights),
        *(F.kl_div(x, y.relu(), reduction="sum"), F.kl_div(x, y, reduction="sum", log_target=True)),
        *(F.nll_loss(x, labels, weights, ignore_index=1), aten.nll_loss(x[0], labels[0])),
        aten.nll_loss2d(x[:, :, None, None], labels[:, None, None]),
        F.cross_entropy(x, labels, weights, ignore_index=1, label_smoothing=0.2),
        F.cross_entropy(x, q, weights, label_smoothing=0.2),
    ]


CASES = {
    """relu relu6 hardtanh hardsigmoid hardswish hardshrink softshrink threshold leaky_relu rrelu
    rrelu_with_noise_functional prelu _prelu_kernel elu selu celu gelu silu mish glu softplus
    log_sigmoid log_sigmoid_forward softmax _softmax special_softmax log_softmax _log_softmax
    special_log_softmax _safe_softmax""": (
        activations,
        *(floats(2, 3, 4) * 3, floats(3), integers(5)),
        {"other": (floats(5, 3, 4), floats(3), integers(4))},
    ),
    "dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout": (
        dropouts,
        floats(2, 3, 4),
    ),
    "conv_tbc": (lambda *x: torch.conv_tbc(*x, 1), floats(5, 2, 3), floats(2, 3, 4), floats(4)),
    "bilinear _trilinear": (
        lambda x, y, w, b: [
            F.bilinear(x[None], y[None], w, b),
            aten._trilinear(x, w, y, [1, 3], [0], [1, 2], [2, 3]),
        ],
        *(floats(2, 3), floats(2, 4), floats(5, 3, 4), floats(5)),
    ),
    """conv1d conv2d conv3d _convolution_mode conv_transpose1d conv_transpose2d conv_transpose3d
    convolution _convolution""": (
        convolutions,
        *(floats(2, 4, 7, 8), floats(6, 4, 3, 2), floats(6)),
        {"other": (floats(3, 4, 10, 9), floats(6, 4, 3, 2), floats(6))},
    ),
    """layer_norm native_layer_norm rms_norm _fused_rms_norm group_norm native_group_norm
    instance_norm batch_norm native_batch_norm _native_batch_norm_legit _batch_norm_no_update
    _native_batch_norm_legit.no_stats _native_batch_norm_legit_no_training
    _native_batch_norm_legit_functional _weight_norm _weight_norm_interface""": (
        norms,
        *(floats(2, 4, 5), floats(4), floats(4, seed=1)),
    ),
    "layer_norm group_norm instance_norm batch_norm: dynamic": (
        lambda x, a: [
            *(F.layer_norm(x, x.shape[2:]), F.group_norm(x, 2, a), F.instance_norm(x, bias=a)),
            *(F.batch_norm(x, a, a.abs()), F.batch_norm(x, None, None, training=True)),
        ],
        *(floats(2, 4, 5), floats(4)),
        {"other": (floats(3, 4, 7), floats(4))},
    ),
    "embedding embedding_renorm embedding_bag _embedding_bag _embedding_bag_forward_only": (
        embeddings,
        *(floats(4, 3), integers(7, low=0, high=4)),
        {"other": (floats(4, 3), integers(5, low=0, high=4))},
    ),
    """mse_loss l1_loss huber_loss smooth_l1_loss binary_cross_entropy kl_div nll_loss nll_loss2d
    binary_cross_entropy_with_logits nll_loss_nd cross_entropy_loss""": (
        losses,
        *(floats(6, 4), floats(6, 4, seed=1), torch.tensor([0, 1, 3, 2, 1, 3]), floats(4)),
    ),
}
test_lowerings = tests_of(CASES)


def test_dropout_in_training_is_refused():
    with pytest.raises(litesmith.ConversionError, match=r"model\.eval\(\)"):
        check(torch.nn.Sequential(torch.nn.Dropout()), floats(2, 3))


def test_a_batch_norm_in_training_uses_the_batch_and_warns(tmp_path):
    norm = torch.nn.BatchNorm1d(3)
    check(norm, floats(4, 3))
    result = litesmith.convert(
        saved(exported(norm, [floats(4, 3)]), tmp_path), tmp_path / "a.tflite"
    )
    assert any("model.eval()" in str(each) for each in result.warnings)
