"""Each guide's programs and commands run, in the order in which the page gives them."""

import re
import shlex
from pathlib import Path

import pytest
from support import command

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/guides/*.md"))
PAGES += [
    ROOT / "docs" / f"{name}.md"
    for name in ("converting", "inspecting", "jax", "keras", "loops", "running", "transforming")
]


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "hf":  # a tiny model takes the place of the download
        from support.chats import save_chat_model

        save_chat_model(Path(arguments[-1]))
    elif program != "pip":
        assert program == "litesmith"
        assert command.run(*arguments) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_guide_runs(page, tmp_path, monkeypatch, capsys):
    """A line that prints has what it prints in a comment."""
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    names, commands = {"__name__": "guide"}, 0
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M):
        if language == "python":
            capsys.readouterr()
            exec(text, names)
            printed = capsys.readouterr().out.splitlines()
            assert printed == re.findall(r"^print\(.*  # (.*)$", text, re.M)
        elif language == "sh":
            for line in text.splitlines():
                run_command(line)
                commands += 1
    assert commands
