"""The forms in which a JAX model comes, and the flags, errors and plugins that go with them."""

import random
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from jax.experimental import jax2tf
from support import litert
from support.jax_functions import assert_agrees, exported, floats

import litesmith

X = floats(3, 4)
Y = floats(3, 4, seed=1)
WEIGHTS = floats(4, 5)
SHAPES = ("batch, 4", "batch, 4")


def mixed(x, y):
    return {"scores": jax.nn.relu((x - y) @ WEIGHTS), "best": x.argmax(1)}


def signature_of(result):
    return result.signatures["serving_default"]


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "mixed.bin"
    path.write_bytes(exported(mixed, [X, Y], SHAPES).serialize())
    return path


@pytest.mark.parametrize("form", ["artifact", "bytecode", "text", "crlf", "folder", "object"])
def test_each_form_gives_the_same_signature(form, source, out):
    function = exported(mixed, [X, Y], SHAPES)
    text = function.mlir_module()
    contents = {"bytecode": function.mlir_module_serialized, "text": text.encode()}
    contents["crlf"] = text.replace("\n", "\r\n").encode("utf-8-sig")
    source.write_bytes(contents.get(form, source.read_bytes()))
    result = litesmith.convert({"folder": source.parent, "object": function}.get(form, source), out)
    assert signature_of(result).inputs == {"x": "float32[batch,4]", "y": "float32[batch,4]"}
    assert signature_of(result).outputs == {"best": "int32[batch]", "scores": "float32[batch,5]"}
    assert_agrees(mixed, result, [X, Y])


def test_the_text_of_a_lowered_function(tmp_path, out):
    (tmp_path / "f.mlir").write_text(jax.jit(mixed).lower(X, Y).as_text())
    assert_agrees(mixed, litesmith.convert(tmp_path / "f.mlir", out), [X, Y])


def test_a_live_function_is_verified_against_jax(out):
    examples = {"x": X, "y": Y}
    shapes = dict.fromkeys(examples, "n, ...")
    result = litesmith.convert(
        mixed, out, example_inputs=examples, dynamic_shapes=shapes, verify=True
    )
    assert result.verification.reference.startswith("JAX")
    assert_agrees(mixed, result, [X[:1], Y[:1]])


def test_verify_notices_another_function(source, out):
    litesmith.convert(lambda x, y: mixed(x, -y), out, example_inputs=(X, Y), dynamic_shapes=SHAPES)
    with pytest.raises(litesmith.MismatchError):
        litesmith.verify(source, out)


def test_nested_arguments_and_results_are_named_by_their_paths(out):
    def function(batch):
        return batch["ids"][0] + 1, {"deep": [batch["ids"][1]]}

    result = litesmith.convert(function, out, example_inputs=({"ids": [X, Y]},))
    assert list(signature_of(result).inputs) == ["batch_ids_0", "batch_ids_1"]
    assert list(signature_of(result).outputs) == ["output_0", "output_1_deep_0"]


def test_of_several_platforms_the_cpu_is_taken(out):
    def function(x):
        return jax.lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos)

    several = jax.export.export(jax.jit(function), platforms=["tpu", "cpu", "cuda"])(X)
    assert_agrees(jnp.sin, litesmith.convert(several, out), [X])


def saved_model(function, folder):
    module = tf.Module()
    module.weights = tf.Variable(WEIGHTS)
    converted = jax2tf.convert(function, polymorphic_shapes=[None, *SHAPES])
    specs = [tf.TensorSpec([None, 4], name=name) for name in "xy"]
    module.call = tf.function(lambda x, y: converted(module.weights, x, y), input_signature=specs)
    tf.saved_model.save(module, str(folder))
    return folder


def test_a_saved_model(tmp_path, out):
    folder = saved_model(lambda w, x, y: jax.nn.relu((x - y) @ w), tmp_path / "saved")
    result = litesmith.convert(folder, out, verify=True)
    assert result.verification.reference.startswith("TensorFlow")
    assert litert.operators(out) == ["SUB", "FULLY_CONNECTED"]
    assert_agrees(lambda x, y: mixed(x, y)["scores"], result, [X, Y])


def singular_values(weights, x, y):
    return jnp.linalg.eigvalsh(weights @ weights.T + (x + y).sum())


@pytest.mark.parametrize("is_saved", [False, True])
def test_an_error_points_at_the_users_line(is_saved, tmp_path, out):
    source = exported(singular_values, [WEIGHTS, X, Y])
    source = saved_model(singular_values, tmp_path / "saved") if is_saved else source
    with pytest.raises(litesmith.ConversionError) as caught:
        litesmith.convert(source, out)
    assert len(caught.value.errors) == 1
    assert "return jnp.linalg.eigvalsh" in str(caught.value)


