import shlex
import subprocess
import sys

import pytest

from litesmith.cli.parser import COMMANDS, build_parser

(SUBPARSERS,) = build_parser()._subparsers._group_actions


@pytest.mark.parametrize("name", SUBPARSERS.choices)
def test_every_flag_has_help_in_a_group_with_its_choices_and_default(name):
    command = SUBPARSERS.choices[name]
    text = command.format_help()
    assert [action.dest for action in command._optionals._group_actions] == ["help"]
    for action in command._actions:
        assert action.help, action
        assert all(choice in text for choice in action.choices or ())
        if action.option_strings and action.nargs != 0:
            is_required = action.required or action.dest == "model"
            assert is_required or f"(default: {action.default or ''}" in action.help


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_the_examples_parse(command):
    assert command.examples
    for example in command.examples:
        assert build_parser().parse_args([command.name, *shlex.split(example)])


def test_help_loads_no_part_of_the_compiler():
    words = [sys.executable, "-X", "importtime", "-m", "litesmith", "profile", "--help"]
    imports = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    assert "litesmith.cli.parser" in imports
    assert [name for name in ("numpy", "litesmith.api", "litesmith.ir") if name in imports] == []
