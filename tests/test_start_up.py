"""What the installed command does to start and to end quickly."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from litesmith.cli import prefetching
from litesmith.cli.prefetching import files_to_read

MODEL = Path(__file__).parents[1] / "examples/figures_model"
PLUGIN = """
from litesmith import plugin
import sys
sys.log = open("plugin.log", "w")
sys.log.write("never closed")

@plugin.lowering("Unused")
def unused(attributes, x):
    return x
"""


def script(*arguments, before="", folder=None):
    program = f"import sys; from litesmith.cli import script; {before}\nsys.exit(script())"
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, env=buffered)


@pytest.mark.parametrize(
    ("arguments", "code", "printed"),
    [
        ([MODEL], 0, "wrote"),
        (["missing.onnx"], 1, "does not exist"),
        ([MODEL, "--disable", "nothing"], 2, "nothing"),
        ([MODEL, "--no-such-flag"], 2, "--no-such-flag"),
    ],
)
def test_the_exit_code_and_the_output_survive_a_quick_exit(out, arguments, code, printed):
    done = script("convert", *arguments, "-o", out)
    assert done.returncode == code
    assert printed in (done.stderr if code else done.stdout)
    assert out.exists() == (code == 0)


def test_a_file_that_a_plugin_leaves_open_is_written(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    assert script("convert", MODEL, "--plugin", "mine.py", folder=tmp_path).returncode == 0
    assert (tmp_path / "plugin.log").read_text() == "never closed"


def test_a_plain_conversion_imports_nothing_for_other_models(out):
    code = "import litesmith, sys; litesmith.convert(*sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, MODEL, out], text=True).split()
    own = """formats.unreadable formats.tensorflow.importing.loops nn.attention nn.recurrent_layers
    passes.chunking plugins.loading quantize.ranges""".split()
    unwanted = {"ai_edge_litert", "flatbuffers", *(f"litesmith.{name}" for name in own)}
    assert "litesmith.formats.tensorflow.reader" in loaded
    assert not unwanted.intersection(loaded)


def test_a_models_files_are_read_ahead_from_the_smallest():
    files = files_to_read(MODEL)
    assert set(files) == {path for path in MODEL.rglob("*") if path.is_file()}
    assert files == sorted(files, key=os.path.getsize)
    assert files_to_read(files[0]) == [files[0]]


def test_nothing_is_read_ahead_that_may_be_no_model(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    assert files_to_read(tmp_path) == files_to_read(tmp_path / "missing") == []
    for limit in ("MAX_BYTES", "MAX_ENTRIES"):
        with monkeypatch.context() as patch:
            patch.setattr(prefetching, limit, 2)
            assert files_to_read(MODEL) == []
