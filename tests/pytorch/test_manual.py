"""The examples of docs/pytorch.md, with a tiny encoder in the place of the download."""

import re
from pathlib import Path

import numpy as np
import torch
import transformers
from support import command, litert
from support.torch_programs import assert_close

PAGE = (Path(__file__).parents[2] / "docs/pytorch.md").read_text()


def save_encoder(folder):
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] . one text and a longer lite ##rt runs this".split()
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    tokenizer.save_pretrained(folder)
    config = transformers.BertConfig(
        vocab_size=len(words), hidden_size=24, num_hidden_layers=1, intermediate_size=16
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)


def test_the_examples_run_in_order(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_encoder("sentence-transformers/all-MiniLM-L6-v2")
    names = {"__name__": "manual"}
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(block, names)
        elif language == "sh":
            assert command.run(*block.split()[1:]) == 0
    assert "verified   against PyTorch" in capsys.readouterr().out
    expected = names["model"](**names["tokenizer"](["LiteRT runs this."], return_tensors="pt"))
    for name, actual in names["answers"].items():
        assert_close(actual, expected[name].detach().numpy())
    images = np.zeros((5, 32, 32, 3), "f")
    assert litert.runner(Path("net.tflite"))(input=images)["output_0"].shape == (5, 30, 30, 8)
    np.testing.assert_allclose(names["means"], [1, 2, 3], 1e-6)
