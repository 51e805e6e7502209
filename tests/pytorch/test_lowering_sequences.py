"""Attention and recurrent layers."""

import pytest
import torch
import torch.nn.functional as F
from support.torch_programs import check, flags, floats, tests_of
from torch import nn

aten = torch.ops.aten
attend = F.scaled_dot_product_attention
torch.manual_seed(0)


def attention(q, k, allowed):
    keys = k.repeat_interleave(2, 1)
    bias = torch.where(allowed, q[0, 0, :, :1], -torch.inf)
    return [
        *(attend(q, keys, -keys, allowed), attend(q, keys, keys, bias, scale=0.3)),
        attend(q, keys, keys, (bias + bias[:1]).view(1, 1, *bias.shape)),
        *(attend(q, k, k, is_causal=True, enable_gqa=True), attend(q[0, 0], k[0, 0], k[0, 0])),
        attend(q, k[:, :1], k[:, :1], allowed[:, :1].expand(allowed.shape), enable_gqa=True),
        aten._scaled_dot_product_flash_attention_for_cpu(q, keys, keys, attn_mask=bias)[0],
    ]


def attention_inputs(batch, queries, keys):
    allowed = flags(queries, keys)
    allowed[1] = False
    return floats(batch, 4, queries, 8), floats(batch, 2, keys, 8), allowed


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            [
                nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True, dropout=0.5),
                nn.LSTM(3, 4, proj_size=2, bias=False),
                nn.GRU(3, 4, bidirectional=True),
                nn.RNN(3, 4),
                nn.RNN(3, 4, 2, nonlinearity="relu", bias=False),
            ]
        )
        cells = [nn.LSTMCell(3, 4), nn.GRUCell(3, 4), nn.RNNCell(3, 4, bias=False)]
        self.cells = nn.ModuleList([*cells, nn.RNNCell(3, 4, nonlinearity="relu")])

    def forward(self, x):
        steps = [cell(x[1], cell(x[0])) for cell in self.cells]
        return [*(layer(x) for layer in self.layers), *steps]


def gru_on_any_batch(x, state, *parameters):
    return aten.gru.input(x, state, parameters, True, 1, 0.0, False, False, True)


MIXING = (floats(12, 4), floats(12), floats(4, 4), floats(4))
NORMS = [floats(4, seed=seed) for seed in range(4)]
FEED_FORWARD = (floats(6, 4), floats(6), floats(4, 6), floats(4))


def fused(x, hidden):
    """The shapes are square, so that a mask of one type could be taken for the other."""
    bias = torch.where(hidden, -torch.inf, 0.0).expand(3, 2, 3, 3)
    layer = aten._transformer_encoder_layer_fwd
    return [
        *aten._native_multi_head_attention(x, x, x, 4, 2, *MIXING, hidden, True, True, 1),
        *aten._native_multi_head_attention(x, -x, x * x, 4, 2, *MIXING, hidden, True, False, 0),
        layer(x, 4, 2, *MIXING, True, True, 1e-5, *NORMS, *FEED_FORWARD, bias, 2),
        layer(x, 4, 2, *MIXING, False, False, 0.1, *NORMS, *FEED_FORWARD),
    ]


GRU_WEIGHTS = (floats(12, 3), floats(12, 4), floats(12), floats(12, seed=1))
CASES = {
    "_native_multi_head_attention _transformer_encoder_layer_fwd": (
        fused,
        *(floats(3, 3, 4), torch.ones(3, 3, dtype=torch.bool).triu(1)),
    ),
    "scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu": (
        attention,
        *attention_inputs(2, 3, 5),
        {"other": attention_inputs(3, 6, 4)},
    ),
    """lstm.input gru.input rnn_tanh.input rnn_relu.input lstm_cell gru_cell rnn_tanh_cell
    rnn_relu_cell""": (Recurrent().eval(), floats(5, 2, 3)),
    "gru.input: dynamic": (
        gru_on_any_batch,
        *(floats(2, 5, 3), floats(1, 2, 4), *GRU_WEIGHTS),
        {"other": (floats(3, 5, 3), floats(1, 3, 4), *GRU_WEIGHTS)},
    ),
}
test_lowerings = tests_of(CASES)


class FirstResult(nn.Module):
    def __init__(self, layer, call):
        super().__init__()
        self.layer = layer
        self.call = call

    def forward(self, x):
        return self.call(self.layer, x)[0]


@pytest.mark.parametrize(
    ("rnn", "kernel"), [("fused", "UNIDIRECTIONAL_SEQUENCE_LSTM"), ("unroll", "LOGISTIC")]
)
def test_an_lstm_takes_the_form_that_is_asked_for(rnn, kernel):
    model = FirstResult(nn.LSTM(3, 4), lambda layer, x: layer(x)).eval()
    operators = check(model, floats(3, 2, 3), rnn=rnn)
    assert kernel in operators
    assert "WHILE" not in operators


@pytest.mark.parametrize(
    ("batch", "other_batch", "needs_weights"), [(1, 0, False), (3, 0, True), (3, 2, False)]
)
def test_multihead_attention_keeps_four_transposes(batch, other_batch, needs_weights):
    layer = nn.MultiheadAttention(8, 2, batch_first=True)
    model = FirstResult(layer, lambda layer, x: layer(x, x, x, need_weights=needs_weights)).eval()
    other = [floats(other_batch, 6, 8)] if other_batch else None
    assert check(model, floats(batch, 5, 8), other=other).count("TRANSPOSE") == 4


def test_grouped_heads_repeat_nothing():
    def repeated(x):
        return x[:, :, None].expand(2, 2, 2, 5, 8).reshape(2, 4, 5, 8)

    def function(q, k, _):
        return attend(q, k, k, enable_gqa=True), attend(q, repeated(k), repeated(-k))

    operators = check(function, *attention_inputs(2, 3, 5))
    assert set(operators) == {"RESHAPE", "BATCH_MATMUL", "MUL", "NEG", "SOFTMAX"}


def test_a_decomposed_guard_leaves_no_comparison_of_the_scores():
    def function(q, _, allowed):
        return attend(q, q, q, allowed[:, :3])

    operators = check(function, *attention_inputs(2, 3, 5), is_decomposed=True)
    assert {"EQUAL", "NOT_EQUAL"}.isdisjoint(operators)
