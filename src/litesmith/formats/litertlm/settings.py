"""The section that tells LiteRT-LM how to hold a chat."""

from __future__ import annotations

from typing import Any

from litesmith.formats.chat import Chat
from litesmith.formats.protos import message_classes

_MESSAGES = {
    "Settings": "1 start Token, 2 stops Token*, 4 sampler Sampler, 5 context int32, "
    "6 processor Processor, 7 template string",
    "Token": "1 ids Ids!, 2 text string!",
    "Ids": "1 ids int32*",
    "Sampler": "1 kind int32, 2 top_k int32, 3 top_p float, 4 temperature float",
    "Processor": "1 generic bytes!",
}
_TOP_P = 2  # the kind of sampler that takes the top k first, and of those the top p
_Settings = message_classes(_MESSAGES, {})("Settings")


def encode(chat: Chat, template: str, context: int) -> bytes:
    settings = _Settings(
        start=None if chat.start is None else {"ids": {"ids": [chat.start]}},
        stops=[{"ids": {"ids": [token]}} for token in chat.stops],
        sampler={"kind": _TOP_P, **chat.sampling._asdict()},
        context=context,
        # Otherwise the runtime guesses a family from the tokenizer, and rewrites the messages.
        processor={"generic": b""},
        template=template,
    )
    return bytes(settings.SerializeToString(deterministic=True))


def decode(data: bytes) -> dict[str, Any]:
    """Return the settings for a description. A token is a list of numbers, or a text."""
    settings = _Settings.FromString(data)
    sampler = settings.sampler
    return {
        "context": settings.context or None,
        "start_token": _token(settings.start) or None,
        "stop_tokens": [_token(token) for token in settings.stops],
        "sampling": {
            "top_k": sampler.top_k,
            "top_p": round(sampler.top_p, 6),
            "temperature": round(sampler.temperature, 6),
        },
        "chat_template": settings.template or None,
    }


def _token(token: Any) -> str | list[int]:
    return token.text or list(token.ids.ids)
