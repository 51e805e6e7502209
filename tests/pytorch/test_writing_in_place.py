"""In-place operators, also through views, and buffers that become state."""

import random

import numpy as np
import pytest
import torch
from support import litert
from support.torch_programs import assert_close, check, exported, floats, saved

import litesmith

X = floats(4, 6)
VIEWS = [
    lambda x: x[1:],
    lambda x: x[..., ::2],
    lambda x: x[0],
    lambda x: x[None],
    lambda x: x.transpose(0, -1),
    lambda x: x.movedim(0, -1),
    lambda x: x.narrow(-1, -1, 1),
    lambda x: x.chunk(2, -1)[-1],
    lambda x: x.unbind(-1)[0],
    lambda x: x.diagonal(),
    lambda x: x.unfold(0, 1, 2),
    lambda x: x.detach(),
    # These are views or copies, depending on how the elements lie in memory.
    lambda x: x.reshape(-1),
    lambda x: x.flatten(-2),
    lambda x: x.contiguous(),
    lambda x: x.to(torch.float32),
    lambda x: x.to(torch.float32, copy=True),
    lambda x: x.double().float(),
    lambda x: torch.nn.functional.dropout(x, training=False),
    lambda x: x.clone(),
]
WRITES = [
    lambda x: x.mul_(-2),
    lambda x: x.add_(x.sum()),
    lambda x: x.relu_(),
    lambda x: x.fill_(3),
    lambda x: x.copy_(x.cos()),
    lambda x: x.masked_fill_(x > 0.3, 0.25),
]


def program(seed):
    """Takes views of views, writes to some, and returns them all."""

    def function(x):
        rng = random.Random(seed)
        tensors = [x + 1, x[:2, :].t() * 2]
        for _ in range(14):
            tensor = rng.choice(tensors)
            if rng.random() < 0.35:
                rng.choice(WRITES)(tensor)
            elif tensor.dim() >= 2 and min(tensor.shape) > 0 and tensor.dim() < 5:
                tensors.append(rng.choice(VIEWS)(tensor))
        return [each * 1.5 for each in tensors if each.numel()]

    return function


@pytest.mark.parametrize("seed", range(12))
def test_random_writes_through_views(seed):
    check(lambda x: [y for k in range(3) for y in program(3 * seed + k)(x)], X)


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_writes_at_dynamic_sizes(is_decomposed):
    def function(x):
        y = x.clone()
        row = y[1]
        y[:, 2:4] *= 2
        y[-1] = 5
        y.t()[0] += 1
        return y, row + 1

    check(function, X, other=(floats(7, 6),), is_decomposed=is_decomposed)


def test_a_change_of_shape_in_place():
    def function(x):
        y = x + 1
        row = y[0]
        y.t_().unsqueeze_(0)
        y[0, 1] = 7
        return y, row

    check(function, X)


def test_a_write_that_cannot_be_followed_is_refused(tmp_path, out):
    def function(x):
        y = x + 1
        wide, _ = torch.broadcast_tensors(y, x[None])
        y.add_(1)
        return wide * 2

    with pytest.raises(litesmith.ConversionError, match="clone the tensor"):
        litesmith.convert(saved(exported(function, (X,)), tmp_path), out)


def test_a_write_to_an_input_gets_a_warning(tmp_path, out):
    result = litesmith.convert(saved(exported(lambda x: x.add_(1) * 2, (X,)), tmp_path), out)
    assert "writes to its input 'x_0'" in result.warnings[0]
    assert not litesmith.convert(saved(exported(lambda x: x.add_(1), (X,)), tmp_path), out).warnings


class Streaming(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("history", torch.zeros(3, 6))
        self.register_buffer("position", torch.tensor(0))
        self.register_buffer("calls", torch.tensor(0))
        self.register_buffer("delayed", torch.ones(6), persistent=False)
        self.register_buffer("gain", floats(6))

    def forward(self, x):
        self.calls += 1  # nothing reads it
        self.history[0] += self.delayed
        self.history.index_copy_(0, self.position[None] % 3, x[:1])
        self.position += 1
        self.delayed.copy_(x[1])
        return self.history.sum(0) * self.gain


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_buffers_that_are_written_become_state(is_decomposed, tmp_path, out):
    path = saved(exported(Streaming(), (X,), is_decomposed=is_decomposed), tmp_path)
    result = litesmith.convert(path, out, verify=True)
    assert result.verification.reference.startswith("PyTorch")
    assert litert.operators(out).count("READ_VARIABLE") == 3
    module = Streaming()
    run = litert.runner(out)
    for step in range(5):
        x = floats(4, 6, seed=step)
        assert_close(np.array(run(x=x.numpy())["output_0"]), module(x).numpy())
