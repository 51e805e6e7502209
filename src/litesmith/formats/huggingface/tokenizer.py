"""A folder's tokenizer, with what transformers adds to tokenizer.json as it loads it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import DAMAGED_HINT, read_json

_ADDED_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class Tokenizer:
    """`fields` are those of tokenizer.json, and `settings` those of tokenizer_config.json."""

    def __init__(self, folder: Path, settings: Mapping[str, Any], vocabulary: int) -> None:
        path = folder / "tokenizer.json"
        hint = (
            "download it, or make it with transformers: AutoTokenizer.from_pretrained(FOLDER)"
            ".save_pretrained(FOLDER); or write the bare model, with -o model.tflite"
        )
        require(path.exists(), f"{folder} has no tokenizer.json", hint)
        # What was set for training would cut and pad every prompt.
        self.fields: dict[str, Any] = read_json(path) | {"truncation": None, "padding": None}
        try:
            pieces = self.fields["model"]["vocab"]
            if not isinstance(pieces, dict):
                pieces = {piece: number for number, (piece, _) in enumerate(pieces)}
            added = self.fields["added_tokens"] = _added_tokens(self.fields, settings)
            self.numbers: dict[str, int] = pieces | {each["content"]: each["id"] for each in added}
            self.special_texts = {each["content"] for each in added if each["special"]}
            self.start = _start_token(self.fields.get("post_processor") or {})
            count = int(max(pieces.values())) + 1
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Refusal(f"{path} holds no tokenizer that is whole", DAMAGED_HINT) from None
        message = f"{path} has {count:,} tokens, and the model only {vocabulary:,}"
        require(count <= vocabulary, message, "check that both are of the same model")


def _added_tokens(fields: Mapping[str, Any], settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    tokens = {token["id"]: token for token in fields.get("added_tokens") or ()}
    for number, token in (settings.get("added_tokens_decoder") or {}).items():
        flags = {flag: bool(token.get(flag)) for flag in _ADDED_TOKEN_FLAGS}
        tokens[int(number)] = {"id": int(number), "content": token["content"], **flags}
    return [tokens[number] for number in sorted(tokens)]


def _start_token(processor: Mapping[str, Any]) -> int | None:
    """The token that the tokenizer puts before a text of its own accord."""
    for inner in processor.get("processors", ()):
        if (token := _start_token(inner)) is not None:
            return token
    first, *_ = processor.get("single") or [{}]
    if "SpecialToken" not in first:
        return None
    return int(processor["special_tokens"][first["SpecialToken"]["id"]]["ids"][0])
