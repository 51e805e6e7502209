"""Sums of exponentials keep their infinities on LiteRT Micro, whose additions saturate."""

import jax
import jax.numpy as jnp
import numpy as np
import torch
from support import litert, other_runtimes
from support.jax_functions import exported

import litesmith

pytestmark = other_runtimes.needed

INF = np.inf
LOWEST = np.finfo("f").min
X = np.array(
    [[-INF, -INF, 1, 2], [1, INF, INF, 2], [-INF] * 4, [LOWEST] * 4, [-INF, np.nan, 3, 0]], "f"
)


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def assert_right(source, x, expected):
    result = litesmith.convert(source, source.with_suffix(".tflite"), target="micro")
    (outputs,) = other_runtimes.run("micro", result.path, [[x]])
    for index, (actual, wanted) in enumerate(zip(outputs, expected, strict=True)):
        np.testing.assert_allclose(actual, wanted, 1e-5, err_msg=f"output {index}")


def saved(function, x, folder):
    torch.export.save(torch.export.export(Module(function), (x,)), folder / "m.pt2")
    return folder / "m.pt2"


def test_pytorch(tmp_path):
    def sums(x):
        return (
            *(x.logcumsumexp(1), x[:4].repeat_interleave(5, 1).logcumsumexp(1)),
            *(x.logsumexp(1), x.reshape(5, 1, 1, 2, 2).logsumexp(4, keepdim=True)),
            *(torch.logaddexp(x, x.flip(1)), torch.logaddexp2(x, x.flip(1))),
        )

    x = torch.from_numpy(X)
    assert_right(saved(sums, x, tmp_path), X, sums(x))


def test_jax(tmp_path):
    def sums(x):
        return [jax.lax.cumlogsumexp(x, 1), jax.nn.logsumexp(x, 1), jnp.logaddexp(x, x[:, ::-1])]

    (tmp_path / "m.jax").write_bytes(exported(sums, [X]).serialize())
    assert_right(tmp_path / "m.jax", X, sums(X))


def test_a_log_softmax_is_no_longer(tmp_path):
    source = saved(lambda x: x - x.logsumexp(1, keepdim=True), torch.from_numpy(X), tmp_path)
    result = litesmith.convert(source, tmp_path / "m.tflite", target="micro")
    assert "SELECT_V2" not in litert.operators(result.path)
