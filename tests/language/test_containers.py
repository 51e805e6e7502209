"""A .litertlm file, as LiteRT-LM runs it and as `inspect` describes it."""

import json
import subprocess
import sys

import litert_lm
import numpy as np
import pytest
import torch
import transformers
from support.chats import (
    SPECIAL,
    TEMPLATE,
    byte_tokenizer,
    engine,
    save_chat_model,
    text_of,
    write_json,
)
from support.language_models import edit_settings, save_model
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

import litesmith
from litesmith.cli import main

WORDS = [f"▁w{number}" for number in range(90)]


@pytest.fixture
def folder(tmp_path):
    return save_chat_model(tmp_path / "model")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.litertlm"


def settings_of(folder, out):
    litesmith.convert(folder, out, context=32)
    return litesmith.inspect(out)["container"]


def word_tokenizer(decoder):
    """As those made from SentencePiece's: a mark stands for a space, and one starts each text."""
    pieces = [*SPECIAL, *WORDS]
    tokenizer = Tokenizer(models.WordLevel({x: n for n, x in enumerate(pieces)}, "<pad>"))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoder
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


STRIPPING = decoders.Sequence(
    [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
)


@pytest.mark.parametrize(
    ("family", "decoder", "settings"),
    [
        ("llama", STRIPPING, {}),
        ("mistral", decoders.Metaspace(), {"sliding_window": 5}),
        ("gemma3_text", STRIPPING, {"sliding_window": 4, "head_dim": 8}),
    ],
)
@pytest.mark.parametrize("max_tokens", [None, 40])
def test_the_runtime_answers_as_transformers_does(family, decoder, settings, max_tokens, tmp_path):
    tokenizer = word_tokenizer(decoder)
    template = "{{ bos_token }}{% for m in messages %}{{ m.content }}{% endfor %}"
    size = {"vocab_size": tokenizer.get_vocab_size(), "tie_word_embeddings": False}
    folder = save_chat_model(tmp_path / "model", tokenizer, template, family, **size, **settings)
    question = " ".join(f"w{number}" for number in range(10, 31))
    prompt = torch.tensor([tokenizer.encode(f"<s>{question}").ids])
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    answer = model.generate(prompt, do_sample=False, max_new_tokens=8)[0, prompt.shape[1] :]
    assert len(answer) == 8

    converted = litesmith.convert(folder, tmp_path / "model.litertlm", context=64)
    with (
        engine(converted.path, max_num_tokens=max_tokens) as runtime,
        runtime.create_conversation(max_output_tokens=8) as talk,
    ):
        text = text_of(talk.send_message(question))
    assert text.strip() == tokenizer.decode(answer.tolist(), skip_special_tokens=False)


@pytest.mark.parametrize("template", [TEMPLATE, None])
def test_there_is_one_start_token(template, tmp_path, out):
    folder = save_chat_model(tmp_path / "model", template=template)
    result = litesmith.convert(folder, out, context=64)
    assert any("no chat template" in each for each in result.warnings) == (template is None)
    text = "user: Hello<|im_end|>assistant: " if template else "Hello"
    with engine(out) as runtime, runtime.create_conversation(max_output_tokens=1) as talk:
        talk.send_message("Hello")
        assert talk.token_count == len(byte_tokenizer().encode(text).ids) + 1  # and the answer


def test_the_cache_has_a_prime_length_which_the_runtime_can_shrink(folder, out):
    result = litesmith.convert(folder, out, context=64)
    assert result.signatures["decode"].inputs["mask"] == "float32[1,1,1,67]"
    assert litert_lm.ModelInfo(out).max_context_tokens == 64


@pytest.mark.parametrize("lengths", [{"context": 64, "prefill": [13]}, {"context": 61}])
def test_a_prime_chunk_is_shortened_so_that_the_runtime_can_run_it(lengths, folder, out):
    result = litesmith.convert(folder, out, **lengths)
    assert result.signatures.keys() & {"prefill_12", "prefill_60"}
    assert any("a prime" in each for each in result.warnings) == ("prefill" in lengths)
    with engine(out) as runtime, runtime.create_conversation(max_output_tokens=1) as talk:
        talk.send_message("Hello")
        assert talk.token_count > 20


def test_stop_tokens_come_from_every_file(folder, out):
    edit_settings(folder, eos_token_id=[7, 100_000])
    write_json(folder / "generation_config.json", eos_token_id=8)
    write_json(folder / "special_tokens_map.json", eos_token={"content": "<tool>"})
    litesmith.convert(folder, out, context=32)
    with engine(out) as runtime:
        assert sorted(runtime.eos_token_ids) == [[2], [3], [4], [7], [8]]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"temperature": 0.6}, (1, 1, 1)),
        ({"do_sample": True, "temperature": 0.5, "top_p": 0.75}, (50, 0.75, 0.5)),
        ({"do_sample": True, "top_k": 0}, (261, 1, 1)),
        ({"do_sample": True, "temperature": 0}, (1, 1, 1)),
    ],
)
def test_sampling_defaults(given, expected, folder, out):
    write_json(folder / "generation_config.json", **given)
    assert tuple(settings_of(folder, out)["sampling"].values()) == expected
    found = litert_lm.ModelInfo(out).llm.default_sampler_params
    assert (found.top_k, found.top_p, found.temperature) == expected


