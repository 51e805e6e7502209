"""Habits of real models: capitals in names, moves between devices, and sizes."""

import pytest
import torch
from support import litert
from support.torch_programs import assert_close, check, exported, floats, saved
from torch.export import Dim

import litesmith

X = floats(2, 3)


class Capitals(torch.nn.Module):
    def forward(self, X, Weight, extras, *, padMask):
        y = torch.nn.functional.linear(X, Weight) + torch.cat([extras["Bias"], extras["Bias"]])
        return y * padMask


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_inputs_keep_their_capitals(is_decomposed, out):
    arguments = (X, floats(4, 3), {"Bias": floats(2)})
    program = torch.export.export(Capitals(), arguments, {"padMask": floats(4)})
    program = program.run_decompositions() if is_decomposed else program
    assert litesmith.convert(program, out, verify=True).verification.reference.startswith("PyTorch")
    feed = {"X": X, "Weight": arguments[1], "extras_Bias": floats(2), "padMask": floats(4)}
    actual = litert.runner(out)(**{name: x.numpy() for name, x in feed.items()})["output_0"]
    assert_close(actual, Capitals()(*arguments, padMask=floats(4)).numpy())


def test_pytorch_verifies_a_model_that_names_devices(tmp_path, out):
    def function(x):
        steps = torch.arange(3, device=x.device).to(x.device, torch.float32)
        return x.to(device="cpu") + steps + x.cpu().to(steps)

    result = litesmith.convert(saved(exported(function, (X,)), tmp_path), out, verify=True)
    assert result.verification.reference.startswith("PyTorch")


def test_a_fixed_size_cannot_be_made_dynamic(tmp_path, out):
    path = saved(exported(lambda x: x.sum(0) / len(x), (X,)), tmp_path)
    with pytest.raises(litesmith.ConversionError, match=r"axis 0 of 'x_0' .* fixed size 2"):
        litesmith.convert(path, out, shapes={"x_0": [None, 3]})


def test_inputs_that_share_a_bounded_size_get_one_warning(out):
    sizes = {0: Dim("batch", max=9)}
    result = litesmith.convert(
        torch.nn.CosineSimilarity().eval(), out, example_inputs=(X, -X), dynamic_shapes=[sizes] * 2
    )
    assert len(result.warnings) == 1


def test_a_dynamic_size_that_a_reshape_decides(out):
    cube = torch.nn.Sequential(torch.nn.Flatten(0), torch.nn.Unflatten(0, (5, 5, 5))).eval()
    x = floats(25, 5)
    litesmith.convert(cube, out, example_inputs=x, dynamic_shapes=[{0: Dim.AUTO}])
    assert tuple(litert.runner(out).get_input_details()["input"]["shape"]) == (25, 5)


@pytest.mark.parametrize("least", [0, 100])
def test_flipping_what_may_be_empty(least):
    def function(x):
        kept = x[:, x[0] > least]
        return [kept.flip(0) + 1, kept.flip(0, 1) + 1]

    check(function, floats(3, 8))


def test_a_cache_for_a_batch_of_one_is_written_without_a_broadcast():
    def update(cache, new, position):
        cache[:, :, position] = new
        return cache

    operators = check(update, floats(1, 2, 8, 4), floats(1, 2, 1, 4), torch.tensor([3]))
    assert operators == ["CAST", "FLOOR_MOD", "DYNAMIC_UPDATE_SLICE"]
