"""What a chat needs besides the model, as a reader finds it and a container stores it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Sampling(NamedTuple):
    top_k: int = 1  # which is greedy
    top_p: float = 1.0
    temperature: float = 1.0


class Template(NamedTuple):
    """A Jinja template as transformers renders it."""

    text: str
    file: Path
    variables: Mapping[str, str]  # the special tokens' texts, such as that of bos_token


class Chat(NamedTuple):
    tokenizer: Mapping[str, Any]  # in the form of tokenizer.json
    start: int | None  # a token that goes before the whole text
    stops: Sequence[int]
    sampling: Sampling
    template: Template | None
