"""Writes a language model and its chat as a .litertlm file."""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from litesmith.formats.huggingface.chat import read_chat
from litesmith.formats.huggingface.reader import language_model
from litesmith.formats.litertlm import settings
from litesmith.formats.litertlm.container import Kind, write_container
from litesmith.formats.litertlm.template import translated
from litesmith.formats.tflite.writing.writer import write
from litesmith.options import Options
from litesmith.program import Program


def container_writer(path: Path, options: Options) -> Callable[[Program, BinaryIO], None]:
    """Whatever is wrong with the chat is refused here, before the weights are worked on."""
    source = language_model(path, options)
    chat = read_chat(source.folder, source.architecture.vocabulary)
    template = translated(chat.template) if chat.template else ""
    encoded = settings.encode(chat, template, source.lengths.context)
    tokenizer = _compressed(chat.tokenizer)

    def write_file(program: Program, file: BinaryIO) -> None:
        contents: dict[Kind, Callable[[BinaryIO], object]] = {
            Kind.SETTINGS: lambda file: file.write(encoded),
            Kind.TOKENIZER: lambda file: file.write(tokenizer),
            Kind.MODEL: lambda file: write(program, file),
        }
        write_container(file, contents, {"model_type": "tf_lite_prefill_decode"})

    return write_file


def _compressed(tokenizer: Any) -> bytes:
    text = json.dumps(tokenizer, separators=(",", ":")).encode()
    return struct.pack("<Q", len(text)) + zlib.compress(text, 1)
