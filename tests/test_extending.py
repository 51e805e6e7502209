"""Custom operators and plugins."""

import re
from pathlib import Path

import numpy as np
import pytest
from flatbuffers import flexbuffers
from support import litert
from support.command import run
from support.tensorflow_graphs import data
from support.text_graphs import placeholder

import litesmith


@pytest.fixture
def swish(tmp_path):
    (path := tmp_path / "swish.pbtxt").write_text(f"""{placeholder("x", 3)}
        node {{ name: 'e' op: 'Exp' input: 'x' }}
        node {{ name: 'l' op: 'Log' input: 'e' }}
        node {{ name: 'y' op: 'ScaledSwish' input: 'l'
                attr {{ key: 'beta' value {{ f: 1.5 }} }}
                attr {{ key: 'taps' value {{ list {{ i: 1 i: 2 }} }} }} }}""")
    return path


def test_an_unknown_operator_is_written_with_its_attributes_on_request(swish, out, capsys):
    assert run("convert", swish, "-o", out) == 1
    assert "--allow-custom-ops" in capsys.readouterr().err
    assert run("convert", swish, "-o", out, "--allow-custom-ops") == 0
    model = litert.unpacked(out)
    operator = model.subgraphs[0].operators[-1]
    assert model.operatorCodes[operator.opcodeIndex].customCode == b"ScaledSwish"
    assert flexbuffers.Loads(bytes(operator.customOptions)) == {"beta": 1.5, "taps": [1, 2]}


def test_the_documented_plugin(swish, tmp_path, out):
    page = (Path(__file__).parents[1] / "docs/extending.md").read_text()
    (plugin := tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    assert run("convert", swish, "-o", out, "--plugin", plugin) == 0
    assert litert.operators(out) == ["MUL", "LOGISTIC", "MUL"]
    assert litesmith.inspect(swish)["errors"] != []
    assert litesmith.inspect(swish, plugins=[plugin])["errors"] == []
    assert run("inspect", swish, "--ir", "--plugin", plugin) == 0
    x = data(3)
    litert.assert_same(litert.runner(out)(x=x)["y"], x / (1 + np.exp(-1.5 * x)))
    with pytest.raises(litesmith.ConversionError):
        litesmith.convert(swish, out)


@pytest.mark.parametrize(
    ("body", "message"),
    [("plugin.refuse('beta is too large')", "beta is too large"), ("1 / 0", "ZeroDivisionError")],
)
def test_a_plugin_that_fails_is_reported(body, message, swish, tmp_path, out, capsys):
    (plugin := tmp_path / "mine.py").write_text(
        f"from litesmith import plugin\nf = plugin.lowering('ScaledSwish')(lambda a, x: {body})"
    )
    assert run("convert", swish, "-o", out, "--plugin", plugin) == 1
    assert message in capsys.readouterr().err


def test_detection_post_processing_needs_no_flag(tmp_path, out):
    numbers = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 1}
    scales = {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    scales |= dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 1)
    attributes = [
        f"attr {{ key: '{key}' value {{ {kind}: {value} }} }}"
        for kind, table in (("i", numbers), ("f", scales))
        for key, value in table.items()
    ]
    (path := tmp_path / "ssd.pbtxt").write_text(f"""
        {placeholder("b", 1, 2, 4)} {placeholder("s", 1, 2, 2)} {placeholder("a", 2, 4)}
        node {{ name: 'd' op: 'TFLite_Detection_PostProcess' input: ['b', 's', 'a']
                {" ".join(attributes)} }}""")
    litesmith.convert(path, out, outputs="d,d:2")
    anchors, scores = np.float32([[1, 1, 2, 2], [5, 5, 2, 2]]), np.float32([[[0, 0.25], [0, 0.5]]])
    results = litert.runner(out)(b=np.zeros((1, 2, 4), np.float32), s=scores, a=anchors)
    assert results["d"].tolist() == [[[4, 4, 6, 6], [0, 0, 2, 2]]]
    assert results["d:2"].tolist() == [[0.5, 0.25]]


def plugin_file(tmp_path, text):
    (path := tmp_path / "mine.py").write_text(f"from litesmith import plugin\n{text}")
    return path


def lowering_as(tmp_path, body):
    return plugin_file(tmp_path, f"f = plugin.lowering('ScaledSwish')(lambda a, x: {body})")


@pytest.mark.parametrize(
    "condition", ["x == 0", "0 == x", "x != 0", "x == x * 2", "x != x * 2", "x ** 2 > 1"]
)
def test_in_a_plugin_python_operators_work_on_elements(condition, swish, tmp_path, out):
    plugin = lowering_as(tmp_path, f"plugin.tf('SelectV2', {condition}, 5.0, 7.0)")
    litesmith.convert(swish, out, plugins=[plugin])
    x = np.float32([0, 2, -3])
    expected = np.where(eval(condition), 5, 7)
    assert litert.runner(out)(x=x)["y"].tolist() == expected.tolist()


@pytest.mark.parametrize("test", ["x == 0", "x * 0 == x", "x.inputs[0] == 0"])
def test_a_plugin_cannot_branch_on_elements(test, swish, tmp_path, out):
    with pytest.raises(litesmith.ConversionError, match="a tensor has no truth value"):
        litesmith.convert(swish, out, plugins=[lowering_as(tmp_path, f"x if {test} else -x")])


@pytest.mark.parametrize("test", ["a is b", "a == b", "not a != b", "a in [None, b]"])
def test_a_plugin_can_ask_whether_two_tensors_are_the_same_one(test, tmp_path, out):
    (model := tmp_path / "sums.pbtxt").write_text(f"""{placeholder("x", 3)}
        node {{ name: 'twice' op: 'AddV2' input: ['x', 'x'] }}
        node {{ name: 'y' op: 'AddV2' input: ['twice', 'x'] }}""")
    rule = f"@plugin.rule('add')\ndef double(a, b):\n    return a * 2 if {test} else None"
    litesmith.convert(model, out, plugins=[plugin_file(tmp_path, rule)])
    assert litert.operators(out) == ["MUL", "ADD"]


def test_a_misspelt_attribute_is_refused(swish, tmp_path, out):
    plugin = lowering_as(tmp_path, "plugin.tf('LeakyRelu', x, alfa=0.5)")
    with pytest.raises(litesmith.ConversionError, match=r"(?s)no attribute named 'alfa'.*alpha"):
        litesmith.convert(swish, out, plugins=[plugin])


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (
            {"there": ("exp", "plugin.tf('Sin', x)"), "back": ("sin", "plugin.tf('Exp', x)")},
            "the rules back and there undo each other",
        ),
        ({"grow": ("exp", "plugin.tf('Exp', x + x)")}, "the rule grow applies to its own result"),
    ],
)
def test_rules_without_end_are_named(rules, message, swish, tmp_path, out, capsys):
    texts = [
        f"@plugin.rule('{operator}')\ndef {name}(x):\n    return {body}"
        for name, (operator, body) in rules.items()
    ]
    flags = ["-o", out, "--outputs", "l", "--plugin", plugin_file(tmp_path, "\n".join(texts))]
    assert run("convert", swish, *flags) == 1
    error = capsys.readouterr().err
    assert message in error
    assert run("convert", swish, *flags, *re.search(r"--disable \w+", error)[0].split()) == 0


def test_the_collector_runs_while_a_plugin_does(swish, tmp_path, out):
    plugin = lowering_as(tmp_path, "x + float(__import__('gc').isenabled())")
    litesmith.convert(swish, out, plugins=[plugin])
    assert litert.runner(out)(x=np.zeros(3, np.float32))["y"].tolist() == [1, 1, 1]
