"""A .pt2 file from end to end: its weights, names, errors and damage, and live modules."""

import json
import subprocess
import sys
import zipfile
from collections import namedtuple

import numpy as np
import pytest
import torch
from support import litert, other_runtimes
from support.torch_programs import assert_close, check, exported, floats, saved
from torch.export import Dim

import litesmith

X = floats(2, 64)
Pair = namedtuple("Pair", "low high")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


@torch.library.custom_op("shop::scaled", mutates_args=())
def scaled(x: torch.Tensor, factor: float) -> torch.Tensor:
    return x * factor


scaled.register_fake(lambda x, factor: torch.empty_like(x))


@torch.library.custom_op("shop::clear", mutates_args=("x",))
def clear(x: torch.Tensor) -> None:
    x.zero_()


def network():
    torch.manual_seed(0)
    layers = [torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 3)]
    return torch.nn.Sequential(*layers).eval()


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    program = torch.export.export(network(), (X,), dynamic_shapes=({0: Dim("batch")},))
    return saved(program, tmp_path_factory.mktemp("archive"))


def rezipped(source, destination, change=lambda name, data: (name, data), compression=0):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(destination, "w", compression) as new:
        for name in old.namelist():
            if member := change(name, old.read(name)):
                new.writestr(*member)
    return destination


def with_json(ending, edit):
    def change(name, data):
        if name.endswith(ending):
            edit(fields := json.loads(data))
            data = json.dumps(fields)
        return name, data

    return change


def test_converting_imports_no_torch(archive, out):
    code = "import litesmith, sys; litesmith.convert(*sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code, archive, out], capture_output=True, text=True, check=True
    )
    assert not {"torch", "sympy", "litesmith.formats.onnx.reader"} & set(loaded.stdout.split())
    x = floats(5, 64)
    assert_close(litert.runner(out)(input=x.numpy())["output_0"], network()(x).detach().numpy())


def test_a_file_that_was_renamed_zipped_again_or_put_in_a_folder(archive, tmp_path, out):
    expected = litesmith.convert(archive, out).path.read_bytes()
    (tmp_path / "folder").mkdir()
    rezipped(archive, tmp_path / "folder" / "Net (1).BIN", compression=zipfile.ZIP_DEFLATED)
    assert litesmith.convert(tmp_path / "folder", out).path.read_bytes() == expected


