"""Language models' folders as users have them, and what is wrong with the damaged ones."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import command
from support.language_models import edit_settings, save_model
from support.onnx_models import model_of

import litesmith


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("whole"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def converted(source, out, **options):
    return litesmith.convert(source, out, context=32, **options).path.read_bytes()


def test_converting_imports_no_framework(folder, out):
    code = "import litesmith, sys; litesmith.convert(*sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code, folder, out], capture_output=True, text=True
    )
    assert out.exists()
    assert not {"torch", "transformers", "safetensors", "tokenizers"} & set(loaded.stdout.split())


def test_any_way_to_name_it_gives_the_same_bytes(folder, tmp_path, out):
    expected = converted(folder, out)
    assert converted(folder / "config.json", out) == expected
    assert converted(folder / "model.safetensors", out) == expected
    # The cache of huggingface_hub has links to files that are named by their hashes.
    cache = tmp_path / "models--tiny"
    (snapshot := cache / "snapshots" / "abc").mkdir(parents=True)
    (cache / "blobs").mkdir()
    for index, file in enumerate(folder.iterdir()):
        shutil.copy(file, cache / "blobs" / str(index))
        (snapshot / file.name).symlink_to(f"../../blobs/{index}")
    assert converted(snapshot, out) == converted(cache, out) == expected
    text = (folder / "config.json").read_text().replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        (folder / "config.json").write_bytes(text.encode(encoding))
        assert converted(folder, out) == expected


def test_one_exported_model_in_the_folder_is_preferred(folder, out):
    content = model_of("g (float[2] x) => (float[2] y) {y = Relu(x)}").SerializeToString()
    (folder / "onnx").mkdir()
    (folder / "onnx" / "model.onnx").write_bytes(content)
    assert list(litesmith.convert(folder, out).signatures) == ["serving_default"]
    (folder / "onnx" / "model_int8.onnx").write_bytes(content)
    assert "decode" in litesmith.convert(folder, out).signatures


def test_a_folders_own_code_is_never_run(folder, out):
    (folder / "modeling.py").write_text("raise SystemExit")
    edit_settings(folder, auto_map={"AutoModelForCausalLM": "modeling.Model"})
    assert converted(folder, out)


def edit_tensors(change):
    def damage(folder):
        tensors = {name: x.copy() for name, x in load_file(folder / "model.safetensors").items()}
        change(tensors)
        save_file(tensors, folder / "model.safetensors")

    return damage


def truncate(size):
    return lambda folder: (file := folder / "model.safetensors").write_bytes(
        file.read_bytes()[:size]
    )


def with_index(shard):
    def damage(folder):
        (folder / "model.safetensors").rename(folder / "a.safetensors")
        weight_map = {"one": "a.safetensors", "two": shard}
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))

    return damage


def settings(**changes):
    return lambda folder: edit_settings(folder, **changes)


def scaling(**changes):
    return settings(rope_parameters={"rope_theta": 1e4, **changes})


NORM = "model.norm.weight"
DAMAGE = {
    "is truncated, in the tensor": truncate(-10),
    "model.safetensors is truncated": truncate(30),
    "lacks the shard b.safetensors": with_index("b.safetensors"),
    "lacks the shard ../a.safetensors": with_index("../a.safetensors"),
    "lacks the tensor 'model.norm.weight'": edit_tensors(lambda x: x.pop(NORM)),
    r"has the shape \[31\], not \[32\]": edit_tensors(lambda x: x.update({NORM: x[NORM][1:]})),
    "has the tensor 'lm_head.bias'": edit_tensors(lambda x: x.update({"lm_head.bias": x[NORM]})),
    "of the type I8": edit_tensors(lambda x: x.update({NORM: x[NORM].astype(np.int8)})),
    "only pickled weights": lambda x: (x / "model.safetensors").rename(x / "pytorch_model.bin"),
    "has no .safetensors file": lambda folder: (folder / "model.safetensors").unlink(),
    "is no valid JSON": lambda folder: (folder / "config.json").write_text('{"model_type": "lla'),
    "has the tensor 'lm_head.weight'": settings(tie_word_embeddings=True),
    "does not have here: 'num_experts'": settings(num_experts=8),
    "does not have here: 'sliding_window'": settings(sliding_window=8),
    "does not have here: 'rope_interleaved'": settings(rope_interleaved=True),
    "the family 'bert'": settings(model_type="bert"),
    "predicts no next token": settings(architectures=["LlamaForSequenceClassification"]),
    "quantization_config": settings(quantization_config={"bits": 4}),
    "the activation 'xielu'": settings(hidden_act="xielu"),
    "hidden_size in config.json is '32'": settings(hidden_size="32"),
    "over 1000 layers": settings(num_hidden_layers=10**6),
    "do not divide into 3 groups": settings(num_key_value_heads=3),
    "the rotary scaling 'spiral'": scaling(rope_type="spiral"),
    "has no setting 'twist'": scaling(rope_type="linear", factor=2, twist=1),
    "lacks its 'factor'": scaling(rope_type="linear"),
    "has the wrong form": scaling(rope_type="linear", factor="two"),
    "partial_rotary_factor": scaling(partial_rotary_factor=0.5),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_what_is_wrong_is_named(words, folder, out):
    DAMAGE[words](folder)
    with pytest.raises(litesmith.ConversionError, match=words):
        litesmith.convert(folder, out)
    assert not out.exists()


def test_a_context_beyond_what_the_rotation_holds_for(folder, out):
    edit_settings(folder, max_position_embeddings=64)
    assert "trained on 64 tokens" in litesmith.convert(folder, out, context=65).warnings[0]
    scaling(rope_type="dynamic", factor=2.0)(folder)
    assert litesmith.convert(folder, out).signatures["decode"].inputs["mask"].endswith(",64]")
    with pytest.raises(litesmith.ConversionError, match="--context 64 or less"):
        litesmith.convert(folder, out, context=65)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--context", "0"], "give a number of tokens"),
        (["--prefill", "8,x"], "--prefill has 'x'"),
        (["--context", "8", "--prefill", "16"], "does not fit in a context of 8"),
        (["--shape", "tokens=1,4"], "--context and --prefill"),
        (["--signature", "prefill"], "no signature named 'prefill'"),
    ],
)
def test_mistaken_lengths(flags, words, folder, out, capsys):
    assert command.run("convert", folder, "-o", out, *flags) != 0
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("quantize", [None, "dynamic", "fp16"])
def test_inspect_counts_tied_weights_once(tmp_path, out, quantize):
    folder = save_model(tmp_path / "tied", tie_word_embeddings=True)
    litesmith.convert(folder, out, context=20, quantize=quantize)
    weights = load_file(folder / "model.safetensors")
    assert "lm_head.weight" not in weights
    counted = max(each["parameters"] for each in litesmith.inspect(out)["signatures"])
    excess = counted - sum(x.size for x in weights.values())
    assert abs(excess) < weights["model.embed_tokens.weight"].size / 2


def test_inspect_and_verify(folder, out):
    (decode, *_) = litesmith.inspect(folder, context=20, prefill=4)["signatures"]
    assert decode["parameters"] == sum(
        x.size for x in load_file(folder / "model.safetensors").values()
    )
    assert litesmith.convert(folder, out, context=20, verify=True).verification.runs
