"""The user's data for a language model, in any of its forms, as short texts of token ids."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from litesmith.diagnostics.errors import Refusal, require
from litesmith.formats.files import read_json
from litesmith.formats.huggingface.reader import LanguageModel
from litesmith.ir import Array
from litesmith.ir.types import INT32
from litesmith.samples import files
from litesmith.samples.pieces import LazyArray
from litesmith.samples.types import Data

LONGEST_TEXT = 256  # tokens; a longer one is cut into several
MOST_CHARACTERS = 1 << 21  # of a file, which is many more tokens than are used
_NAMES = ("tokens", "input_ids")
_SAVE = "save the ids with numpy.savez('tokens.npz', tokens=ids)"


def read_texts(data: Data, source: LanguageModel) -> list[Array]:
    """`data` is a file of ids or of text, or else arrays, lists, dicts or strings."""
    reader = _Reader(source)
    if isinstance(data, str | os.PathLike):
        texts = [text for file in files.files_at(Path(data)) for text in reader.texts_in(file)]
    else:
        texts = list(reader.texts_of(data() if callable(data) else data))
    require(texts, "the data holds no tokens", "give a few thousand")
    return texts


def spread(texts: Sequence[Array], tokens: int) -> list[Array]:
    """Choose evenly as many texts as make this many tokens, once they are padded."""
    count = min(max(tokens // max(map(len, texts)), 1), len(texts))
    return [texts[index * len(texts) // count] for index in range(count)]


class _Reader:
    def __init__(self, source: LanguageModel) -> None:
        self._folder = source.folder
        self._vocabulary = source.architecture.vocabulary
        self._length = min(LONGEST_TEXT, source.lengths.context)
        paths = (source.folder / name for name in ("config.json", "generation_config.json"))
        self._starts = [read_json(path).get("bos_token_id") for path in paths if path.is_file()]

    def texts_in(self, file: Path) -> list[Array]:
        with file.open("rb") as opened:
            head = opened.read(6)
        if file.suffix.lower() in (".npz", ".npy") or head.startswith((b"PK\3\4", b"\x93NUMPY")):
            with files.opened(file) as entry:
                try:
                    return list(self.texts_of(entry))
                except Refusal as refusal:
                    raise Refusal(f"{file}: {refusal.message}", refusal.hint) from None
        is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            with file.open(encoding="utf-16" if is_wide else "utf-8-sig") as lines:
                return list(self.texts_of(lines.read(MOST_CHARACTERS)))
        except UnicodeError:
            message = f"{file} is neither text in UTF-8 nor an .npz file"
            raise Refusal(message, f"save it as UTF-8, or {_SAVE}") from None

    def texts_of(self, entry: Any) -> Iterator[Array]:
        for row in filter(len, self._rows(entry)):
            require(row.dtype.kind in "iu", f"the tokens are {row.dtype}, not integers", _SAVE)
            for id in (row.min(), row.max()):
                message = f"there is no token {id}: the ids run from 0 to {self._vocabulary - 1}"
                require(0 <= id < self._vocabulary, message, "use this model's own tokenizer")
            yield from self._cut(row.astype(INT32))

    def _cut(self, row: Array) -> Iterator[Array]:
        """Each part gets the row's start token, without which some models answer badly."""
        has_start = int(row[0]) in self._starts and min(len(row), self._length) > 1
        kept = int(has_start)
        step = self._length - kept
        for start in range(kept, len(row), step):
            yield np.concatenate([row[:kept], row[start : start + step]])

    def _rows(self, entry: Any) -> Iterator[Array]:
        if isinstance(entry, str):
            yield np.array(self._tokenizer.encode(entry).ids if entry.strip() else [], INT32)
        elif isinstance(entry, Mapping):
            yield from self._named_rows(entry)
        elif isinstance(entry, LazyArray) or hasattr(entry, "__array__"):
            array = np.asarray(entry[...] if isinstance(entry, LazyArray) else entry)
            array = np.atleast_1d(array.squeeze())
            yield from array.reshape(-1, array.shape[-1]) if array.size else ()
        else:
            message = f"a {type(entry).__name__} holds no tokens"
            require(isinstance(entry, Iterable), message, "give an array of ids, or a file")
            items = list(entry)
            if all(isinstance(item, Number) for item in items):
                yield np.array(items)
            else:
                yield from (row for item in items for row in self._rows(item))

    def _named_rows(self, entry: Mapping[str, Any]) -> Iterable[Array]:
        names = [name for name in entry if name in _NAMES or len(entry) == 1]
        require(names, "the data has no array named 'tokens'", _SAVE)
        rows = list(self._rows(entry[names[0]]))
        if "attention_mask" not in entry:
            return rows
        masks = list(self._rows(entry["attention_mask"]))
        fits = list(map(len, masks)) == list(map(len, rows))
        require(fits, "the attention_mask has another shape than the tokens", "leave it out")
        return (row[mask != 0] for row, mask in zip(rows, masks, strict=True))

    @cached_property
    def _tokenizer(self) -> Any:
        path = self._folder / "tokenizer.json"
        hint = f"download it, or {_SAVE}"
        require(path.is_file(), f"to read text, {self._folder} needs its tokenizer.json", hint)
        try:
            from tokenizers import Tokenizer
        except ImportError:
            hint = f"run `pip install tokenizers`, or {_SAVE}"
            raise Refusal("reading text takes the tokenizers library", hint) from None
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing more specific
            raise Refusal(f"{path} cannot be loaded: {error}", hint) from None
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer
