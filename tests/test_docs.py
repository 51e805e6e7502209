import re
import runpy
from pathlib import Path

import pytest
from support import command, litert

import litesmith
from litesmith.cli.parser import build_parser
from litesmith.targets import TARGETS

ROOT = Path(__file__).parents[1]
MANUAL = "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
ARCHITECTURE = (ROOT / "docs/architecture.md").read_text()
WALK, RECIPES = ARCHITECTURE.split("## Glossary")


def test_the_operator_page_is_current():
    generator = runpy.run_path(str(ROOT / "scripts" / "generate_operator_table.py"))
    assert generator["PAGE"].read_text() == generator["page"]()


def test_the_whole_public_surface_is_documented():
    (commands,) = build_parser()._subparsers._group_actions
    flags = {
        flag
        for command in commands.choices.values()
        for action in command._actions
        for flag in action.option_strings
    }
    names = [*litesmith.__all__, *commands.choices, *flags - {"-h", "--help"}]
    assert [name for name in names if name not in MANUAL] == []


def test_the_command_offers_every_target():
    (commands,) = build_parser()._subparsers._group_actions
    assert commands.choices["convert"]._option_string_actions["--target"].choices == (*TARGETS,)


def blocks(text, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [block for tag, block in found if tag == language]


def test_the_architecture_page_shows_what_its_model_becomes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (program,) = blocks(WALK, "python")
    exec(program)
    (line,) = blocks(WALK, "sh")
    assert command.run(*line.split()[1:]) == 0
    *texts, builtins = blocks(WALK, "")
    for name, text in zip(re.findall(r"`(\S+\.ir)`", WALK), texts, strict=True):
        assert text in Path("ir", name).read_text()
    assert litert.operators(Path("tiny.tflite").read_bytes()) == builtins.split()


@pytest.mark.parametrize("excerpt", blocks(RECIPES, "python"))
def test_the_architecture_page_quotes_real_code(excerpt):
    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("tests/**/*.py")]
    assert any(excerpt.strip() in file.read_text() for file in files), excerpt


def test_the_architecture_page_names_real_paths():
    paths = set(re.findall(r"`([a-z_]+/[a-z_/0-9]*(?:\.py|\.json)?)`", ARCHITECTURE))
    folders = (ROOT, ROOT / "src/litesmith")
    missing = [path for path in paths if not any((each / path).exists() for each in folders)]
    assert paths
    assert missing == []
