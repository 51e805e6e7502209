"""`--verify` and `litesmith verify`."""

import numpy as np
import pytest
import tensorflow as tf
from support import command
from support.tflite_files import classifier, from_tensorflow, numbers

import litesmith
from litesmith import ops, passes
from litesmith.formats.tensorflow.lowerings import LOWERINGS
from litesmith.verification import harness as trial


def save(folder, function):
    module = tf.Module()
    module.run = tf.function(function, input_signature=[tf.TensorSpec([None, 4], name="x")])
    options = tf.saved_model.SaveOptions(save_debug_info=True)
    tf.saved_model.save(module, str(folder), module.run, options)
    return folder


def layers(x, seed=0):
    y = tf.tanh(x @ numbers(4, 4) + 1, name="first")
    y = tf.math.softsign(tf.matmul(y, numbers(4, 4, seed=seed), name="second"), name="soft")
    y = tf.subtract(y, numbers(4), name="shifted")
    return tf.exp(y @ numbers(4, 2) * 2)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("model"), layers)


@pytest.fixture
def without_frameworks(monkeypatch):
    monkeypatch.setattr(trial, "find_spec", lambda _: None)


def replace_rule(monkeypatch, name, rewrite):
    rules = [r._replace(rewrite=rewrite) if r.name == name else r for r in passes.RULES]
    monkeypatch.setattr(passes, "RULES", rules)


def test_the_reference_is_tensorflow(model, out, capsys):
    assert command.run("convert", model, "-o", out, "--verify") == 0
    assert f"against TensorFlow {tf.__version__} in 2 runs" in capsys.readouterr().out


@pytest.mark.usefixtures("without_frameworks")
def test_without_it_the_output_says_what_is_not_shown(model, out, capsys):
    litesmith.convert(model, out)
    assert command.run("verify", model, out) == 0
    said = capsys.readouterr().out
    assert "against the unoptimized conversion" in said
    assert "tensorflow is not installed, so this shows nothing about how the source was" in said


@pytest.mark.usefixtures("without_frameworks")
def test_a_broken_rule_is_named(model, out, monkeypatch, capsys):
    def adds_instead(_, x, y):
        return x + y

    replace_rule(monkeypatch, "subtract_constant", adds_instead)
    out.write_bytes(b"earlier")
    assert command.run("convert", model, "-o", out, "--verify") == 3
    said = capsys.readouterr().err
    assert "the rule subtract_constant made the tensor 'shifted' differ first" in said
    assert 'tf.subtract(y, numbers(4), name="shifted")' in said
    assert out.read_bytes() == b"earlier"
    assert (
        command.run("convert", model, "-o", out, "--verify", "--disable", "subtract_constant") == 0
    )


def test_a_broken_lowering_is_found_by_its_node(model, out, monkeypatch):
    monkeypatch.setitem(LOWERINGS, "Softsign", lambda x: ops.tanh(x))
    with pytest.raises(litesmith.MismatchError, match="without any optimization") as caught:
        litesmith.convert(model, out, verify=True)
    assert caught.value.errors[0].node == "soft"


@pytest.mark.usefixtures("without_frameworks")
def test_a_file_from_other_weights_is_found_by_its_tensor(model, tmp_path, out):
    litesmith.convert(save(tmp_path / "other", lambda x: layers(x, 1)), out)
    with pytest.raises(litesmith.MismatchError, match="the tensor 'second' is first"):
        litesmith.verify(model, out)
    assert litesmith.verify(model, out, tolerance=100).error > 0.01


@pytest.fixture
def flatbuffer(tmp_path):
    (tmp_path / "in.tflite").write_bytes(from_tensorflow(classifier, (1, 8, 8, 3)))
    return tmp_path / "in.tflite"


