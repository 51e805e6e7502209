"""Running a model on tflite-runtime 2.14 and on tflite-micro, which `make test` installs."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support import litert

HOME = Path(__file__).parents[2] / ".venv-runtimes"
needed = pytest.mark.skipif(
    not any(HOME.glob("lib/*/site-packages/tflite_micro")),
    reason="`make test` installs the other runtimes, where they have packages",
)


def run(target, model, runs):
    """Each run is a list of inputs in the file's order, and gives a list of outputs."""
    count = len(litert.unpacked(model).subgraphs[0].outputs)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index:06}.npz") for index in range(len(runs))]
        for file, inputs in zip(files, runs, strict=True):
            np.savez(file, *inputs)
        script = Path(__file__).with_name("other_runtime_main.py")
        command = [HOME / "bin/python", script, target, model, folder, str(count)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return [list(np.load(file).values()) for file in files]


def run_each(target, models):
    """Run many models, given by name as pairs of bytes and inputs. LiteRT is a target too.

    Each gives its outputs, or the text of its failure. Where there is XNNPACK, the outputs with it
    are followed by those without it.
    """
    with tempfile.TemporaryDirectory() as folder:
        for name, (content, inputs) in models.items():
            Path(folder, f"{name}.tflite").write_bytes(content)
            count = len(litert.unpacked(content).subgraphs[0].outputs)
            np.savez(Path(folder, f"{name}.npz"), *inputs, count)
        python = sys.executable if target == "litert" else HOME / "bin/python"
        script = Path(__file__).with_name("each_model_main.py")
        # glibc then fills new memory, so that no model finds an earlier one's answer in its arena.
        environment = os.environ | ({"MALLOC_PERTURB_": "165"} if target == "micro" else {})
        subprocess.run([python, script, target, folder], env=environment, check=True, timeout=120)
        return {name: _outcome(Path(folder, name)) for name in models}


def _outcome(stem):
    outputs = stem.with_suffix(".out.npz")
    if outputs.exists():
        return list(np.load(outputs).values())
    return "it fails: " + stem.with_suffix(".log").read_text()[-200:]
