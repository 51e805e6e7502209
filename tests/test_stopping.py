"""Full disks and signals."""

import errno
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import command

from litesmith.formats.tflite.writing import writer
from litesmith.ir import text
from litesmith.report import page
from litesmith.verification import verdict

MODEL = Path(__file__).parents[1] / "examples/figures_model"


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def control_c(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("module", "name", "failure", "flags", "code", "message"),
    [
        (writer, "bytes_of", control_c, "", 130, ""),
        (writer, "bytes_of", full_disk, "", 1, "{out}: No space"),
        (page, "page", full_disk, "--report report.html", 1, "report.html: No space"),
        (text, "model_text", full_disk, "--dump-ir .", 1, "00-read.ir: No space"),
        (verdict, "compare_with_source", full_disk, "--verify", 1, "the temporary folder is full"),
    ],
)
def test_a_stopped_run_leaves_what_was_there(
    out, monkeypatch, capsys, module, name, failure, flags, code, message
):
    out.write_bytes(b"earlier")
    monkeypatch.chdir(out.parent)
    monkeypatch.setattr(module, name, failure)
    assert command.run("convert", MODEL, "-o", out, *flags.split()) == code
    assert message.format(out=out) in capsys.readouterr().err
    assert [path.read_bytes() for path in out.parent.iterdir()] == [b"earlier"]


@pytest.mark.parametrize(
    ("number", "handler", "code"),
    [
        (signal.SIGTERM, "SIG_DFL", 130),
        (signal.SIGHUP, "SIG_DFL", 130),
        (signal.SIGHUP, "SIG_IGN", 0),  # as under nohup
    ],
)
def test_a_signal_leaves_no_draft(out, number, handler, code):
    program = f"""
import os, signal
from litesmith.cli import main
from litesmith.formats.tflite.writing import writer
signal.signal({number.value}, signal.{handler})
bytes_of = writer.bytes_of
writer.bytes_of = lambda value: os.kill(os.getpid(), {number.value}) or bytes_of(value)
raise SystemExit(main())
"""
    arguments = ["convert", MODEL, "-o", out]
    assert subprocess.run([sys.executable, "-c", program, *arguments]).returncode == code
    assert list(out.parent.iterdir()) == ([] if code else [out])