@pytest.mark.parametrize(
    ("shape", "runs"), [((1, 8, 8, 3), 1), ((3, 8, 8, 3), 3), ((2, 1, 8, 8, 3), 2)]
)
def test_given_data(flatbuffer, shape, runs, tmp_path, out):
    np.savez(tmp_path / "data.npz", x0=numbers(*shape).astype(float))
    found = litesmith.convert(flatbuffer, out, verify=True, data=tmp_path / "data.npz").verification
    assert (found.reference, found.runs) == ("the source file in LiteRT", runs)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x0": numbers(1, 9, 8, 3)}, "the data does not fit"),
        ({"a": numbers(1), "b": numbers(1)}, "no array for the input 'x0'"),
        ({"x0": np.array([{}])}, "no .npz file of plain arrays"),
        ({"x0": np.array(["a"])}, "cannot hold"),
    ],
)
def test_bad_data(flatbuffer, arrays, words, tmp_path, capsys):
    np.savez(tmp_path / "data.npz", **arrays)
    assert command.run("verify", flatbuffer, flatbuffer, "--data", tmp_path / "data.npz") == 1
    assert words in capsys.readouterr().err


def test_another_model_is_refused(model, flatbuffer, capsys):
    assert command.run("verify", model, flatbuffer) == 1
    assert "inputs are x0, but the source's are x" in capsys.readouterr().err


@pytest.mark.usefixtures("without_frameworks")
def test_a_rule_that_only_rounds_is_not_blamed_for_a_jump_further_on(tmp_path, out, monkeypatch):
    def rounds_down(_, x, y):
        return x + (-y - 2e-7)

    def phase(x):
        shifted = tf.subtract(x, np.float32([0.5, 0.5, 0.5, 0.5]), name="shifted")
        return tf.atan2(tf.sin(shifted), -1.0, name="phase") * 2

    replace_rule(monkeypatch, "subtract_constant", rounds_down)
    data = np.float32([[0.5, 1, -1, 0.25]])
    with pytest.raises(litesmith.MismatchError) as caught:
        litesmith.convert(save(tmp_path / "m", phase), out, verify=True, data=data)
    (problem,) = caught.value.errors
    assert "'phase' magnifies a small difference" in problem.message
    assert "the rule subtract_constant changed only the rounding of 'shifted'" in problem.message
    assert problem.node == "phase"


@pytest.mark.usefixtures("without_frameworks")
def test_a_broken_rule_before_a_jump_is_still_blamed(tmp_path, out, monkeypatch):
    def phase(x):
        return tf.atan2(tf.subtract(x, numbers(4), name="shifted"), -1.0, name="phase")

    replace_rule(monkeypatch, "subtract_constant", lambda _, x, y: x + y)
    with pytest.raises(litesmith.MismatchError, match="made the tensor 'shifted' differ first"):
        litesmith.convert(save(tmp_path / "m", phase), out, verify=True)


def test_a_lowering_that_only_rounds_is_not_blamed_either(tmp_path, out, monkeypatch):
    def steps(x):
        return tf.floor(tf.math.softsign(x) * 2, name="step")

    monkeypatch.setitem(LOWERINGS, "Softsign", lambda x: x / (abs(x) + 1) - 1e-7)
    with pytest.raises(litesmith.MismatchError, match="as far in tensorflow itself") as caught:
        litesmith.convert(save(tmp_path / "m", steps), out, verify=True, data=np.ones((2, 4)))
    assert caught.value.errors[0].node == "step"


@pytest.mark.usefixtures("without_frameworks")
def test_a_mismatch_says_why_the_framework_is_not_the_reference(model, tmp_path, out):
    litesmith.convert(save(tmp_path / "other", lambda x: layers(x, 1)), out)
    with pytest.raises(litesmith.MismatchError, match="since tensorflow is not installed"):
        litesmith.verify(model, out)


def test_so_does_a_refusal_when_neither_can_run(tmp_path, out):
    source = save(tmp_path / "m", lambda x: tf.gather(numbers(3), tf.cast(x, tf.int32)))
    reasons = r"tensorflow could not run the source: .*is not in \[0, 3\).* fails in LiteRT"
    with pytest.raises(litesmith.ConversionError, match=reasons):
        litesmith.convert(source, out, verify=True, data=np.full((1, 4), 9.0))


@pytest.mark.usefixtures("without_frameworks")
def test_answers_that_are_never_finite_are_a_caveat(tmp_path, out):
    source = save(tmp_path / "m", lambda x: tf.sqrt(x - 5))
    caveats = litesmith.convert(source, out, verify=True).verification.caveats
    assert any("'output_0' was never finite" in caveat for caveat in caveats)
