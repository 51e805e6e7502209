"""The forms that survive float16, against ONNX Runtime in float32.

The accelerator keeps subnormal numbers and has kernels for some whole layers. A phone may do
neither, so each case also goes through a strict float16 in NumPy.
"""

from functools import cache

import numpy as np
import onnx
import pytest
from support import gpu, litert
from support.half_precision_cases import CASES, KEPT, LOWEST, REWRITTEN, attention, case, normal
from support.onnx_models import converted

import litesmith
from litesmith.compile.compilation import Compilation
from litesmith.compile.stages import compile_model
from litesmith.ir import Constant
from litesmith.options import Options
from litesmith.targets import gpu as gpu_target
from litesmith.targets.gpu import half_precision


def error(actual, expected):
    """The largest in any row, as a share of that row's largest value."""
    assert np.isfinite(expected).all()
    scales = np.maximum(np.abs(expected).max(-1, keepdims=True), 0.1)
    return np.nan_to_num(np.abs(actual - expected) / scales, nan=np.inf).max()


def in_strict_float16(each, folder):
    """Every tensor is rounded to float16, and what is subnormal there becomes zero."""

    def rounded(x):
        x = np.asarray(x)
        if x.dtype.kind != "f":
            return x
        x = x.astype(np.float16).astype(np.float32)
        return np.where(np.abs(x) < 2.0**-14, np.float32(0), x)

    onnx.save(each.model, folder / "model.onnx")
    skipped = ["fuse", *([] if each.optimize else ["optimize", "recover-layers"])]
    options = Options(target_name="gpu", disabled=skipped)
    (graph,) = compile_model(folder / "model.onnx", Compilation(options)).model.graphs.values()
    with np.errstate(all="ignore"):
        values = dict(zip(graph.inputs, map(rounded, each.feed.values()), strict=True))
        for step in graph.operations():
            arrays = [
                rounded(x.array) if isinstance(x, Constant) else values[x] for x in step.inputs
            ]
            results = step.op.evaluate(*arrays)
            results = results if isinstance(results, list) else [results]
            for x, array in zip(step.outputs, results, strict=True):
                values[x] = rounded(np.asarray(array, x.dtype))
    return values[graph.outputs[0]]


@cache
def on_the_accelerator(precision):
    return gpu.run_each(files(), precision)


@cache
def files():
    return {
        name: (converted(each.model, target="gpu", optimize=each.optimize), each.feed.values())
        for name, each in CASES.items()
    }


@gpu.needed
@pytest.mark.parametrize(("precision", "bound"), [("float32", 5e-5), ("float16", 0.02)])
@pytest.mark.parametrize("name", CASES)
def test_on_the_accelerator(name, precision, bound):
    outputs = on_the_accelerator(precision)[name]
    assert not isinstance(outputs, str), outputs
    assert error(outputs[0], CASES[name].expected) <= bound


@pytest.mark.parametrize("name", CASES)
def test_in_strict_float16(name, tmp_path):
    assert error(in_strict_float16(CASES[name], tmp_path), CASES[name].expected) <= 0.02


@pytest.mark.parametrize("name", REWRITTEN)
def test_the_usual_form_is_wrong_there(name, tmp_path, monkeypatch):
    others = [rule for rule in gpu_target.TARGET.rules if rule not in half_precision.rules]
    layers = [r for r in gpu_target.TARGET.layer_rules if r not in half_precision.layer_rules]
    usual = gpu_target.TARGET._replace(rules=others, layer_rules=layers)
    monkeypatch.setattr(gpu_target, "TARGET", usual)
    assert error(in_strict_float16(CASES[name], tmp_path), CASES[name].expected) > 0.1


@gpu.needed
def test_the_accelerator_really_computes_in_float16():
    content = converted(case("y = Mul(x, x)", {"x": [[300.0]]}).model, target="gpu")
    assert gpu.run(content, [[[300.0]]], "float32")[0] == 90000
    assert gpu.run(content, [[[300.0]]], "float16")[0] == np.inf


