"""Language models with fewer bits: their files, calibration, divergence and verification."""

import json
import shutil
import sys
import tracemalloc

import numpy as np
import pytest
import tokenizers
import torch
from support.language_models import TOKENS, expected_logits, logits_after, save_model

import litesmith
from litesmith.cli.summary import summary
from litesmith.compile import stages
from litesmith.options import Options
from litesmith.samples.tokens import read_texts

WIDE = {"hidden_size": 64, "intermediate_size": 128}
IDS = np.random.default_rng(1).integers(3, 70, (16, 32))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = save_model(tmp_path_factory.mktemp("tied"), tie_word_embeddings=True, **WIDE)
    words = tokenizers.models.WordLevel({f"w{id}": id for id in range(70)}, unk_token="w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex("[ \n]"), "removed")
    tokenizer.enable_truncation(2)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def convert(folder, out, **options):
    return litesmith.convert(folder, out, context=32, **{"prefill": 8} | options)


def true_divergence(folder, out):
    """By transformers, and by the file itself."""
    p = torch.tensor(expected_logits(folder)).double().log_softmax(-1)
    q = torch.tensor(logits_after(out, 0)).double().log_softmax(-1)
    return float((p.exp() * (p - q)).sum(-1).mean())


def texts(folder, data):
    source = stages.read(folder, Options(context=4)).language_model
    return [text.tolist() for text in read_texts(data, source)]


@pytest.mark.parametrize(
    ("mode", "bytes_each", "farthest"),
    [("fp16", 2, 1e-5), ("dynamic", 1, 0.01), ("int4", 0.6, 0.3)],
)
def test_signatures_share_their_weights(tmp_path, out, mode, bytes_each, farthest):
    sizes = {"vocab_size": 4000, "hidden_size": 256, "intermediate_size": 512}
    folder = save_model(tmp_path / "model", tie_word_embeddings=True, **sizes)
    result = convert(folder, out, quantize=mode, prefill=[4, 8])
    layers = 3 * (3 * 256 * 256 + 3 * 256 * 512)
    least = layers * bytes_each + 4000 * 256 * max(bytes_each, 1)
    assert 0.95 * least < result.size < least + 300_000
    assert true_divergence(folder, out) < farthest
    assert result.quantization is None
    assert "--data" in summary(result)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {"quantize": "int4"}),
        ("gemma2", {"quantize": "dynamic"}),
        ("phi3", {"quantize": "int4", "layer_modes": {"down_proj": "dynamic"}}),
        ("qwen2", {"quantize": "int4", "keep_float": "layers.1"}),
    ],
)
def test_the_divergence_is_that_of_the_file(tmp_path, out, family, options):
    folder = save_model(tmp_path / "model", family, **WIDE)
    report = tmp_path / "report.json"
    result = convert(folder, out, data=TOKENS, report=report, **options)
    cost = result.quantization
    assert cost.divergence == pytest.approx(true_divergence(folder, out), rel=0.2)
    same = logits_after(out, 0).argmax(-1) == expected_logits(folder).argmax(-1)
    assert cost.top_class["logits"] == pytest.approx(same.mean(), abs=0.07)
    assert f"on 30 tokens of --data: mean KL {cost.divergence:.2g}" in summary(result)
    assert json.loads(report.read_text())["quantization"]["divergence"] == cost.divergence


def test_calibration_lowers_the_divergence(folder, out, tmp_path):
    convert(folder, out, quantize="int4")
    plain = true_divergence(folder, out)
    report = tmp_path / "report.html"
    result = convert(
        folder, out, quantize="int4", calibration=iter(IDS), verify=True, report=report
    )
    assert true_divergence(folder, out) < 0.8 * plain
    assert (result.quantization.measured_on, result.quantization.tokens) == ("held out", 64)
    assert not result.warnings
    assert "KL divergence on 64 tokens" in report.read_text()


