"""Several files, of any formats, as the signatures of one model."""

import numpy as np
import onnx
import pytest
import torch
from support import command, litert
from support.onnx_models import model_of
from support.torch_programs import assert_close, floats

import litesmith

WEIGHTS = floats(128, 128)


class Coder(torch.nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.weights = torch.nn.Parameter(WEIGHTS)
        self.finish = finish

    def forward(self, x):
        return self.finish(x @ self.weights)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, finish in [("a", torch.tanh), ("b", torch.cos)]:
        shapes = ({0: torch.export.Dim("n")},)
        torch.export.save(
            torch.export.export(Coder(finish), (floats(2, 128),), dynamic_shapes=shapes),
            f"{name}.pt2",
        )
    text = "g (float[n, 128] x) => (float[n, 128] y) {y = MatMul(x, w)}"
    onnx.save(model_of(text, w=WEIGHTS.numpy()), "c.onnx")
    litesmith.convert("c.onnx", "d.tflite")
    return tmp_path


def test_files_of_any_formats_share_their_weights(folder):
    files = {"encode": "a.pt2", "decode": "b.pt2", "plain": "c.onnx", "again": "d.tflite"}
    shapes = {"x": [3, 128], "decode/x": [1, 128]}
    result = litesmith.convert(files, shapes=shapes, verify=True)
    assert result.path.name == "model.tflite"
    assert result.size < 1.1 * WEIGHTS.numel() * 4
    inputs = {key: signature.inputs["x"] for key, signature in result.signatures.items()}
    assert inputs == dict.fromkeys(files, "float32[3,128]") | {"decode": "float32[1,128]"}
    x = floats(1, 128)
    actual = litert.runner(result.path, "decode")(x=x.numpy())["output_0"]
    assert_close(actual, torch.cos(x @ WEIGHTS).numpy())
    assert litesmith.verify(files, result.path).reference.count(",") == 2
    assert litesmith.convert(files, "small.tflite", quantize="dynamic").size < result.size / 3


def test_on_the_command_line(folder, capsys):
    for name, *rest in [["convert"], ["verify", "model.tflite"], ["inspect"]]:
        assert command.run(name, "encode=a.pt2", "decode=b.pt2", *rest) == 0
        assert ("verified" if name == "verify" else "decode") in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.pt2", "b.pt2"], "has no signature's name"),
        (["one=a.pt2", "one=b.pt2"], "given twice"),
        (["one=a.pt2", "two=gone.pt2"], "does not exist"),
        (["one=a.pt2", "two=b.pt2", "--shape", "y=1"], "no input named 'y'"),
        (["one=a.pt2", "two=b.pt2", "--outputs", "tanh"], "take one file"),
        (["one=a.pt2", "two=d.tflite", "-o", "d.tflite"], "would overwrite the model"),
    ],
)
def test_mistakes(arguments, words, folder, capsys):
    assert command.run("convert", *arguments) != 0
    assert words in capsys.readouterr().err


class Memory(torch.nn.Module):
    def __init__(self, writes, start=0.0):
        super().__init__()
        self.register_buffer("total", torch.full((4,), start))
        self.writes = writes

    def forward(self, x):
        if self.writes:
            self.total += x
            return x * 2
        return self.total * x


def test_a_buffer_that_one_file_writes_is_shared(out):
    x = floats(4)
    programs = {key: torch.export.export(Memory(key == "add"), (x,)) for key in ("add", "read")}
    assert "share the state 'total'" in litesmith.convert(programs, out).warnings[0]
    interpreter = litert.interpreter(out)
    for _ in range(2):
        interpreter.get_signature_runner("add")(x=x.numpy())
    actual = interpreter.get_signature_runner("read")(x=np.ones(4, "f"))["output_0"]
    assert_close(actual, 2 * x.numpy())
    programs["read"] = torch.export.export(Memory(False, 1.0), (x,))
    with pytest.raises(litesmith.ConversionError, match="starts with different values"):
        litesmith.convert(programs, out)
