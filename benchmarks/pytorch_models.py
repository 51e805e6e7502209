"""Litesmith beside litert-torch. Both start from the same .pt2 file."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import processes, rivals

PYTHON = Path(".venv-litert-torch", "bin", "python").absolute()
_LITERT_TORCH = """
import sys
import litert_torch, torch
program = torch.export.load(sys.argv[1])
litert_torch.convert(program.module(), program.example_inputs[0]).export(sys.argv[2])
"""


def beside_litert_torch(folder: Path) -> Iterator[list[object]]:
    if not PYTHON.exists():
        yield ["litert-torch is not installed"]
        return
    yield ["Model", "Time", "Peak memory", *rivals.OF_THE_FILE]
    ours = folder / "ours.tflite"
    theirs = folder / "theirs.tflite"
    for model in _programs(folder):
        command = PYTHON, "-c", _LITERT_TORCH, model, theirs
        own, rival = rivals.around(model, ours, lambda c=command: processes.run(*c))
        files = rivals.compare_files(ours, theirs)
        yield [model.name, rival.seconds / own.seconds, rival.megabytes / own.megabytes, *files]


def _programs(folder: Path) -> Iterator[Path]:
    import torch
    import transformers

    class FirstOutput(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, x):
            return self.model(x)[0]

    torch.manual_seed(0)
    resnet = transformers.ResNetConfig(
        depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic", num_labels=1000
    )
    minilm = transformers.BertConfig(hidden_size=384, intermediate_size=1536, num_hidden_layers=6)
    models = {
        "ResNet18": (transformers.ResNetForImageClassification(resnet), torch.rand(1, 3, 224, 224)),
        "MiniLM": (transformers.BertModel(minilm), torch.ones(1, 128, dtype=torch.int32)),
    }
    for name, (model, example) in models.items():
        path = folder / f"{name}.pt2"
        torch.export.save(torch.export.export(FirstOutput(model).eval(), (example,)), path)
        yield path