class Weights(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.whole = torch.nn.Parameter(floats(64, 80))
        self.tied = self.whole
        self.strided = torch.nn.Parameter(floats(90, 130).t()[1::2, 5:69:2][:64])
        self.half_weights = torch.nn.Parameter(floats(64, 40).half())
        self.brain = torch.nn.Parameter(floats(64, 40, seed=1).bfloat16())
        self.repeated = floats(1, 7).expand(64, 7)
        self.register_buffer("empty", torch.zeros(0, 64))

    def forward(self, x):
        weights = [self.whole, self.strided, self.half_weights, self.brain, self.repeated]
        return [
            *(x @ each.float() for each in weights),
            x.cos() @ self.tied,
            torch.cat([x, self.empty]),
        ]


def test_weights_as_they_lie_in_memory(tmp_path, out):
    check(Weights(), X)
    size = litesmith.convert(saved(exported(Weights(), (X,)), tmp_path), out).size
    assert size < 64 * (4 * (80 + 32 + 40 + 7) + 2 * 40) + 4000


@pytest.mark.parametrize(("dtype", "name"), [(torch.half, "float16"), (torch.bfloat16, "float32")])
def test_a_model_in_sixteen_bits(dtype, name, out):
    result = litesmith.convert(network().to(dtype), out, example_inputs=X.to(dtype), verify=True)
    assert result.verification.reference.startswith("PyTorch")
    assert result.signatures["serving_default"].inputs == {"input": f"{name}[2,64]"}
    actual = litert.runner(out)(input=X.to(dtype).float().numpy().astype(name))["output_0"]
    expected = network().to(dtype).float()(X.to(dtype).float()).detach().numpy()
    assert_close(actual.astype("f"), expected, tolerance=1e-3)


class Named(torch.nn.Module):
    def forward(self, image, extras, gain=2, *, mask):
        y = image * gain + extras["bias"]
        return {
            "add": y,
            "image": y.cos(),
            "ends": Pair(y - 1, y + mask),
            "none": None,
            "all": [y * 3, 7],
        }


def test_inputs_and_outputs_have_the_users_names(out):
    inputs = {"image": X, "extras": {"bias": X[0]}, "mask": X.numpy()}
    result = litesmith.convert(Named().eval(), out, example_inputs=inputs, verify=True)
    signature = result.signatures["serving_default"]
    assert list(signature.inputs) == ["image", "extras_bias", "mask"]
    assert list(signature.outputs) == ["add", "image", "ends_low", "ends_high", "all_0", "all_1"]
    assert result.verification.reference.startswith("PyTorch")


def test_a_live_module_with_dynamic_shapes_and_a_live_program(out):
    shapes = ({0: Dim("batch", max=9)},)
    result = litesmith.convert(network(), out, example_inputs=(X,), dynamic_shapes=shapes)
    assert litert.runner(out)(input=floats(5, 64).numpy())["output_0"].shape == (5, 3)
    assert result.warnings == [
        "axis 0 of 'input' was exported as at most 9, which the file does not check"
    ]
    program = torch.export.export(network(), (X,), dynamic_shapes=shapes)
    assert not litesmith.convert(program, out, shapes={"input": [9, 64]}).warnings
    with pytest.raises(litesmith.ConversionError, match="at most 9, not 10"):
        litesmith.convert(program, out, shapes={"input": [10, 64]})


def test_mistakes_with_a_live_module(archive, out):
    with pytest.raises(litesmith.UsageError, match="needs example_inputs"):
        litesmith.convert(network(), out)
    with pytest.raises(litesmith.UsageError, match="for a live PyTorch module"):
        litesmith.convert(archive, out, example_inputs=X)
    with pytest.raises(litesmith.ConversionError, match=r"torch\.export failed with RuntimeError"):
        litesmith.convert(network(), out, example_inputs=floats(2, 5))
    assert "model.eval()" in litesmith.convert(network().train(), out, example_inputs=X).warnings[0]


def test_verifying_finds_a_wrong_file_and_runs_no_text(archive, tmp_path, out):
    mark = tmp_path / "ran"

    def plant(program):
        code = f"open({str(mark)!r}, 'w')"
        program["guards_code"] = [code]
        program["graph_module"]["graph"]["tensor_values"]["relu"]["sizes"][0] = {
            "as_expr": {"expr_str": code, "hint": None}
        }

    planted = rezipped(archive, tmp_path / "planted.pt2", with_json("model.json", plant))
    assert litesmith.convert(planted, out, verify=True).verification.reference.startswith("PyTorch")
    assert not mark.exists()
    other = network()
    other[2].bias.data += 1
    litesmith.convert(other, out, example_inputs=X, dynamic_shapes=({0: Dim("batch")},))
    with pytest.raises(litesmith.MismatchError):
        litesmith.verify(archive, out)


def test_cutting_inspecting_and_quantizing(archive, out):
    result = litesmith.convert(archive, out, outputs="relu", verify=True)
    assert list(result.signatures["serving_default"].outputs) == ["relu"]
    result = litesmith.convert(archive, out, inputs="relu")
    assert list(result.signatures["serving_default"].inputs) == ["relu"]
    assert "aten.linear" in json.dumps(litesmith.inspect(archive))
    samples = {"input": floats(30, 64).numpy()}
    result = litesmith.convert(archive, out, quantize="int8", calibration=samples, keep_float="2/")
    assert result.quantization.modes == {"2/linear_1": "float"}


@other_runtimes.needed
def test_images_channels_last_on_a_microcontroller(out):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU()).eval()
    x = floats(1, 3, 6, 7)
    litesmith.convert(
        module, out, example_inputs=x, channels_last=True, target="micro", verify=True
    )
    assert litert.operators(out) == ["CONV_2D"]
    ((actual,),) = other_runtimes.run("micro", out, [[x.permute(0, 2, 3, 1).contiguous().numpy()]])
    assert_close(actual, module(x).permute(0, 2, 3, 1).detach().numpy())


