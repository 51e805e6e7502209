import json

import keras
import numpy as np
import pytest
from support.command import run
from support.litert import operators, unpacked

import litesmith
from litesmith.compile import passes as pipeline
from litesmith.compile.names import all_rules
from litesmith.options import Options


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    layers, x = keras.layers, keras.Input((8, 8, 3), name="image")
    y = layers.Conv2D(4, 3, name="conv")(layers.ZeroPadding2D(2, name="border")(x))
    y = layers.ReLU(name="active")(layers.BatchNormalization(name="norm")(y))
    folder = tmp_path_factory.mktemp("model")
    net = keras.Model(x, y, name="net")
    random = np.random.default_rng(0)
    net.set_weights([random.uniform(1, 2, weights.shape) for weights in net.get_weights()])
    net.export(folder, verbose=False)
    return folder


def test_the_report_of_a_success(model, tmp_path, out):
    litesmith.convert(model, out, shapes={"image": "n,8,8,3"}, report=tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["version"], report["converted"], report["errors"]) == (1, True, [])
    assert report["options"]["shapes"] == {"image": ["n", 8, 8, 3]}
    assert report["warnings"] == []
    (signature,) = report["signatures"]
    assert signature["inputs"][0]["shape"] == ["n", 8, 8, 3]
    assert signature["outputs"][0]["type"] == "float32[n,10,10,4]"
    assert report["operators_before"]["by_type"]["Conv2D"] == 1
    assert report["operators_after"] == {"total": 2, "by_type": {"PAD": 1, "CONV_2D": 1}}
    passes = {entry["name"]: entry for entry in report["passes"]}
    assert list(passes) == [
        "read",
        *dict.fromkeys(each.name for each in pipeline.PASSES),
        "build-program",
        "write",
    ]
    assert passes["fuse"]["rules"] == {"fuse_activation": 1}
    assert passes["read"]["seconds"] > 0
    assert [entry["operator"] for entry in report["operators"]] == operators(out)
    sources = report["operators"][1]["sources"]
    layers = {source.split("/")[1].removesuffix("_1") for source in sources}  # older Keras adds it
    assert layers == {"conv", "norm", "active"}
    assert any(source.endswith("Rsqrt") for source in sources)  # folded long before


def test_passes_lists_every_rule_with_what_it_does(capsys):
    assert run("passes") == 0
    listed = capsys.readouterr().out
    for each in pipeline.PASSES:
        assert f"{each.name}:" in listed
        for rule in all_rules(each, Options()):
            assert rule.name in listed
            assert rule.summary in listed


def test_every_rule_has_a_summary():
    """A first line without a full stop is missing, or is cut off in the middle of a sentence."""
    rules = [rule for each in pipeline.PASSES for rule in all_rules(each, Options())]
    assert [rule.name for rule in rules if not rule.summary.endswith(".")] == []


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["PAD", "CONV_2D"]),
        (["--disable", "fuse_activation"], ["PAD", "CONV_2D", "RELU"]),
        (
            ["--disable", "fuse", "--disable", "fold_into_weights"],
            ["PAD", "CONV_2D", "MUL", "ADD", "RELU"],
        ),
        (["--no-optimize"], ["PAD", "CONV_2D", "ADD", "MUL", "ADD", "RELU"]),
    ],
)
def test_disabling(model, out, flags, expected):
    assert run("convert", model, "-o", out, *flags) == 0
    assert operators(out) == expected
    assert unpacked(out).signatureDefs


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--disable", "legalize"], "cannot be disabled"),
        (["--disable", "fuse_activations"], "did you mean 'fuse_activation'"),
        (["--why", "nonsense"], "litesmith passes"),
    ],
)
def test_wrong_names_are_wrong_usage(model, out, capsys, flags, message):
    assert run("convert", model, "-o", out, *flags) == 2
    assert message in capsys.readouterr().err


def test_why_gives_the_reason_and_the_place(model, out, capsys):
    rules = "pad_as_same,approximate_l2_normalization"
    assert run("convert", model, "-o", out, "--why", rules) == 0
    *_, count, miss, idle = capsys.readouterr().out.splitlines()
    assert count == "pad_as_same: applied 0, near misses 1"
    assert "at 'net" in miss
    assert '"same" padding' in miss
    assert "--fast-math" in idle


def test_the_ir_is_dumped_after_each_pass(model, tmp_path, out):
    assert run("convert", model, "-o", out, "--dump-ir", tmp_path / "new" / "ir") == 0
    dumps = [file.read_text() for file in sorted((tmp_path / "new" / "ir").iterdir())]
    assert len(dumps) == 1 + len(pipeline.PASSES)
    assert "= relu(" in dumps[0]
    assert "= conv+relu(" in dumps[-1]