@pytest.mark.parametrize("mode", ["dynamic", "int4"])
def test_no_matrix_is_in_memory_as_floats(tmp_path, out, monkeypatch, mode):
    folder = save_model(
        tmp_path / "model", dtype=torch.bfloat16, vocab_size=1 << 15, hidden_size=256
    )
    whole = convert(folder, out, quantize=mode).path.read_bytes()
    monkeypatch.setattr("litesmith.quantize.four_bits.AT_ONCE", 1 << 18)
    tracemalloc.start()
    try:
        convert(folder, out, quantize=mode)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * 256 * (1 << 15)
    assert out.read_bytes() == whole


@pytest.mark.parametrize(
    "data",
    [
        np.array([5, 6, 7, 8, 9], np.uint8),
        np.array([5, 6, 7, 8, 9]).reshape(5, 1),
        torch.tensor([[[5, 6, 7, 8, 9]]]),
        [5, 6, 7, 8, 9],
        [[5, 6, 7, 8], [], [9]],
        ["w5 w6 w7 w8", "w9"],
        lambda: ({"tokens": [5, 6, 7, 8, 9], "labels": [0]} for _ in range(1)),
        {"input_ids": [[5, 6, 7, 8], [0, 0, 0, 9]], "attention_mask": [[1] * 4, [0, 0, 0, 1]]},
    ],
)
def test_tokens_come_in_many_forms(folder, data):
    assert texts(folder, data) == [[5, 6, 7, 8], [9]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "npz"])
def test_each_part_of_a_file_gets_the_start_token(folder, tmp_path, encoding):
    path = tmp_path / "data"
    if encoding == "npz":
        with path.open("wb") as file:
            np.savez(file, tokens=[1, 5, 6, 7, 8])
    else:
        path.write_bytes("w1 w5 w6\r\nw7 w8".encode(encoding))
    assert texts(folder, path) == [[1, 5, 6, 7], [1, 8]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration": [3, 70]}, "no token 70: the ids run from 0 to 69"),
        ({"calibration": [3, -100]}, "no token -100"),
        ({"calibration": [3.5]}, "float64, not integers"),
        ({"calibration": []}, "holds no tokens"),
        ({"calibration": {"a": [1], "b": [2]}}, "no array named 'tokens'"),
        ({"calibration": IDS, "max_error": 0.1}, "--max-error does not apply"),
        ({"calibration": IDS, "layer_modes": {"up_proj": "int8"}}, "only its weights"),
        ({"calibration": IDS, "quantize": "int16x8"}, "only its weights"),
        ({"quantize": "int8"}, "only its weights"),
        ({"quantize": None, "io_type": "int8"}, "only its weights"),
    ],
)
def test_refusals(folder, out, options, message):
    with pytest.raises(litesmith.ConversionError, match=message):
        convert(folder, out, **{"quantize": "int4"} | options)
    assert not out.exists()


def test_text_needs_a_tokenizer(folder, out, tmp_path, monkeypatch):
    (text := tmp_path / "text.txt").write_text("w5 w6")
    bare = shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(litesmith.ConversionError, match=r"needs its tokenizer\.json"):
        convert(bare, out, quantize="int4", calibration=text)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(litesmith.ConversionError, match="pip install tokenizers"):
        convert(folder, out, quantize="int4", calibration=text)


@pytest.mark.parametrize("options", [{"prefill": [1, 8, 32]}, {"data": [5]}, {"data": [5, 6]}])
def test_verifying_drives_every_signature(folder, out, options):
    assert convert(folder, out, verify=True, **options).verification.error < 1e-4


@pytest.mark.parametrize("mode", [None, "dynamic", "int4"])
def test_verifying_notices_another_model(folder, out, tmp_path, mode):
    other = save_model(tmp_path / "other", tie_word_embeddings=True, hidden_act="relu", **WIDE)
    convert(other, out, quantize=mode)
    assert litesmith.verify(other, out, context=32, prefill=8).runs == 14
    with pytest.raises(litesmith.MismatchError, match="'logits' is off"):
        litesmith.verify(folder, out, context=32, prefill=8)
