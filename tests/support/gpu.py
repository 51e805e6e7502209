"""Running models on LiteRT's real GPU accelerator, over a software Vulkan driver."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

DRIVER = Path(__file__).parents[2] / ".vulkan"
MANIFESTS = sorted(DRIVER.glob("share/vulkan/icd.d/lvp_icd.*.json"))
# What a process needs in its environment to find the driver.
VARIABLES = (
    {"VK_ICD_FILENAMES": str(MANIFESTS[0]), "LD_LIBRARY_PATH": str(DRIVER / "lib")}
    if MANIFESTS
    else {}
)
needed = pytest.mark.skipif(
    not (MANIFESTS or "VK_ICD_FILENAMES" in os.environ),
    reason="there is no Vulkan driver: `make vulkan` installs one with micromamba",
)
_NOISE = ("INFO", "WARNING", "VERBOSE", "I0", "W0", "Warning", "└ Could not load shared")


def run_each(models, precision="float32", may_use_cpu=False):
    """Run many models, given by name as pairs of bytes and inputs in the file's order.

    Each gives its outputs, or the text of its failure. An operator left to the CPU is a failure.
    """
    with tempfile.TemporaryDirectory() as folder:
        stems = {name: Path(folder, f"{index:06}") for index, name in enumerate(models)}
        for name, (content, inputs) in models.items():
            stems[name].with_suffix(".tflite").write_bytes(content)
            np.savez(stems[name].with_suffix(".npz"), *inputs)
        script = Path(__file__).with_name("gpu_main.py")
        command = [sys.executable, script, folder, precision, "both" if may_use_cpu else "gpu"]
        environment = os.environ | VARIABLES
        started = 0
        while started < len(models):  # a model may abort the process
            done = subprocess.run(command, env=environment, capture_output=True, timeout=900)
            before, started = started, len(list(Path(folder).glob("*.log")))
            assert started > before, done.stderr
        return {name: _outcome(stem) for name, stem in stems.items()}


def run(content, inputs, precision="float32", may_use_cpu=False):
    (outputs,) = run_each({"model": (content, inputs)}, precision, may_use_cpu).values()
    assert not isinstance(outputs, str), outputs
    return outputs


def _outcome(stem):
    outputs = stem.with_suffix(".out.npz")
    if outputs.exists():
        return list(np.load(outputs).values())
    lines = stem.with_suffix(".log").read_text(errors="replace").splitlines()
    return "it fails: " + "\n".join(line for line in lines if not line.startswith(_NOISE))[:600]
