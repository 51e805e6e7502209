"""Each guide's programs and commands run, in the order in which the page gives them."""

import re
import shlex
from pathlib import Path

import pytest
from support import command

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("page", ["keras.md", "jax.md", "running.md"])
def test_a_guide_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"^```(\w*)\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE
    )
    names = {}
    for language, text in blocks:
        if language == "python":
            capsys.readouterr()
            exec(text, names)
            printed = capsys.readouterr().out.splitlines()
            assert printed == re.findall(r"^print\(.*  # (.*)$", text, re.MULTILINE)
        elif language == "sh":
            for line in text.splitlines():
                assert command.run(*shlex.split(line, comments=True)[1:]) == 0
    assert list(tmp_path.glob("*.tflite"))