def test_without_jaxlib_the_message_says_how_to_get_it(source, tmp_path, out):
    code = "import sys; sys.modules['jaxlib'] = None; import litesmith.__main__"
    for model in source, saved_model(singular_values, tmp_path / "saved"):
        command = [sys.executable, "-c", code, "convert", model, "-o", out]
        error = subprocess.run(command, capture_output=True, text=True).stderr
        assert "this is a JAX model" in error
        assert "pip install 'litesmith[jax]'" in error


def test_shapes_that_contradict_the_module_are_refused(source, out):
    with pytest.raises(litesmith.ConversionError, match="inconsistency"):
        litesmith.convert(source, out, shapes={"x": [2, 4], "y": [3, 4]})


def test_flags(source, out):
    options = {"shapes": {"x": [3, 4], "y": [3, 4]}, "outputs": "scores", "target": "micro"}
    litesmith.convert(source, out, quantize="int8", calibration=[[X, Y]], **options)
    actual = litert.runner(out)(x=X, y=Y)
    assert list(actual) == ["scores"]
    litert.assert_same(actual["scores"], mixed(X, Y)["scores"], 0.03)
    assert litesmith.inspect(source)["signatures"][0]["parameters"] == WEIGHTS.size


def test_a_composite_is_decomposed_unless_a_plugin_lowers_it(tmp_path, out):
    scaled = jax.lax.composite(lambda x, *, gain: x * gain, name="shop.scaled")
    function = exported(lambda x: scaled(x, gain=3), [X])
    assert_agrees(lambda x: x * 3, litesmith.convert(function, out), [X])
    plugin = tmp_path / "plugin.py"
    plugin.write_text(
        "from litesmith import plugin\n"
        "shifted = plugin.lowering('shop.scaled')(lambda given, x: x + given['gain'])"
    )
    assert_agrees(lambda x: x + 3, litesmith.convert(function, out, plugins=[plugin]), [X])


def test_narrow_floats_keep_their_type_at_the_ends(out):
    def function(x):
        return jnp.tanh(x.astype(jnp.bfloat16) @ WEIGHTS.astype(jnp.bfloat16)).astype(jnp.float16)

    result = litesmith.convert(function, out, example_inputs=X.astype(np.float16))
    assert_agrees(function, result, [X.astype(np.float16)], 2e-2)


def test_a_damaged_file_converts_or_is_refused(source, out, capfd):
    whole = source.read_bytes()
    rng = random.Random(0)
    refusals = []
    for _ in range(20):
        data = bytearray(
            whole[: rng.choice([len(whole), len(whole), rng.randrange(9, len(whole))])]
        )
        for _ in range(3):
            data[rng.randrange(len(data))] = rng.randrange(256)
        source.write_bytes(data)
        try:
            litesmith.convert(source, out)
        except litesmith.ConversionError as error:
            refusals.append(str(error))
    assert len(refusals) > 5
    assert [each for each in refusals if "internal error" in each] == []
    assert capfd.readouterr().err == ""


def test_a_path_object_among_pythons_folders_does_no_harm(source, tmp_path, out, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])
    assert_agrees(mixed, litesmith.convert(source, out), [X, Y])


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_not_blamed_on_the_model(source, out, monkeypatch):
    with Path("/dev/full").open("r+b") as full:
        monkeypatch.setattr("tempfile.TemporaryFile", lambda: full)
        with pytest.raises(litesmith.ConversionError, match="make room there"):
            litesmith.convert(source, out)


def test_neither_process_imports_what_it_does_not_need(source, out):
    worker = "import litesmith.formats.jax.walking as w; w.records_of('module {}')"
    main = f"import litesmith; litesmith.convert({str(source)!r}, {str(out)!r})"
    for code, unneeded in (worker, {"ml_dtypes", "litesmith.ops"}), (main, {"ml_dtypes", "jaxlib"}):
        program = f"{code}; import sys; print(*sys.modules)"
        loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
        assert not unneeded & set(loaded)


def test_text_that_starts_with_many_locations(source, out):
    locations = "".join(f'#loc{index} = loc("weights[{index}]")\n' for index in range(1000, 4000))
    source.write_text(locations + exported(mixed, [X, Y]).mlir_module())
    assert_agrees(mixed, litesmith.convert(source, out), [X, Y])


def test_a_class_is_not_taken_for_a_function(out):
    with pytest.raises(TypeError):
        litesmith.convert(dict, out)
