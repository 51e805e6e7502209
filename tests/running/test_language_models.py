import json

import pytest
from support import command
from support.chats import engine, save_chat_model, text_of

import litesmith
from litesmith.api import finished
from litesmith.cli.profile_text import profile_text
from litesmith.diagnostics.wording import printable


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = save_chat_model(tmp_path_factory.mktemp("chat"), num_hidden_layers=1)
    return litesmith.convert(folder, folder / "chat.litertlm", context=64, prefill=16).path


def test_the_reply_is_the_runtimes_own(model, capsys):
    before = set(model.parent.iterdir())
    assert command.run("run", model, "--prompt", "Hello") == 0
    with engine(model) as runtime, runtime.create_conversation() as conversation:
        reply = text_of(conversation.send_message("Hello"))
    assert reply
    expected = [printable(line.expandtabs()) for line in reply.splitlines()]
    assert capsys.readouterr().out.splitlines() == expected
    assert set(model.parent.iterdir()) == before


def test_tokens_a_second(model, capsys):
    assert command.run("profile", model, "--json") == 0
    found = json.loads(capsys.readouterr().out)
    (speeds,) = found["language_models"]
    assert (speeds["prefill_tokens"], speeds["decode_tokens"]) == (32, 16)
    assert "tokens/s" in profile_text(found)


def test_what_is_missing_is_named(model, capsys, monkeypatch):
    assert command.run("run", model) == 2
    assert "--prompt" in capsys.readouterr().err
    assert command.run("run", model, "--prompt", "too long " * 50) == 1
    assert "context" in capsys.readouterr().err
    monkeypatch.setattr(finished, "find_spec", lambda name: None)
    assert command.run("run", model, "--prompt", "Hello") == 1
    assert "pip install litert-lm-api" in capsys.readouterr().err