class Unusual(torch.nn.Module):
    def forward(self, x):
        y = torch.linalg.eigvalsh(x @ x.T)
        return torch.special.zeta(y, 2) + scaled(y, 3.0)


def test_one_error_lists_every_unsupported_operator_at_its_line(out):
    with pytest.raises(litesmith.ConversionError) as raised:
        litesmith.convert(Unusual().eval(), out, example_inputs=X)
    operators = [problem.operator for problem in raised.value.errors]
    assert operators == ["aten.linalg_eigvalsh", "aten.special_zeta.other_scalar", "shop.scaled"]
    assert "| y = torch.linalg.eigvalsh(x @ x.T)" in str(raised.value)
    assert raised.value.errors[2].code.name == "ERROR_NEEDS_CUSTOM_OPS"


def test_plugins_lower_aten_and_custom_operators(tmp_path, out):
    (plugin := tmp_path / "plugin.py").write_text(
        "from litesmith import plugin\n"
        "@plugin.lowering('shop::scaled')\n"
        "def scaled(attributes, x): return x * attributes['factor']\n"
        "@plugin.lowering('aten.special_erfcx')\n"
        "def erfcx(attributes, x): return plugin.tf('Exp', x * x) * plugin.tf('Erfc', x)\n"
    )
    check(lambda x: torch.special.erfcx(scaled(x, 0.25)), X, plugins=[plugin])
    path = saved(exported(lambda x: scaled(x, 0.25), (X,)), tmp_path)
    litesmith.convert(path, out, allow_custom_ops=True)
    assert litert.unpacked(out).operatorCodes[0].customCode == b"shop.scaled"


def test_an_operator_with_an_unknown_effect_is_not_dropped(tmp_path, out):
    def function(x):
        y = x + 1
        clear(y)
        return y

    with pytest.raises(litesmith.ConversionError, match="called only for its effect"):
        litesmith.convert(saved(exported(function, (X,)), tmp_path), out)


def first_weight(config):
    return config["config"]["0.weight"]


DAMAGE = {
    "is from before torch 2.9": lambda name, data: (name.replace("weight_0", "model.pt"), data),
    "lacks its part data/weights/weight_0": lambda name, data: (
        "weight_0" not in name and (name, data)
    ),
    "do not fit its shape": lambda name, data: (name, data[:100] if "weight_0" in name else data),
    "no valid JSON": lambda name, data: (name, data[:100] if name.endswith("model.json") else data),
    "big-endian": lambda name, data: (name, b"big" if name.endswith("byteorder") else data),
    "schema version 9": with_json("model.json", lambda x: x["schema_version"].update(major=9)),
    "is malformed": with_json("model.json", lambda x: x["graph_module"].update(graph=[])),
    "nothing computes": with_json(
        "model.json", lambda x: x["graph_module"]["graph"]["nodes"].pop(0)
    ),
    "is pickled": with_json(
        "weights_config.json", lambda x: first_weight(x).update(use_pickle=True)
    ),
    "lacks its part data/weights/../": with_json(
        "weights_config.json", lambda x: first_weight(x).update(path_name="../../../etc/passwd")
    ),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_or_old_archive_is_named(words, archive, tmp_path, out):
    with pytest.raises(litesmith.ConversionError, match=words):
        litesmith.convert(rezipped(archive, tmp_path / "bad.pt2", DAMAGE[words]), out)
    assert not out.exists()


def test_seeded_damage_to_the_program_is_refused_or_converts(archive, tmp_path, out):
    rng = np.random.default_rng(0)

    def damage(program):
        holder = program["graph_module"]
        while True:
            key = (
                rng.choice(list(holder)) if isinstance(holder, dict) else rng.integers(len(holder))
            )
            if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85):
                holder[key] = [None, -1, 3, "x", [], {}, [[]], 1e99][rng.integers(8)]
                return
            holder = holder[key]

    refusals = []
    for _ in range(300):
        try:
            litesmith.convert(
                rezipped(archive, tmp_path / "bad.pt2", with_json("model.json", damage)), out
            )
        except litesmith.ConversionError as error:
            refusals.append(str(error))
    assert len(refusals) > 50
    assert [each for each in refusals if "internal error" in each] == []
