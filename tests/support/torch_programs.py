"""Exporting small functions with torch.export, and comparing their conversions with PyTorch.

A table of cases maps the lowerings that a case covers, with spaces between, to a function and its
inputs. A function may return many results, since exporting takes far longer than converting.

    CASES = {"add mul": (lambda x, y: [x + y, x * 2], floats(2, 3), floats(3))}
    test_lowerings = tests_of(CASES)
"""

import json
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils import _pytree as tree

import litesmith
from litesmith.formats.pytorch.calls import operator_of
from litesmith.formats.pytorch.lowerings.registry import lowering_name
from support import litert

TOLERANCE = 1e-4  # as a share of a result's largest finite number
torch.set_num_threads(1)


def floats(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))


def integers(*shape, low=-5, high=6, seed=0, dtype=torch.int64):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    return torch.randint(low, high, shape, generator=generator, dtype=dtype)


def flags(*shape, seed=0):
    return floats(*shape, seed=seed) > 0


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *x):
        return self.function(*x)


def exported(function, inputs, other_inputs=None, is_decomposed=False):
    """The sizes in which `other_inputs` differ are dynamic."""
    module = function if isinstance(function, torch.nn.Module) else Function(function).eval()
    shapes = None
    if other_inputs is not None:
        shapes = tuple(
            {
                axis: torch.export.Dim.DYNAMIC
                for axis in range(a.dim())
                if a.shape[axis] != b.shape[axis]
            }
            for a, b in zip(inputs, other_inputs, strict=True)
        )
        shapes = (shapes,) if isinstance(module, Function) else shapes
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.export.export(module, clones(inputs), dynamic_shapes=shapes)
        return program.run_decompositions() if is_decomposed else program


def clones(inputs):
    return tuple(x.clone() for x in inputs)


def saved(program, folder):
    torch.export.save(program, path := Path(folder, "model.pt2"))
    return path


def lowerings_in(path):
    """The names of the lowerings that an archive's operators have."""
    with zipfile.ZipFile(path) as archive:
        text = archive.read("model/models/model.json")
    targets = []
    json.loads(text, object_hook=lambda fields: targets.append(fields.get("target")) or fields)
    return {lowering_name(operator_of(target)) for target in targets if target}


def check(
    function, *inputs, other=None, is_decomposed=False, covers=(), tolerance=TOLERANCE, **options
):
    """Convert, and compare with PyTorch with and without XNNPACK. Returns the file's operators.

    With `other`, a second list of inputs, the sizes that differ are dynamic and both are compared.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = saved(exported(function, inputs, other, is_decomposed), folder)
        assert set(covers) <= lowerings_in(path), f"it uses {lowerings_in(path)}"
        result = litesmith.convert(path, Path(folder, "out.tflite"), **options)
        content = result.path.read_bytes()
    (signature,) = result.signatures.values()
    for sample in [inputs] if other is None else [inputs, other]:
        with torch.no_grad():
            expected = [y for y in tree.tree_leaves(function(*clones(sample))) if y is not None]
        feed = {name: x.numpy() for name, x in zip(signature.inputs, sample, strict=True)}
        for kernels in litert.KERNEL_SETS:
            actual = litert.runner(content, kernels=kernels)(**feed)
            for name, y in zip(signature.outputs, expected, strict=True):
                assert_close(actual[name], torch.as_tensor(y).numpy(force=True), name, tolerance)
    return litert.operators(content)


def assert_close(actual, expected, name="", tolerance=TOLERANCE):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected, name)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1e-6)
    np.testing.assert_allclose(actual, expected, 0, tolerance * largest, err_msg=name)


def covered_by(cases):
    """A key may end in a remark after a colon, so that two cases can cover the same lowerings."""
    return {name for key in cases for name in key.partition(":")[0].split()}


def tests_of(cases):
    """A test for each case. A dictionary after the inputs holds further arguments of `check`."""

    @pytest.mark.parametrize("key", cases)
    def test(key):
        function, *inputs = cases[key]
        options = inputs.pop() if inputs and isinstance(inputs[-1], dict) else {}
        check(function, *inputs, covers=covered_by([key]), **options)

    return test


tests_of.__test__ = False
