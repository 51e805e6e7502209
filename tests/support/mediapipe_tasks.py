"""Running models in MediaPipe Tasks, which `make test` installs in an environment of its own."""

import json
import os
import subprocess
import sys
import tempfile
from ctypes.util import find_library
from pathlib import Path

import pytest

HOME = Path(__file__).parents[2] / ".venv-mediapipe"
# MediaPipe sends usage metrics through libcurl, which gives up at once on a proxy of no known kind.
OFFLINE = {"https_proxy": "offline://none", "no_proxy": "", "NO_PROXY": ""}


def require():
    if not any(HOME.glob("lib/*/site-packages/mediapipe")):
        pytest.skip("`make test` installs MediaPipe, on Linux for x86-64")
    if sys.platform == "linux" and not all(map(find_library, ("EGL", "GLESv2", "GL"))):
        pytest.skip("MediaPipe needs system libraries: apt-get install libegl1 libgles2 libgl1")


def run(**jobs):
    """Each job names a function of mediapipe_main.py and its arguments.

    Each gives its result, or the text of its failure. One process runs all, as it starts slowly.
    """
    require()
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        python(Path(__file__).with_name("mediapipe_main.py"), results, input=_as_json(jobs))
        return json.loads(results.read_text())


def python(*arguments, input=""):
    """Run MediaPipe's Python, and return what it prints."""
    done = subprocess.run(
        [HOME / "bin/python", *arguments],
        input=input,
        env=os.environ | OFFLINE,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def _as_json(jobs):
    return json.dumps(jobs, default=lambda x: str(x) if isinstance(x, Path) else x.tolist())
