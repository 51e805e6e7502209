"""A new format is one reader and one record, and gets the rest from the importer loop."""

import json

import numpy as np
import pytest
from support import litert

import litesmith
from litesmith.formats import registry

TOY = registry.Format(
    name="a toy model",
    label="toy",
    matches=lambda content: content.head.startswith(b'{"toy": 1'),
    reader="support.toy_reader",
)
X = np.float32([[1, -2, 3], [-4, 5, -6]])
BIAS = [0.5, 1, -1]


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """A function that writes a model of these nodes, from x to y."""
    monkeypatch.setattr(registry, "FORMATS", (*registry.FORMATS, TOY))

    def write(*nodes, **shapes):
        model = {"toy": 1, "inputs": ["x"], "outputs": ["y"], "weights": {"bias": BIAS}}
        model |= {"shapes": {"x": [None, 3], **shapes}, "nodes": nodes}
        (tmp_path / "model").write_text(json.dumps(model))
        return tmp_path / "model"

    return write


def node(name, op, *inputs, **attributes):
    return {"name": name, "op": op, "inputs": inputs, **attributes}


def answer(result, **inputs):
    (y,) = litert.runner(result.path)(**inputs).values()
    return y


def problems(model, out):
    with pytest.raises(litesmith.ConversionError) as caught:
        litesmith.convert(model, out)
    return caught.value.errors


LAYER = (
    node("y", "relu", "sum"),
    node("unused", "fourier", "x"),
    node("sum", "add", "scaled", "bias"),
    node("scaled", "scale", "x", factor=2.0),
)


def test_the_needed_nodes_are_converted_in_order(toy, out):
    result = litesmith.convert(toy(*LAYER), out, verify=True)
    np.testing.assert_array_equal(answer(result, x=X), np.maximum(2 * X + BIAS, 0))
    assert result.operators_before == 3
    assert result.verification.reference == "the unoptimized conversion"


def test_it_can_be_cut(toy, out):
    result = litesmith.convert(toy(*LAYER), out, inputs=["scaled"], outputs=["sum"])
    np.testing.assert_array_equal(answer(result, scaled=X), X + BIAS)


@pytest.mark.parametrize("op", ["shift", "scale"], ids=["new", "built in"])
def test_a_plugin_lowers_an_operator(toy, op, tmp_path, out):
    plugin = tmp_path / "plugin.py"
    plugin.write_text(f"""
from litesmith import plugin

@plugin.lowering("{op}")
def shift(attributes, x):
    return x + attributes["amount"]
""")
    result = litesmith.convert(toy(node("y", op, "x", amount=3.0)), out, plugins=[plugin])
    np.testing.assert_array_equal(answer(result, x=X), X + 3)


def test_an_unknown_operator_may_become_a_custom_one(toy, out):
    litesmith.convert(toy(node("y", "fourier", "x"), y=[2, 3]), out, allow_custom_ops=True)
    assert b"fourier" in out.read_bytes()


def test_two_unsupported_operators_are_reported_at_once(toy, out):
    model = toy(
        node("a", "fourier", "x", line=7),
        node("b", "wavelet", "x", line=9),
        node("y", "add", "a", "b"),
    )
    first, second = problems(model, out)
    assert str(first) == "toy.fourier at 'a': this operator is not supported"
    assert str(second) == "toy.wavelet at 'b': this operator is not supported"
    sources = [each.to_json()["location"]["call"][0]["source"] for each in (first, second)]
    assert sources == [{"filename": "model.py", "line": 7}, {"filename": "model.py", "line": 9}]
    assert not out.exists()


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("a", "relu", "y"), node("y", "relu", "a")], "'y' is computed from itself"),
        ([node("y", "relu", "nowhere")], "nothing computes 'nowhere'"),
        ([node("y", "relu", "x"), node("y", "scale", "x")], "'y' is defined twice"),
        ([node("x", "relu", "bias"), node("y", "relu", "x")], "'x' is defined twice"),
        ([node("bias", "relu", "x"), node("y", "relu", "bias")], "'bias' is defined twice"),
        ([node("y", "add", "x")], "it takes 2 operands, not 1"),
        ([node("y", "scale", "x", offset=1)], "its attribute 'offset' is not supported"),
    ],
)
def test_a_bad_graph_is_refused(toy, nodes, message, out):
    assert [problem.message for problem in problems(toy(*nodes), out)] == [message]


def test_the_format_is_among_those_that_an_error_lists(toy, tmp_path, out):
    (tmp_path / "notes").write_text("no model")
    (problem,) = problems(tmp_path / "notes", out)
    assert "Hugging Face or toy file" in problem.hint


@pytest.mark.parametrize("bad", [node("y", "scale", "x", "x"), node("y", "scale", "x", factor="a")])
def test_a_malformed_node_is_no_internal_error(toy, bad, out):
    (problem,) = problems(toy(bad), out)
    assert str(problem).startswith("toy.scale at 'y': its operands or attributes are malformed")


@pytest.mark.parametrize(
    ("old", "new", "message"), [('["y"]', "[]", "has no outputs"), ("}]}", "", "is damaged")]
)
def test_a_damaged_file_is_refused(toy, old, new, message, out):
    model = toy(*LAYER)
    model.write_text(model.read_text().replace(old, new))
    (problem,) = problems(model, out)
    assert message in problem.message
