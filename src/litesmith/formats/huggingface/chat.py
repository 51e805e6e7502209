"""Gathers a chat's settings, which a folder spreads over several files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from litesmith.diagnostics.errors import Refusal, require
from litesmith.diagnostics.notices import warn
from litesmith.formats.chat import Chat, Sampling, Template
from litesmith.formats.files import check_readable, read_json
from litesmith.formats.huggingface.tokenizer import Tokenizer

MAX_TEMPLATE_BYTES = 1 << 20
DEFAULT_TOP_K = 50  # in transformers
# Many folders list only the end of a text, though their template ends each turn with one of these.
_ENDS_OF_TURNS = ("<|im_end|>", "<end_of_turn>", "<|eot_id|>", "<|end|>")
_SPECIAL_TOKENS = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
# Settings of generation that the container has no place for, with the values that do nothing.
_NOT_STORED = {"repetition_penalty": 1, "no_repeat_ngram_size": 0, "num_beams": 1, "min_p": 0}

Fields = Mapping[str, Any]


def read_chat(folder: Path, vocabulary: int) -> Chat:
    settings = _optional(folder / "tokenizer_config.json")
    tokenizer = Tokenizer(folder, settings, vocabulary)
    named = [_special_tokens(_optional(folder / "special_tokens_map.json"))]
    named.append(_special_tokens(settings))
    template = _template(folder, settings, named[0] | named[1])
    model = read_json(folder / "config.json")
    generation = _optional(folder / "generation_config.json")

    ends = [each["eos_token"] for each in named if "eos_token" in each]
    if template:
        ends += [x for x in _ENDS_OF_TURNS if x in template.text and x in tokenizer.special_texts]
    stops = [tokenizer.numbers[text] for text in ends if text in tokenizer.numbers]
    for fields in generation, model, model.get("text_config") or {}:
        given: Any = fields.get("eos_token_id")
        stops += given if isinstance(given, list) else [given]
    stops = sorted({token for token in stops if type(token) is int and 0 <= token < vocabulary})
    hint = 'add "eos_token_id" to its generation_config.json'
    require(stops, f"{folder} names no token that ends an answer", hint)

    if not template:
        warn("the model has no chat template, so it will continue a text rather than answer it")
    # A template writes the start token itself, if the model is to have one.
    start = None if template else tokenizer.start
    sampling = _sampling(folder, generation or model, vocabulary)
    return Chat(tokenizer.fields, start, stops, sampling, template)


def _optional(path: Path) -> Fields:
    return read_json(path) if path.exists() or path.is_symlink() else {}


def _special_tokens(fields: Fields) -> dict[str, str]:
    given = {f"{name}_token": fields.get(f"{name}_token") for name in _SPECIAL_TOKENS}
    texts = {name: x.get("content") if isinstance(x, dict) else x for name, x in given.items()}
    return {name: text for name, text in texts.items() if isinstance(text, str)}


def _template(folder: Path, settings: Fields, variables: Mapping[str, str]) -> Template | None:
    file = folder / "chat_template.jinja"
    if file.exists() or file.is_symlink():
        check_readable(file)
        _check_size(file, file.stat().st_size)
        try:
            return Template(file.read_text("utf-8-sig"), file, variables)
        except UnicodeError:
            raise Refusal(f"{file} is not in UTF-8", "save it in that encoding") from None
    file = folder / "tokenizer_config.json"
    if not settings.get("chat_template"):
        file = folder / "chat_template.json"
        settings = _optional(file)
    text = settings.get("chat_template")
    if not text:
        return None
    if isinstance(text, list):
        by_name = {x.get("name"): x.get("template") for x in text if isinstance(x, dict)}
        text = by_name.get("default")
    if not isinstance(text, str):
        hint = f"put the one to use in {folder / 'chat_template.jinja'}"
        raise Refusal(f"{file} has no default chat template", hint)
    _check_size(file, len(text))
    return Template(text, file, variables)


def _check_size(file: Path, size: int) -> None:
    message = f"the chat template in {file} exceeds {MAX_TEMPLATE_BYTES >> 20} MB"
    require(size <= MAX_TEMPLATE_BYTES, message, "shorten it")


def _sampling(folder: Path, fields: Fields, vocabulary: int) -> Sampling:
    if lost := [name for name, idle in _NOT_STORED.items() if fields.get(name) not in (None, idle)]:
        warn(f"a .litertlm file has no place for the model's default {', '.join(lost)}")
    if not fields.get("do_sample"):
        return Sampling()

    def number(name: str, default: float, largest: float) -> float:
        value = default if fields.get(name) is None else fields[name]
        is_valid = type(value) in (int, float) and 0 <= value <= largest
        require(is_valid, f"{folder} has {name} = {value!r}", "mend its generation_config.json")
        return float(value)

    top_k = int(number("top_k", DEFAULT_TOP_K, 1 << 31)) or vocabulary
    sampling = Sampling(
        min(top_k, vocabulary), number("top_p", 1, 1), number("temperature", 1, 1e6)
    )
    return sampling if sampling.temperature and sampling.top_p else Sampling()
