"""No other process, and no thread, outlives or holds up the run that started it."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from litesmith import runtimes

MODEL = Path(__file__).parents[1] / "examples/figures_model"
LONG = 120  # seconds; reached only if something hangs
JOBS = """
import os, signal, threading, time

def endless(pipe):
    with open(pipe, "w") as held:
        print(os.getpid(), file=held, flush=True)
        time.sleep(300)

def leave_a_thread():
    threading.Thread(target=time.sleep, args=(300,)).start()
    return 7

def end_by(number):
    os.kill(os.getpid(), number)
    time.sleep(300)

def fail():
    import atexit, sys
    atexit.register(print, "a framework's last words", file=sys.stderr)
    raise ValueError("the true reason")
"""


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    """Lets a worker import JOBS as `litesmith.runtimes.jobs`."""
    (tmp_path / "jobs.py").write_text(JOBS)
    extension = f"import litesmith.runtimes as r; r.__path__.append({str(tmp_path)!r})"
    (tmp_path / "sitecustomize.py").write_text(extension)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


@pytest.mark.usefixtures("jobs")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_worker_ends_with_its_caller(number, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    os.mkfifo(pipe := tmp_path / "pipe")
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"from litesmith.runtimes import run; run('jobs.endless', {str(pipe)!r})"
    )
    with subprocess.Popen([sys.executable, "-c", program]) as caller, pipe.open() as held:
        worker = int(held.readline())
        caller.send_signal(number)
        assert caller.wait(LONG) == -number
        has_ended = bool(select.select([held], [], [], LONG)[0])  # its end closes the pipe
        if not has_ended:
            os.kill(worker, signal.SIGKILL)
        assert has_ended


def test_control_c_just_as_a_thread_has_started(tmp_path, out):
    np.savez(tmp_path / "data.npz", np.random.default_rng(0).random((4, 24, 24, 1)))
    program = """
import threading
from litesmith.cli import main
start = threading.Thread.start
def interrupted(thread):
    start(thread)
    raise KeyboardInterrupt
threading.Thread.start = interrupted
raise SystemExit(main())
"""
    flags = ["-o", out, "--quantize", "int8", "--calibration", tmp_path / "data.npz"]
    done = subprocess.run([sys.executable, "-c", program, "convert", MODEL, *flags], timeout=LONG)
    assert done.returncode == 130
    assert not out.exists()


@pytest.mark.usefixtures("jobs")
def test_an_interrupted_worker_is_no_failure_to_work_around():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            runtimes.run("jobs.end_by", signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("jobs")
def test_a_thread_that_a_framework_leaves_does_not_hold_up_the_result(monkeypatch):
    monkeypatch.setattr(runtimes, "STEP_SECONDS", LONG)
    assert runtimes.run("jobs.leave_a_thread") == 7


@pytest.mark.usefixtures("jobs")
def test_a_failure_gives_its_own_reason(monkeypatch):
    with pytest.raises(runtimes.RunFailure, match="the true reason"):
        runtimes.run("jobs.fail")
    with pytest.raises(runtimes.RunFailure, match="ended by a signal: Killed"):
        runtimes.run("jobs.end_by", signal.SIGKILL)
    monkeypatch.setattr(runtimes, "STEP_SECONDS", 0.1)
    with pytest.raises(runtimes.RunFailure, match="did not finish"):
        runtimes.run("jobs.endless", os.devnull)