def test_the_tokenizer_is_as_transformers_loads_it(tmp_path, out):
    tokenizer = byte_tokenizer()
    tokenizer.enable_truncation(3)
    tokenizer.enable_padding(length=20)
    folder = save_chat_model(tmp_path / "model", tokenizer, vocab_size=270)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    added = {"261": {"content": "<new>", "special": True}}
    write_json(folder / "tokenizer_config.json", **settings, added_tokens_decoder=added)
    litesmith.convert(folder, out, context=32)
    expected = transformers.AutoTokenizer.from_pretrained(folder).encode("Hello<new>")[1:]
    with engine(out) as runtime:
        assert runtime.tokenize("Hello<new>") == expected
    assert expected[5:] == [261]


def test_equal_input_gives_equal_bytes_however_it_was_saved(folder, out):
    (folder / "chat_template.jinja").write_text(f"{TEMPLATE}\nend")
    first = litesmith.convert(folder, out, context=32).path.read_bytes()
    for file in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    for _ in range(2):  # the second time, the folder holds the first result
        again = litesmith.convert(folder, folder / "MODEL.LiteRTLM", context=32)
        assert again.path.read_bytes() == first


def test_converting_imports_no_framework_and_no_tokenizer(folder, out):
    code = (
        f"import sys, litesmith; litesmith.convert({str(folder)!r}, {str(out)!r}, quantize='int4');"
        "assert not {'torch', 'transformers', 'tokenizers', 'litert_lm'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_inspect_gives_the_caches_one_line(folder, out, capsys):
    litesmith.convert(folder, out, context=32, prefill=8)
    assert main(["inspect", str(out)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "  stop tokens    [2], [3]" in lines
    assert "  context        32 tokens" in lines
    assert len([line for line in lines if "kv_cache" in line]) == 4
    assert "kv_cache_k_N and kv_cache_v_N, 6 in all: float32[1,2,37,8]" in "".join(lines)


def test_verifying_and_reporting(folder, out, tmp_path):
    report = tmp_path / "report.html"
    result = litesmith.convert(folder, out, context=32, prefill=8, verify=True, report=report)
    assert result.verification.runs
    assert "The signature decode runs in" in report.read_text()
    assert litesmith.verify(folder, out, prefill=8).runs
    with pytest.raises(litesmith.MismatchError):
        litesmith.verify(edit_settings(folder, rms_norm_eps=0.5), out, prefill=8)


def test_a_damaged_container_is_refused_or_described(folder, out):
    whole = litesmith.convert(folder, out, context=32, prefill=8).path.read_bytes()
    for size in 12, 40, 20_000, len(whole) - 1:
        out.write_bytes(whole[:size])
        with pytest.raises(litesmith.ConversionError, match="truncated or damaged"):
            litesmith.inspect(out)
    refusals = []
    for position in np.random.default_rng(0).integers(8, 400, 40):
        out.write_bytes(whole[:position] + b"\xff" + whole[position + 1 :])
        try:
            assert litesmith.inspect(out)["signatures"]
        except litesmith.ConversionError as error:
            refusals.append(str(error))
    assert refusals
    assert not any("internal" in text.lower() for text in refusals)


def test_what_a_container_cannot_be_made_from(folder, out, tmp_path):
    def refusal(model, **arguments):
        with pytest.raises((litesmith.ConversionError, litesmith.UsageError)) as caught:
            litesmith.convert(model, out, **arguments)
        assert not out.exists()
        return str(caught.value)

    bare = litesmith.convert(folder, tmp_path / "bare.tflite", context=32).path
    assert "is made from a language model's folder" in refusal(bare)
    assert "needs every signature" in refusal(folder, signatures="decode")
    assert "no microcontroller" in refusal(folder, target="micro")
    assert "has no tokenizer.json" in refusal(save_model(tmp_path / "without"))
    assert "the model only 70" in refusal(save_chat_model(tmp_path / "small", vocab_size=70))
    write_json(folder / "generation_config.json", do_sample=True, top_p="high")
    assert "top_p = 'high'" in refusal(folder)
    write_json(folder / "tokenizer.json", model=[])
    assert "holds no tokenizer" in refusal(folder)