def warnings_of(each, out):
    onnx.save(each.model, out.with_suffix(".onnx"))
    result = litesmith.convert(out.with_suffix(".onnx"), out, target="gpu", optimize=each.optimize)
    return [warning for warning in result.warnings if "float16" in warning]


@pytest.mark.parametrize(
    ("step", "number", "words"),
    [
        ("Mul(x, c)", 1e6, "infinite: 1e+06 at 'culprit'"),
        ("MatMul(x, c)", -7e4 * np.eye(4), "infinite: -7e+04 at 'culprit'"),
        ("Add(x, c)", [0, -np.inf, 1e5, 0], "infinite: 1e+05 at 'culprit'"),
        ("Max(x, c)", 1e-9, "zero: 1e-09 at 'culprit'"),
    ],
)
def test_a_constant_that_does_not_fit_is_named(step, number, words, out):
    each = case(f"[culprit] t = {step} y = Tanh(t)", {"x": normal(1, 4)}, c=number)
    (warning,) = warnings_of(each, out)
    assert words in warning


@pytest.mark.parametrize("name", [name for name in CASES if name != "mask of a maximum"])
def test_no_such_constant_is_left(name, out):
    assert not warnings_of(CASES[name], out)


def test_a_bound_that_stands_for_none_is_no_cause_for_a_warning(out):
    each = case("y = Clip(x, low, high)", {"x": normal(1, 4)}, low=LOWEST, high=-LOWEST)
    assert not warnings_of(each, out)


NO_MASKS = {
    "a scale of tiny scores": case(
        "s = Mul(x, c) y = Softmax(s)", {"x": normal(1, 4, 8) * 1e-9}, c=-1e9
    ),
    "a scale of small scores": case(
        "s = Mul(x, c) t = Add(s, z) y = Softmax(t)",
        {"x": normal(1, 4, 8) * 1e-5, "z": normal(1, 4, 8)},
        c=-1e5,
    ),
    "large offsets that lie close": case(
        "s = Add(x, c) y = Softmax(s)", {"x": np.ones((1, 1, 4))}, c=np.arange(4) - 1e5
    ),
    "an offset just beyond float16": case(
        "s = Add(x, c) y = Softmax(s)", {"x": np.ones((1, 1, 2))}, c=[-65504.0, -65505.0]
    ),
}


@pytest.mark.parametrize("name", NO_MASKS)
def test_other_large_numbers_are_not_taken_for_fills(name, out):
    each = NO_MASKS[name]
    assert warnings_of(each, out)
    (actual,) = litert.runner(out.read_bytes())(**each.feed).values()
    assert error(actual, each.expected) <= 5e-5


def test_a_guard_that_gives_other_than_zero_keeps_its_nan():
    each = attention(
        "b = Where(mask, zero, fill) m = Add(s, b)",
        after="n = IsNaN(w) p = Where(n, half, w)",
        masks={"mask": KEPT > 0},
        zero=0.0,
        half=0.5,
        fill=-np.inf,
    )
    (actual,) = litert.runner(converted(each.model, target="gpu"))(**each.feed).values()
    assert error(actual, each.expected) <= 5e-5


@pytest.mark.parametrize("epsilon", [1e-2, 1e-5, 1e-12, 1e-20])
@pytest.mark.parametrize("width", [3, 4096, 50000])
def test_a_norm_stays_right_in_float32_at_every_scale(epsilon, width):
    """A lone outlier is the worst row for the form that keeps its epsilon constant."""
    sizes = 10.0 ** np.arange(-12, 13)[:, None]
    x = np.stack([sizes * normal(1, width), sizes * (np.arange(width) == 1)])
    each = case(
        f"y = RMSNormalization<epsilon={epsilon:.0e}>(x, g)", {"x": x}, 23, g=np.ones(width)
    )
    (actual,) = litert.runner(converted(each.model, target="gpu"))(**each.feed).values()
    np.testing.assert_allclose(actual, each.expected, rtol=2e-4)
